import { sql } from "kysely";
import { expect, it } from "vitest";
import { audit } from "../../src/store/audit.ts";
import { searchAudit } from "../../src/store/audit-search.ts";
import { verifyAudit } from "../../src/store/verify-audit.ts";
import { emptyStore, hasPostgres, isExhaustive, onEachDatabase } from "../support/database.ts";
import { setUpTeam } from "../support/team.ts";

async function openLog(kind) {
  const { store } = await emptyStore(kind);
  const event = (project, summary) => ({
    project,
    type: "test",
    actor: "me",
    payload: { summary },
  });
  const append = (project, summary = "é\0\ud800") =>
    store.transaction((db) => audit(db, event(project, summary)));
  return { store, event, append };
}

onEachDatabase("the audit log", (kind) => {
  // Races and long walks show on Postgres, and PGlite would only repeat them slowly.
  const isSmall = kind === "embedded" && hasPostgres && !isExhaustive;

  it("chains each project's events without gaps, whatever commits or rolls back at once", async () => {
    const { store, event, append } = await openLog(kind);
    const rollBack = () =>
      store.transaction(async (db) => {
        await audit(db, event("a", "never"));
        throw new Error("rolled back");
      });
    const length = isSmall ? 20 : 250;
    const writers = Array.from({ length }, () => [append("a"), append("b"), rollBack()]);
    await Promise.allSettled(writers.flat());

    for (const project of ["a", "b"]) {
      expect(await verifyAudit(store.db, project)).toMatchObject({
        intact: true,
        head: { seq: length },
      });
    }
    const { rows } =
      await sql`select distinct payload::jsonb from audit_events where type = 'test'`.execute(
        store.db,
      );
    expect(rows).toEqual([{ payload: { summary: "é⟨U+0000⟩⟨U+D800⟩" } }]);
  });

  it("is append-only, and names the first bad event when its owner tampers with it", async () => {
    const { store, append } = await openLog(kind);
    const tampering = {
      "its payload was changed": ["update audit_events set payload = '{}' where seq >= 2", 2],
      "its payload was erased": ["update audit_events set payload = null where seq = 1", 1],
      "its fields were changed": ["update audit_events set actor = 'you' where seq = 3", 3],
      "it is missing": ["delete from audit_events where seq = 2", 2],
      "once reached event 4": ["delete from audit_events where seq > 2", 3],
      "it is missing, though": ["truncate audit_events", 1],
    };
    for (let count = 0; count < 4; count++) await append("a");

    for (const [fault, [statement, seq]] of Object.entries(tampering)) {
      await expect(sql.raw(statement).execute(store.db)).rejects.toThrow("append-only");
      const tampered = store.transaction(async (db) => {
        await sql`alter table audit_events disable trigger user`.execute(db);
        await sql.raw(statement).execute(db);
        throw await verifyAudit(db, "a");
      });
      await expect(tampered).rejects.toEqual({
        intact: false,
        seq,
        fault: expect.stringContaining(fault),
      });
    }
  });

  it("lets only a purge erase, and finds an erasure that no purge covers", async () => {
    const { store, event, append } = await openLog(kind);
    const purge = () =>
      store.transaction((db) => audit(db, { ...event("a", "purged"), type: "project.purged" }));
    await append("a");
    await append("b");
    await purge();
    await append("a");
    await purge();
    await append("a");

    const { rows } = await sql`
      select project, seq from audit_events where payload is null order by seq`.execute(store.db);
    expect(rows).toEqual([
      { project: "a", seq: 1 },
      { project: "a", seq: 3 },
    ]);
    expect(await verifyAudit(store.db, "a")).toMatchObject({ intact: true, purge: { seq: 4 } });

    const tampering = [
      ["payload = null where seq = 5", 5, "no purge accounts for that"],
      ["payload = null where seq = 2", 2, "its payload was erased"],
      ["payload = '{}' where seq = 3", 3, "its payload was changed"],
      ["actor = 'you' where seq = 3", 3, "its fields were changed"],
    ];
    for (const [change, seq, fault] of tampering) {
      const update = sql.raw(`update audit_events set ${change}`);
      await expect(update.execute(store.db)).rejects.toThrow("append-only");
      const tampered = store.transaction(async (db) => {
        await sql`alter table audit_events disable trigger user`.execute(db);
        await update.execute(db);
        throw await verifyAudit(db, "a");
      });
      await expect(tampered).rejects.toMatchObject({ seq, fault: expect.stringContaining(fault) });
    }
  });

  it("is searched in pages, across stretches with no match and payloads that are not JSON", async () => {
    const { store } = await openLog(kind);
    const last = isSmall ? 1500 : 11_000;
    await sql`
      insert into audit_events
      select 'a', seq, now(), 'intent.decided', 'me', 'i' || seq, null, null,
        case
          when seq = 7 then 'not JSON'
          when seq <= 450 or seq >= ${last - 1} then '{"action": "a_b.c"}'
          else '{"action": "axb.c"}'
        end, '', '', ''
      from (select generate_series(1, ${last}::int)::bigint union select 1e15::bigint) as numbers (seq)
    `.execute(store.db);
    async function found(filter) {
      const seqs = [];
      for await (const page of searchAudit(store.db, "a", filter)) {
        seqs.push(...page.map(({ seq }) => seq));
      }
      return seqs;
    }

    const start = Array.from({ length: 450 }, (_, index) => index + 1).filter((seq) => seq !== 7);
    expect(await found({ actions: ["a_b.*"] })).toEqual([...start, last - 1, last, 1e15]);
    expect(await found({ limit: 2 })).toEqual([last, 1e15]);
    expect(await found({ accounts: ["you"], limit: 2 })).toEqual([]);
  });
});

onEachDatabase(
  "commits to the audit log",
  (kind) => {
    it("may name several projects in either order", async () => {
      const { store, event } = await openLog(kind);
      const across = (first, second) =>
        store.transaction((db) => audit(db, event(first, "one"), event(second, "other")));
      await Promise.all(
        Array.from({ length: 20 }, () => [across("a", "b"), across("b", "a")]).flat(),
      );
      expect(await verifyAudit(store.db, "a")).toMatchObject({ intact: true, head: { seq: 40 } });
    });
  },
  { racing: true },
);

it("makes `sayso audit verify` exit 1 at a changed event", async () => {
  const team = await setUpTeam();
  await team.ask("olga");
  await team.stop();
  await team.database.query(`
    alter table audit_events disable trigger user;
    update audit_events set actor = 'slack:U0ADA' where seq = 2`);
  const { code, stdout } = await team.cli(["audit", "verify"]);
  expect(code).toBe(1);
  expect(stdout).toContain("The audit log of ops is broken at event 2: its fields were changed.\n");
});

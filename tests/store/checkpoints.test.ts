import { once } from "node:events";
import { sql } from "kysely";
import { describe, expect, it, onTestFinished } from "vitest";
import { createVault } from "../../src/config/vault.ts";
import { DAY_MS } from "../../src/domain/time.ts";
import { keepSigning } from "../../src/monitor/checkpoints.ts";
import { audit } from "../../src/store/audit.ts";
import { newAuditKey, saveAuditKey } from "../../src/store/audit-key.ts";
import { createCheckpoints } from "../../src/store/checkpoints.ts";
import { reseal } from "../../src/store/sealed.ts";
import { emptyStore, onEachDatabase, quickest } from "../support/database.ts";
import { REHASH } from "../support/tamper.ts";

const [SECRET, OTHER] = ["1".repeat(32), "2".repeat(32)];
const WHOLE = { wholeFor: "me" };
const BY = { actor: "ada", reason: "We know why" };
const FORGE = `update audit_events set payload = '{"summary":"forged"}' where seq = 2; ${REHASH}`;
const SHORTEN = `delete from audit_events where seq > 2; ${REHASH}`;

async function openLog(kind) {
  const { store } = await emptyStore(kind);
  const log = { ...console, warn() {} };

  /** As the database's owner. */
  const tamper = (statements: string) =>
    store.transaction(async (db) => {
      await sql`set local session_replication_role = replica`.execute(db);
      for (const one of statements.split(/;(?![^$]*end \$\$)/)) await sql.raw(one).execute(db);
    });
  const event = { project: "a", type: "test", actor: "me", payload: { summary: "true" } };
  const append = (count = 1, more = {}) =>
    audit(store.db, ...Array.from({ length: count }, () => ({ ...event, ...more })));
  /** A process that has just started, and remembers nothing. */
  const start = (vault = createVault(SECRET), now = () => new Date()) =>
    createCheckpoints({ store, vault, log, now });
  return {
    store,
    tamper,
    append,
    start,
    acknowledge: async (process = start()) => store.transaction(await process.acknowledge("a", BY)),
    /** A log of four events, all of them signed. */
    async reset(process = start()) {
      await tamper(`truncate audit_events, audit_heads, audit_checkpoints, audit_key;
        insert into audit_key default values`);
      await append(4);
      return process.check("a");
    },
    /** Gives the way to put back the checkpoint as it is now. */
    async copyCheckpoint() {
      const row = await store.db.selectFrom("audit_checkpoints").selectAll().executeTakeFirst();
      return () => store.db.updateTable("audit_checkpoints").set(row).execute();
    },
  };
}

describe("signed checkpoints", () => {
  const kind = quickest;

  it("catch whatever the database's owner does to a signed log, until that is acknowledged", async () => {
    const { store, tamper, append, start, reset, acknowledge } = await openLog(kind);
    const theirKey = () => saveAuditKey(store.db, createVault(OTHER), newAuditKey([]));
    const asKey = createVault(SECRET).seal({
      pem: newAuditKey([]).privateKey.export({ type: "pkcs8", format: "pem" }),
      projects: [],
    });
    const unsign = "update audit_checkpoints set signature = null";
    const theirHead = `update audit_checkpoints set body = jsonb_set(body::jsonb, '{head,hash}',
      (select to_jsonb(hash) from audit_heads))::text`;
    const cases = [
      [FORGE, "was replaced after Sayso had verified it"],
      [SHORTEN, "once reached event 4"],
      ["delete from audit_events where seq > 2", "once reached event 4"],
      ["truncate audit_events, audit_heads", "once reached event 4"],
      ["update audit_heads set seq = 2", "it or an earlier event was replaced"],
      [`${FORGE}; delete from audit_checkpoints`, "checkpoint was deleted"],
      [`${FORGE}; ${theirHead}`, "not one that Sayso's key has signed"],
      [`${FORGE}; ${theirHead}; ${unsign}`, "not one that Sayso's key has signed"],
      ["update audit_checkpoints set body = 'x'", "not one that Sayso's key has signed"],
      [`${FORGE}; truncate audit_checkpoints, audit_key`, "key was deleted or replaced"],
      [`${FORGE}; update audit_key set sealed = null`, "key was deleted or replaced"],
      [
        `delete from audit_checkpoints; update audit_key set sealed = '${asKey}'`,
        "key was deleted",
      ],
      [`${FORGE}; delete from audit_checkpoints`, "key was deleted or replaced", theirKey],
    ];
    for (const [statements, fault, more] of cases) {
      expect(await reset()).toMatchObject({ broken: null, isSigned: true });
      await tamper(statements);
      await more?.();
      const broken = { fault: expect.stringContaining(fault) };
      expect(await start().check("a", WHOLE), statements).toMatchObject({ broken });

      await append(5).catch(() => "a log whose head was moved back takes no event");
      const later = await start().check("a", WHOLE);
      expect(later, statements).toMatchObject({ broken });
      expect(later.checkpoint.head?.seq ?? 4, "nothing more is signed").toBe(4);

      await acknowledge();
      await append();
      const after = await start().check("a", WHOLE);
      expect(after, statements).toMatchObject({
        broken: null,
        isSigned: true,
        checkpoint: { head: after.head, acknowledged: [{ ...BY, break: broken }] },
      });
    }
  });

  it("keep a break whose cause or record is taken away", async () => {
    const { tamper, append, start, reset, acknowledge, copyCheckpoint } = await openLog(kind);
    await reset();
    const putBack = await copyCheckpoint();
    await tamper("update audit_events set actor = 'you' where seq = 2");
    const { broken } = await start().check("a", WHOLE);
    expect(broken).toMatchObject({ seq: 2 });

    await tamper(`update audit_events set actor = 'me' where seq = 2;
      delete from audit_events where type = 'audit.broken'; ${REHASH}`);
    expect(await start().check("a")).toMatchObject({ broken, isReported: true });
    await putBack();
    await append(1, { type: "audit.acknowledged" });
    expect(await start().standing("a")).toMatchObject({ broken });

    // Its events are as they were signed, so the acknowledgement leaves none without proof.
    expect(await acknowledge()).toMatchObject({ frozen: null, broken: null });
    expect(await acknowledge()).toBeUndefined();
  });

  it("take only an unknown hash for a break, which stops no signing and hides no other", async () => {
    const { tamper, append, start, reset, acknowledge } = await openLog(kind);
    const verify = (lookFor) => start().check("a", { ...WHOLE, lookFor });
    const { hash } = (await reset()).head;
    await append(1, { project: "b" });
    for (const slip of [`x${hash.slice(1)}`, `${hash.slice(0, -1)}x`])
      expect(await verify(slip)).toMatchObject({ broken: null, meant: { project: "a", seq: 4 } });
    const ofOther = (await start().standing("b")).head.hash;
    expect(await verify(ofOther)).toMatchObject({ broken: null, meant: { project: "b" } });

    const unknown = "f".repeat(64);
    for (const change of [SHORTEN, "delete from audit_checkpoints", FORGE.split(";")[0]]) {
      await reset();
      await append(1, { project: "b" });
      await tamper(`update audit_events set hash = '${unknown}' where project = 'b'`);
      const { broken } = await verify(unknown);
      expect(broken.fault).toContain(`${unknown}, which me gave`);
      await append();
      const later = await start().check("a");
      expect(later).toMatchObject({ broken, checkpoint: { head: { seq: 6 } } });

      await tamper(change);
      const worse = (await start().check("a", WHOLE)).broken;
      expect(worse.fault, change).not.toContain(unknown);
      expect((await acknowledge()).acknowledged, change).toMatchObject([{ break: worse }]);
    }
  });

  it("show a running process an old key or an old acknowledgement that is put back", async () => {
    const { store, tamper, append, start, reset, acknowledge, copyCheckpoint } =
      await openLog(kind);
    let running = start();
    await reset(running);
    const { sealed } = await store.db.selectFrom("audit_key").selectAll().executeTakeFirst();
    await append(2, { project: "b" });
    await running.check("b");
    const at = "2999-01-01T00:00:00.000Z";
    const forged = JSON.stringify([{ ...BY, at, after: 0, break: { at, seq: 1, fault: "" } }]);
    await tamper(`${FORGE}; update audit_key set sealed = '${sealed}';
      update audit_checkpoints set signature = null, body = jsonb_set(jsonb_set(
        body::jsonb, '{acknowledged}', '${forged}'), '{head}', 'null')::text where project = 'b'`);
    expect((await running.check("b")).broken).not.toBeNull();

    await reset();
    await tamper("delete from audit_checkpoints");
    await acknowledge();
    const putBack = await copyCheckpoint();
    await tamper("delete from audit_checkpoints");
    await acknowledge();
    running = start();
    await append();
    await running.check("a");
    await tamper(`delete from audit_events where seq > 6; ${REHASH}`);
    await putBack();
    expect((await running.check("a")).broken).not.toBeNull();
  });

  it("take the acknowledgement of a replica whose clock is behind", async () => {
    const { tamper, start, reset, acknowledge } = await openLog(kind);
    const [running, behind] = [start(), start(undefined, () => new Date(Date.now() - DAY_MS))];
    await reset(running);
    for (const replica of [running, behind]) {
      await behind.standing("a");
      await tamper("update audit_key set sealed = null");
      await acknowledge(replica);
      expect(await running.check("a")).toMatchObject({ broken: null });
    }
  });

  it("take a new key with no alarm, which mends no break and cannot be taken back", async () => {
    const { store, tamper, append, start, reset, copyCheckpoint } = await openLog(kind);
    await reset(start(createVault()));
    await expect(start().replaceKey("ada")).rejects.toThrow("no key to replace");
    const running = start();
    const first = await reset(running);
    const putBack = await copyCheckpoint();
    for (const project of ["b", "c"]) {
      await append(3, { project });
      await running.check(project);
    }
    await tamper(`delete from audit_events where project = 'b' and seq = 3; ${REHASH};
      delete from audit_checkpoints where project = 'c'`);

    await start().replaceKey("ada");
    const { key } = await start().replaceKey("ada");
    expect(key.id).not.toBe(first.key.id);
    const after = await running.check("a", WHOLE);
    expect(after).toMatchObject({ broken: null, key: { id: key.id }, head: { seq: 6 } });
    expect((await start().standing("b")).broken.fault).toContain("once reached event 3");
    expect((await start().standing("c")).broken.fault).toContain("checkpoint was deleted");

    await tamper("delete from audit_checkpoints where project <> 'a'");
    await saveAuditKey(store.db, createVault(SECRET), first.key);
    await putBack();
    expect((await running.check("a")).broken.fault).toContain("key was replaced");
  });

  it("go on during the daily verification, and make no log of a name that was only asked about", async () => {
    const { append, start, reset } = await openLog(kind);
    const running = start();
    await reset(running);
    await running.standing("typo");
    expect(await running.projects()).toEqual(["a"]);

    const wholes = [];
    const slow = (project, options) => {
      if (!options.wholeFor) return running.check(project, options);
      wholes.push(project);
      return once(options.signal, "abort");
    };
    const now = () => new Date(Date.now() + 2 * DAY_MS);
    onTestFinished(keepSigning({ checkpoints: { ...running, check: slow }, log: console, now }, 5));
    await expect.poll(() => wholes).toEqual(["a"]);
    await append();
    await expect.poll(async () => (await running.standing("a")).checkpoint.head.seq).toBe(5);
    expect(wholes).toEqual(["a"]);
  });

  it("have a server log each break once, whoever found it", async () => {
    const { tamper, start, reset, acknowledge } = await openLog(kind);
    await reset();
    const running = start();
    const warned = [];
    let rounds = 0;
    const log = {
      ...console,
      warn: ({ project }, message) => warned.push(`${project}: ${message}`),
    };
    function projects() {
      rounds++;
      return running.projects();
    }
    async function afterTwoRounds() {
      const until = rounds + 3;
      await expect.poll(() => rounds).toBeGreaterThanOrEqual(until);
      return warned;
    }
    const checkpoints = { ...running, projects };
    onTestFinished(keepSigning({ checkpoints, log, now: () => new Date() }, 5));
    expect(await afterTwoRounds()).toEqual([]);

    await tamper("update audit_events set payload = null where seq = 2");
    await start().check("a", WHOLE);
    expect(await afterTwoRounds()).toEqual(["a: the audit log is broken"]);

    await acknowledge();
    expect(await afterTwoRounds()).toHaveLength(1);
    await start().check("a", { ...WHOLE, lookFor: "f".repeat(64) });
    expect(await afterTwoRounds()).toHaveLength(2);
  });

  it("sign no new event that fails, and show a running process a rollback", async () => {
    const { tamper, append, start, reset, acknowledge, copyCheckpoint } = await openLog(kind);
    await reset();
    await append(2);
    await tamper("update audit_events set payload = null where seq = 5");
    expect(await start().check("a")).toMatchObject({
      broken: { seq: 5 },
      checkpoint: { head: { seq: 4 } },
    });

    let running = start();
    await reset(running);
    const putBack = await copyCheckpoint();
    await append(2);
    await running.check("a");
    await tamper(`delete from audit_events where seq > 4; ${REHASH}`);
    await putBack();
    expect((await running.check("a")).broken.fault).toContain("replaced by an older one");
    expect(await start().standing("a")).toMatchObject({ checkpoint: { head: { seq: 6 } } });

    running = start();
    await reset(running);
    await reset();
    expect((await running.check("a")).broken.fault).toContain("key was replaced");
    await acknowledge();
    expect(await running.check("a")).toMatchObject({ broken: null });
  });

  it("watch an acknowledged part for more changes, through a purge", async () => {
    const { tamper, append, start, reset, acknowledge } = await openLog(kind);
    const again = { fault: expect.stringContaining("changed again") };
    await reset();
    for (const change of ["payload = '{}' where seq = 2", "payload = '{}' where seq = 3"]) {
      await tamper(`update audit_events set ${change}`);
      expect((await start().check("a", WHOLE)).broken).not.toBeNull();
      expect((await acknowledge()).frozen).not.toBeNull();
    }
    await append(1, { type: "project.purged" });
    expect(await start().check("a", WHOLE)).toMatchObject({ broken: null });
    for (const change of ["payload = '{}' where seq = 1", "actor = 'you' where seq = 1"]) {
      await tamper(`update audit_events set ${change}`);
      expect(await start().check("a", WHOLE)).toMatchObject({ broken: again });
      await acknowledge();
    }
  });
});

onEachDatabase("signed checkpoints", (kind) => {
  it("keep one key through busy replicas and a rotation, and keep breaks with no secret", async () => {
    const { store, tamper, append, start, reset, acknowledge } = await openLog(kind);
    const bare = () => start(createVault());
    expect(await reset(bare())).toMatchObject({ key: "unmade", isSigned: false, broken: null });
    await tamper(SHORTEN);
    await append(5);
    expect((await bare().check("a")).broken).not.toBeNull();
    await acknowledge(bare());

    const replicas = [start(), start(), start()];
    const keys = new Set();
    async function work(replica) {
      for (let round = 0; round < 4; round++) {
        await Promise.all([append(), append(1, { project: "b" })]);
        for (const project of ["a", "b"]) {
          const { key, broken } = await replica.check(project, round % 3 ? {} : WHOLE);
          expect(broken).toBeNull();
          keys.add(key.id);
        }
      }
    }
    await Promise.all(replicas.map(work));
    const both = createVault(OTHER, SECRET);
    expect(await reseal(store, both, both.keys.slice(1))).toEqual({ "audit key": 1 });
    const { key, broken, head, checkpoint } = await start(createVault(OTHER)).check("a", WHOLE);
    expect([[...keys], broken, checkpoint.head]).toEqual([[key.id], null, head]);
    expect(checkpoint.acknowledged).toHaveLength(1);

    const { sealed } = await store.db.selectFrom("audit_key").selectAll().executeTakeFirst();
    expect(() => both.open(sealed)).toThrow("cannot be decrypted");

    // A new key for one project mends no other.
    await tamper("truncate audit_key, audit_checkpoints");
    await acknowledge();
    expect((await start().check("b")).broken.fault).toContain("checkpoint was deleted");
  });
});

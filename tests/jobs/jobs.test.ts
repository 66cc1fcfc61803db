import pg from "pg";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { openDatabase } from "../../src/app/database.ts";
import { defineAction, z } from "../../src/index.ts";
import { createLeases } from "../../src/jobs/leases.ts";
import { emptyDatabase, hasPostgres } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { gate } from "../support/gate.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const TAKE_OVER_AND_DIE = `
  update leases set fence = nextval('lease_fences'), expires_at = now() where name like 'run:%'`;

describe.skipIf(!hasPostgres)("a process that has lost its lease", () => {
  it("cannot commit its turn after another has taken it", async () => {
    const team = await setUpTeam({ platform: "slack", start: false });
    const frozen = await team.spawn();
    const answer = gate();
    team.model.respondWith(() => answer.opened.then(() => "From the frozen one."));
    await team.chat.say({ from: "vic", text: "hello" });
    await eventually(() => team.model.requests.length === 1);
    frozen.child.kill("SIGSTOP");
    team.model.respondWith(() => "From the second.");
    answer.open();

    await team.hurryRecovery();
    await team.start();
    await team.sees("From the second.");
    frozen.child.kill("SIGCONT");
    await frozen.printed(/left work for recovery/);
    await team.stop();
    expect(team.chat.posts.map(({ text }) => text)).toEqual(["From the second."]);
  });

  it("cannot pass a checkpoint, so makes no effect", async () => {
    const effects = [];
    let attempts = 0;
    const action = defineAction({
      name: "pay",
      description: "Pay.",
      risk: "write",
      input: z.object({}),
      async run(_input, { checkpoint }) {
        const attempt = ++attempts;
        if (attempt === 1) await team.database.query(TAKE_OVER_AND_DIE);
        await checkpoint("paying");
        effects.push(attempt);
      },
      recover: (_input, { checkpoint }) => (checkpoint ? "unknown" : "absent"),
    });
    const team = await setUpTeam({ actions: [action] });
    const card = await team.cardAfter(() => team.chat.say({ from: "olga", text: "/run pay" }));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(effects).toEqual([2]);
  });
});

it.skipIf(!hasPostgres)("renews a lease whose row is locked, once that is free", async () => {
  const team = await setUpTeam();
  const answering = gate();
  team.model.respondWith(() => answering.opened.then(() => "Hello."));
  await team.chat.say({ from: "vic", text: "hello" });
  await eventually(() => team.model.requests.length === 1);

  const caller = new pg.Client(team.env.DATABASE_URL);
  await caller.connect();
  await caller.query("begin; select from leases for no key update");
  const renewals = `select from pg_stat_activity
    where datname = current_database() and wait_event_type = 'Lock' and query like 'update leases%'`;
  await eventually(async () => (await team.database.query(renewals)).length > 0);
  await caller.end();
  answering.open();
  await team.sees("Hello.");
  expect(team.model.requests).toHaveLength(1);
});

it.skipIf(!hasPostgres)(
  "acts on no late word that it held a lease, without asking again",
  async () => {
    const folder = scratchFolder();
    const { env } = await emptyDatabase("postgres", folder);
    const store = await openDatabase({ env, dataFolder: folder }, { log: console });
    const leases = createLeases(store, console);
    onTestFinished(() => {
      vi.restoreAllMocks();
      leases.close();
      return store.close();
    });
    const lease = await leases.acquire("api:key");
    async function freeze() {
      await store.db.deleteFrom("leases").execute();
      vi.spyOn(performance, "now").mockReturnValue(performance.now() + 9000);
    }
    await expect(lease.freshly(freeze)).rejects.toThrow("Another process has taken over");
  },
);

it.skipIf(!hasPostgres)("keeps a job of a kind that it does not know for later", async () => {
  const { database, logs } = await setUpTeam();
  await database.query(
    `insert into pgboss.job (name, data) values ('common', '{"queue":"newer","key":"a"}')`,
  );
  const later = `select from pgboss.job
    where data->>'queue' = 'newer' and state = 'created' and start_after > created_on + interval '5 s'`;
  await eventually(async () => (await database.query(later)).length === 1);
  expect(logs).toContainEqual(expect.objectContaining({ queue: "newer", key: "a" }));
});

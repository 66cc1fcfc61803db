import { readFileSync } from "node:fs";
import { sql } from "kysely";
import { describe, expect, it, onTestFinished } from "vitest";
import { startJobs } from "../../src/jobs/jobs.ts";
import { wakeJobs } from "../support/clock.ts";
import { emptyStore, hasPostgres, onEachDatabase } from "../support/database.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };

/** The job runner alone, with these handlers. */
async function runnerWith(kind, handlers) {
  const { store } = await emptyStore(kind);
  const query = async (text) => (await sql.raw(text).execute(store.db)).rows;
  await query("delete from pgboss.schedule");
  const jobs = await startJobs(store, log);
  onTestFinished(async () => {
    await jobs.stop();
    await query("drop function if exists skip cascade");
    await query("drop table if exists pauses");
  });
  jobs.handle(handlers);
  await jobs.poll();
  return {
    jobs,
    query,
    wake: (queue, key = "a") => jobs.commit([{ kind: "job", queue, key }]),
    /** The job that waits in pg-boss, with its pause in seconds. */
    waiting: () =>
      eventually(async () => {
        const [job] = await query(`
          select id, extract(epoch from start_after - coalesce(started_on, created_on))::float8 as pause
          from pgboss.job where state < 'active' and name <> 'dead' and start_after > now()`);
        return job;
      }),
    skipPause: () => query("update pgboss.job set start_after = now() where state < 'active'"),
    /** From now on no pause is waited out. It gives a function that lists them, in seconds. */
    async skipAllPauses() {
      await query("create table pauses (id serial, seconds float8)");
      await query(`create function skip() returns trigger language plpgsql as $$ begin
        if new.state < 'active' and new.start_after > now() + interval '0.5 s' then
          insert into pauses (seconds) values (extract(epoch from new.start_after - now()));
          new.start_after := now();
        end if;
        return new;
      end $$`);
      await query(
        "create trigger skip before insert on pgboss.job_common for each row execute function skip()",
      );
      return async () =>
        (await query("select seconds from pauses order by id")).map(({ seconds }) => seconds);
    },
  };
}

onEachDatabase("work that fails", (kind) => {
  it("is tried again after pauses that grow, and its next item starts afresh", async () => {
    const seen = [];
    const { wake, skipAllPauses } = await runnerWith(kind, {
      async turn(_key, lease) {
        await lease.beginItem(seen.length < 4 ? "first" : "second");
        seen.push(lease.failures());
        if (seen.length <= 5) throw new Error("A passing fault.");
      },
    });
    const listPauses = await skipAllPauses();
    await wake("turn");
    await eventually(() => seen.length === 6);
    expect(seen).toEqual([0, 1, 2, 3, 0, 1]);
    const pauses = await listPauses();
    for (const [index, least] of [1, 1, 2, 4].entries())
      expect(pauses[index]).toBeGreaterThanOrEqual(least);
    expect(pauses[4]).toBeCloseTo(1);
  });

  it("waits as long as it was asked to, whatever arrives meanwhile", async () => {
    const attempts = [];
    const { wake, waiting, skipPause, query } = await runnerWith(kind, {
      async turn(key, lease) {
        attempts.push(key);
        if (attempts.length === 1)
          await lease.transact((tx) => lease.retry(tx, { afterMs: 600_000 }));
      },
    });
    await wake("turn");
    expect((await waiting()).pause).toBeGreaterThanOrEqual(600);
    await wake("turn");
    await wake("turn", "b");
    await eventually(() => attempts.includes("b"));
    expect(attempts).toEqual(["a", "b"]);

    await skipPause();
    await eventually(async () => (await query("select from leases")).length === 0);
    expect(attempts).toEqual(["a", "b", "a"]);
  });

  it("waits as long as it was asked to after a later failure too", async () => {
    const asked = [600, 900, 700];
    let attempts = 0;
    const { wake, query, skipPause } = await runnerWith(kind, {
      async turn(_key, lease) {
        const afterMs = asked[attempts++] * 1000;
        await lease.transact((tx) => lease.retry(tx, { afterMs }));
      },
    });
    await wake("turn");
    for (const seconds of asked) {
      const paused = `select from pgboss.job where state < 'active'
        and extract(epoch from start_after - now()) between ${seconds - 50} and ${seconds}`;
      await eventually(async () => (await query(paused)).length === 1);
      if (attempts < asked.length) await skipPause();
    }
    expect(attempts).toBe(3);
  });

  it("is a dead letter once a run's attempts are spent, and goes on when it is retried", async () => {
    const answers = [];
    const { jobs, wake, skipAllPauses, query } = await runnerWith(kind, {
      async task(_key, lease) {
        const runFailures = answers.length;
        if (runFailures === 5) answers.push("done");
        else answers.push(await lease.transact((tx) => lease.retry(tx, { runFailures })));
      },
    });
    const listPauses = await skipAllPauses();
    await wake("task");
    await eventually(() => answers.length === 5);
    expect(answers).toEqual(["later", "later", "later", "later", "dead"]);
    expect(await listPauses()).toEqual([
      2,
      ...[30, 60, 120].map((least) => expect.toSatisfy((one) => one >= least && one <= 2 * least)),
    ]);

    const deadLetters = () => query("select from pgboss.job where name = 'dead'");
    expect(await deadLetters()).toHaveLength(1);
    await jobs.transact((tx) => jobs.retryRun(tx, "a"));
    await eventually(() => answers.includes("done"));
    expect(await deadLetters()).toEqual([]);
  });
});

describe.skipIf(!hasPostgres)("a retry", () => {
  it("that pg-boss has lost is made up for when its lease lapses", async () => {
    let attempts = 0;
    const { wake, waiting, query } = await runnerWith("postgres", {
      async turn(_key, lease) {
        if (++attempts === 1) await lease.transact((tx) => lease.retry(tx, { afterMs: 600_000 }));
      },
    });
    await wake("turn");
    await waiting();
    await query("delete from pgboss.job");
    await query("update leases set expires_at = expires_at - interval '11 minutes'");
    await expect.poll(() => attempts).toBe(2);
  });

  it("of a run is brought forward by hand, and a run's attempts are limited without its job", async () => {
    const answers = [];
    const { jobs, wake, waiting, query } = await runnerWith("postgres", {
      async task(_key, lease) {
        const retry = { runFailures: 3 + answers.length, afterMs: 600_000 };
        answers.push(await lease.transact((tx) => lease.retry(tx, retry)));
      },
    });
    await wake("task");
    await waiting();
    await jobs.transact((tx) => jobs.retryRun(tx, "a"));
    await eventually(() => answers.length === 2);
    expect(answers).toEqual(["later", "dead"]);

    await jobs.transact((tx) => jobs.forgetRun(tx, "a"));
    expect(await query("select from pgboss.job where state < 'completed'")).toEqual([]);
  });

  it("of a run keeps a long pause when its job is gone, as after a takeover", async () => {
    const { wake, waiting } = await runnerWith("postgres", {
      async task(_key, lease) {
        await lease.transact((tx) => lease.retry(tx, { runFailures: 1 }));
      },
    });
    await wake("task");
    expect((await waiting()).pause).toBeGreaterThanOrEqual(30);
  });

  it("of a post honours Retry-After, and later posts keep their order behind it", async () => {
    let tries = 0;
    const team = await setUpTeam({
      platform: "slack",
      interfere: () => (++tries === 1 ? { retryAfter: 600 } : undefined),
    });
    const { query } = team.database;
    const { thread } = await team.chat.say({ from: "olga", text: "/whoami" });
    const paused = "select from pgboss.job where start_after > now() + interval '9 minutes'";
    await eventually(async () => (await query(paused)).length === 1);
    const manual = readFileSync(
      new URL("../../docs/reference/troubleshooting.md", import.meta.url),
      "utf8",
    );
    const [stuckPosts] = /select .* from outbox [^"]*/.exec(manual);
    expect(await query(stuckPosts)).toMatchObject([{ failures: 1, error: expect.any(String) }]);
    await team.chat.say({ from: "olga", text: "/run files.read path=app.yaml", thread });
    await eventually(async () => (await query("select from outbox")).length === 2);
    await team.stop();
    await team.start();
    expect(tries).toBe(1);

    await wakeJobs(team);
    await team.sees("name: checkout");
    expect(team.chat.posts.map(({ text }) => text.includes("name: checkout"))).toEqual([
      false,
      true,
    ]);
  });
});

it.skipIf(!hasPostgres)("work answers for a crash only once it has a slot", async () => {
  const gates = [];
  const { jobs, query } = await runnerWith("postgres", {
    turn: () => new Promise((open) => gates.push(open)),
  });
  onTestFinished(() => {
    for (const open of gates) open();
  });
  await jobs.commit(
    Array.from({ length: 65 }, (_, n) => ({ kind: "job", queue: "turn", key: `${n}` })),
  );
  const blameless = async () => (await query("select from leases where running is null")).length;
  await expect.poll(blameless).toBe(1);
  expect(gates).toHaveLength(64);

  gates[0]();
  await eventually(() => gates.length === 65);
  expect(await blameless()).toBe(0);
});

describe.skipIf(!hasPostgres)("a settled card leaves no job behind", () => {
  const jobsOf = (team) =>
    team.database.query(`
      select name from pgboss.job
      where state < 'completed' and data->>'key' in (select id from proposals)`);

  it.each([
    ["Approve", "Done"],
    ["Cancel", "Cancelled"],
  ])("after %s", async (button, outcome) => {
    const team = await setUpTeam();
    const card = await team.ask("olga");
    expect(await jobsOf(team)).toEqual([{ name: "expire" }]);
    await team.chat.click("olga", card, button);
    await team.becomes(card, outcome);
    expect(await jobsOf(team)).toEqual([]);
  });

  it("when it is cancelled while it waits for a retry", async () => {
    const team = await setUpTeam();
    const { query } = team.database;
    const card = await team.ask("olga");
    await query(`create function refuse() returns trigger language plpgsql as $$ begin
      raise 'A passing fault.';
    end $$`);
    onTestFinished(() => query("drop function refuse cascade").then(() => {}));
    await query("create trigger refuse before insert on resource_locks execute function refuse()");
    await team.chat.click("olga", card, "Approve");
    const putOff = `update pgboss.job set start_after = now() + interval '1 hour'
      where name = 'run' and state < 'active' returning id`;
    await eventually(async () => (await query(putOff)).length === 1);
    await team.chat.slash("ada", "people disable Olga");
    await team.becomes(card, "Cancelled");
    expect(await jobsOf(team)).toEqual([]);
    expect(await query("select from leases where awaits_retry")).toEqual([]);
  });

  it.each([
    ["Done", (team) => team.chat.slash("ada", "resume")],
    ["Cancelled", (team, card) => team.chat.click("olga", card, "Cancel")],
  ])("when it was held by a pause, and is %s", async (outcome, end) => {
    const { actions, hooks } = flagActions();
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    const { reached, release } = holdUp(hooks, "preview");
    await team.chat.click("olga", card, "Approve");
    await reached;
    await team.shell(["pause"]);
    release();
    await team.becomes(card, "held while the project is paused");
    await expect.poll(() => jobsOf(team)).toEqual([{ name: "run" }]);
    await end(team, card);
    await team.becomes(card, outcome);
    expect(await jobsOf(team)).toEqual([]);
  });
});

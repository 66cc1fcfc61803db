import pg from "pg";
import { describe, expect, it, onTestFinished } from "vitest";
import { defineAction, z } from "../../src/index.ts";
import { hasPostgres } from "../support/database.ts";
import { spawnSayso } from "../support/executable.ts";
import { gate } from "../support/gate.ts";
import { APP_YAML, eventually, setUpTeam } from "../support/team.ts";

const CRASHED = "Sayso crashed each time that it worked on this";

/** Leaves a lease as the third process to die of its work does. */
function killThrice({ database }, name) {
  return database.query(
    `insert into leases (name, fence, expires_at, running, crashes)
     values ($1, nextval('lease_fences'), now(), 'alone', 2)
     on conflict (name) do update
       set fence = excluded.fence, expires_at = now(), running = 'alone', crashes = 2`,
    [name],
  );
}

async function idOf({ database }, table) {
  return (await database.query(`select id from ${table}`))[0].id;
}

/** Waits until both admins have been told, each by DM. */
const adminsTold = (team, what) =>
  eventually(() => {
    const told = team.chat.posts.filter(({ text }) => text.includes(`I gave up on ${what}`));
    return told.length >= 2;
  });

describe.skipIf(!hasPostgres)("work that kills its process", () => {
  it("is given up after three crashes, and what ran beside it or comes after it is not", async () => {
    const team = await setUpTeam({ platform: "slack", start: false });
    let server = await team.spawn();
    let crashes = 0;
    const asked = new Set();
    const never = new Promise(() => {});
    team.model.respondWith(async ({ last }) => {
      if (last.text.includes("still there")) return "Still here.";
      const isPoison = last.text.includes("poison");
      asked.add(`${crashes} ${isPoison}`);
      if (!isPoison) return crashes < 2 ? never : "A slow answer.";
      if (crashes < 2) await eventually(() => asked.has(`${crashes} false`));
      server.child.kill("SIGKILL");
      return never;
    });

    await team.chat.say({ from: "vic", text: "take your time" });
    const { thread } = await team.chat.say({ from: "olga", text: "use the poison" });
    while (crashes < 3) {
      expect(await server.exited).toMatchObject({ signal: "SIGKILL" });
      crashes++;
      await team.hurryRecovery();
      if (crashes < 3) server = spawnSayso(["start"], { cwd: team.folder, env: team.env });
    }
    await team.start();

    await team.sees(`${CRASHED} request, so I gave it up`);
    await adminsTold(team, "a request of Olga");
    await team.sees("A slow answer.");
    await team.chat.say({ from: "olga", text: "still there?", thread });
    await team.sees("Still here.");
    expect(asked).not.toContain("3 true");
    expect((await team.auditTypes()).filter((type) => type === "job.given_up")).toHaveLength(1);
  });

  it("does not include work that a stop interrupts, even if that stop is cut short", async () => {
    const team = await setUpTeam({ platform: "slack", start: false });
    team.model.respondWith(() => new Promise(() => {}));
    const server = await team.spawn();
    await team.chat.say({ from: "vic", text: "take your time" });
    await eventually(() => team.model.requests.length === 1);
    const turns = "from leases where name like 'turn:%'";
    await team.database.query(
      `update leases set running = 'alone', crashes = 2 where name in (select name ${turns})`,
    );
    server.child.kill("SIGTERM");
    const running = `select ${turns} and running is not null`;
    await eventually(async () => (await team.database.query(running)).length === 0);
    server.child.kill("SIGKILL");
    await server.exited;
    team.model.respondWith(() => "A slow answer.");
    await team.hurryRecovery();
    await team.start();
    await eventually(() => team.chat.posts.length > 0);
    expect(team.chat.posts[0].text).toBe("A slow answer.");
  });

  it.each([
    ["run", "Outcome unknown"],
    ["check", "The step that failed had no effect."],
  ])("ends a change that was in its %s, and says so", async (stage, words) => {
    const stuck = gate();
    onTestFinished(stuck.open);
    let entered = 0;
    const hang = (here) => here === stage && ++entered && stuck.opened;
    const pay = defineAction({
      name: "pay",
      description: "Pay.",
      risk: "write",
      input: z.object({}),
      check: async () => (await hang("check")) !== null,
      run: () => hang("run"),
    });
    const team = await setUpTeam({ actions: [pay] });
    const card = await team.cardAfter(() => team.chat.say({ from: "olga", text: "/run pay" }));
    await team.chat.click("olga", card, "Approve");
    await eventually(() => entered === 1);
    const id = await idOf(team, "proposals");
    await killThrice(team, `run:${id}`);
    await team.becomes(card, words);
    expect(card.text).toContain(CRASHED);
    await adminsTold(team, `card ${id}`);
    expect(entered).toBe(1);
  });

  it("ends a command, and answers the next in its thread", async () => {
    const stuck = gate();
    onTestFinished(stuck.open);
    let entered = 0;
    const look = defineAction({
      name: "look",
      description: "Look.",
      risk: "read",
      input: z.object({}),
      run: () => ++entered && stuck.opened,
    });
    const team = await setUpTeam({ actions: [look] });
    const { thread } = await team.chat.say({ from: "olga", text: "/run look" });
    await eventually(() => entered === 1);
    await team.chat.say({ from: "olga", text: "/run files.read path=app.yaml", thread });
    await killThrice(team, `command:${await idOf(team, "conversations")}`);
    await adminsTold(team, "a command of Olga");
    await team.sees("name: checkout");
    expect(entered).toBe(1);
  });

  it("ends, pauses or puts off every other kind of job, and tells the admins", async () => {
    const team = await setUpTeam();
    const { database, chat } = team;
    const card = await team.ask("olga");
    const create = '/run schedule.create name=daily cron="0 9 * * *" text=Hello';
    const scheduling = await team.cardAfter(() => chat.say({ from: "ada", text: create }));
    await chat.click("ada", scheduling, "Approve");
    await team.becomes(scheduling, "Done");
    await chat.say({ from: "ada", text: "/webhooks create alerts bearer --prompt Explain." });
    await eventually(async () => (await database.query("select from webhooks")).length === 1);
    await database.query(`
      insert into runs (id, project, source, origin, account, place, task, quiet, status, request_id, created_at)
      select 'stuck', project, id, '{"kind":"schedule","name":"daily"}', owner, place, task, false, 'active', 'r', now()
      from schedules`);
    const [{ place_key: placeKey }] = await database.query(`
      insert into outbox (tag, project, place_key, place, post, request_id, account)
      select 'stuck', project, place_key, place, '{"kind":"notice","notice":[["Deadly"]]}', 'r', account
      from outbox order by id limit 1 returning place_key`);
    await killThrice(team, `deliver-slack:${placeKey}`);
    await adminsTold(team, "a post to");

    const verification = { status: "checking", appliedAt: new Date(), checks: [] };
    const [checked] = await database.query(
      "update proposals set verification = $1::text::json where status = 'succeeded' returning id",
      [JSON.stringify(verification)],
    );

    const jobs = {
      [`verify:${checked.id}`]: "checking card",
      [`expire:${await idOf(team, "proposals where status = 'open'")}`]: "card",
      [`schedule:${await idOf(team, "schedules")}`]: "the schedule daily",
      [`webhook:${await idOf(team, "webhooks")}`]: "the webhook alerts",
      "task:stuck": "a run of the schedule daily",
      "forward:ops/siem": "sending audit events to siem",
      "retention:all": "deleting old data",
      "refresh:logins": "refreshing a login",
    };
    for (const name of Object.keys(jobs)) await killThrice(team, name);
    for (const what of Object.values(jobs)) await adminsTold(team, what);

    await team.becomes(card, "Expired: nothing ran");
    await team.becomes(scheduling, "not checked to the end");
    expect(team.read()).toBe(APP_YAML);
    expect(chat.posts.filter(({ text }) => text.includes("Deadly"))).toEqual([]);
    expect(await team.shell(["jobs", "list"])).toMatchObject([[{ id: "stuck", status: "dead" }]]);
    for (const table of ["schedules", "webhooks"])
      expect((await database.query(`select paused from ${table}`))[0].paused).toContain(CRASHED);
    const resting = "select name from leases where expires_at > now() + '23 h' order by name";
    await eventually(async () => (await database.query(resting)).length === 2);
  });
});

describe.skipIf(!hasPostgres)("a process", () => {
  it("counts the failures of each turn on their own", async () => {
    const team = await setUpTeam();
    await team.database.query(`
      create sequence tries;
      create function fail() returns trigger language plpgsql as $$ begin
        if nextval('tries') in (1, 2, 4) then raise exception 'A passing fault.'; end if;
        return new;
      end $$;
      create trigger fail before update of handled_at on inbox for each row execute function fail()`);
    const bothSent = gate();
    team.model.respondWith(({ last }) =>
      bothSent.opened.then(() => (last.text.includes("second") ? "Two." : "One.")),
    );
    const { thread } = await team.chat.say({ from: "vic", text: "first" });
    await team.chat.say({ from: "vic", text: "second", thread });
    await eventually(async () => (await team.database.query("select from inbox")).length === 2);
    bothSent.open();
    await eventually(() => team.chat.posts.length === 2);
    expect(team.chat.posts.map(({ text }) => text)).toEqual(["One.", "Two."]);
  });

  it("takes 64 turns at once, and still answers commands", async () => {
    const team = await setUpTeam();
    const answering = gate();
    team.model.respondWith(() => answering.opened.then(() => "Hello."));
    for (let count = 0; count < 66; count++) await team.chat.say({ from: "vic", text: "hello" });
    await eventually(() => team.model.requests.length >= 64);
    await team.chat.say({ from: "olga", text: "/run files.read path=app.yaml" });
    await team.sees("name: checkout");
    expect(team.model.requests).toHaveLength(64);
    answering.open();
    await eventually(() => team.chat.posts.filter(({ text }) => text === "Hello.").length === 66);
  });

  it("renews its leases while its work holds every other connection", async () => {
    const team = await setUpTeam();
    const blocker = new pg.Client(team.env.DATABASE_URL);
    await blocker.connect();
    onTestFinished(() => blocker.end());
    const answering = gate();
    team.model.respondWith(() => answering.opened.then(() => "Hello."));
    for (let count = 0; count < 12; count++) await team.chat.say({ from: "vic", text: "hello" });
    await eventually(() => team.model.requests.length === 12);
    await blocker.query("begin; lock table audit_heads");
    answering.open();
    const blocked = `select from pg_stat_activity
      where datname = current_database() and application_name = 'sayso' and wait_event_type = 'Lock'`;
    await eventually(async () => (await team.database.query(blocked)).length === 10);

    const soonest = "select min(expires_at) as at from leases where name like 'turn:%'";
    const [before] = await team.database.query(soonest);
    await eventually(async () => (await team.database.query(soonest))[0].at > before.at);
    await blocker.query("rollback");
    await eventually(() => team.chat.posts.length === 12);
    expect(team.model.requests).toHaveLength(12);
  });
});

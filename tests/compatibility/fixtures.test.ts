import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { VERSION } from "../../dist/config/version.js";
import { post as postToMcp } from "../http/mcp/agent.ts";
import { wakeJobs } from "../support/clock.ts";
import { emptyDatabase, hasPostgres, onEachDatabase } from "../support/database.ts";
import { queryPostgres } from "../support/postgres.mjs";
import { eventually, setUpTeam } from "../support/team.ts";
import { sendAlert } from "./history.ts";

const FIXTURES = fileURLToPath(new URL("fixtures", import.meta.url));
const versions = readdirSync(FIXTURES).filter((name) => !name.startsWith("."));

/** A team whose database, folder, Slack and clock are as that version left them. */
async function restore(version: string, kind = "postgres") {
  const read = (name: string) => readFileSync(join(FIXTURES, version, name), "utf8");
  const facts = JSON.parse(read("facts.json"));
  const env = { SAYSO_SECRET: facts.secret };
  const team = await setUpTeam({ platform: "slack", start: false, database: kind, env });
  // Sayso's clock goes back. Postgres's cannot, so the jobs that it times move forward.
  const age = Date.now() - Date.parse(facts.madeAt);
  team.moveClock(-age);
  const shift = `interval '${Math.round(age / 1000)} seconds'`;
  const dump = `${read("dump.sql")};
    update pgboss.job set start_after = start_after + ${shift}, keep_until = keep_until + ${shift}`;

  if (kind === "postgres") {
    const empty = await emptyDatabase("postgres", "", "template0");
    onTestFinished(() => empty.drop());
    // On a connection of its own, since a dump changes its session's settings.
    await queryPostgres(empty.env.DATABASE_URL, dump);
    team.env.DATABASE_URL = empty.env.DATABASE_URL;
    team.database = empty;
  } else {
    await team.database.query(`drop schema public, pgboss cascade; create schema public; ${dump}`);
  }
  cpSync(join(FIXTURES, version, "project"), team.folder, { recursive: true });

  const { messages, posts, buttons } = team.chat.workspace;
  messages.push(...facts.slack.messages);
  posts.push(...facts.slack.posts);
  for (const [id, labelled] of facts.slack.buttons) buttons.set(id, new Map(labelled));
  return { team, facts };
}

it("has a fixture of this version: `npm run fixture` makes it", () => {
  expect(versions).toContain(VERSION);
});

it.skipIf(!hasPostgres).each(versions)("opens and settles what %s left", async (version) => {
  const { team, facts } = await restore(version);
  const { chat, model } = team;
  const post = (id: string) => chat.posts.find((each) => each.id === id);
  const [head] = await team.database.query(
    "select hash from audit_events where project = 'ops' order by seq desc limit 1",
  );
  const sayso = await team.start();
  // A dump of 0.1.0 has no mark by which a restore is noticed.
  const [{ paused }] = await team.shell(["status"]);
  expect(Boolean(paused)).toBe(version !== "0.1.0");
  if (paused) await team.shell(["resume"]);

  const changed = await team.shell(["audit", "report", "--target", "app.yaml", "--person", "olga"]);
  expect(changed.map(({ targets }) => targets)).toContainEqual(["file:app.yaml"]);
  expect(await team.database.query("select name from audit_people")).toContainEqual({
    name: "Olga",
  });

  // A built-in's votes bind to Sayso's version and the workspace's path, so it asks again.
  const fresh = await team.cardAfter(() =>
    chat.click("olga", post(facts.cards.builtIn), "Approve"),
  );
  expect(fresh.text).toContain("+timeout: 60");
  expect(team.read()).toContain("timeout: 30");
  model.script({ text: "It is raised." });
  await chat.click("olga", fresh, "Approve");
  await team.sees("It is raised.");
  expect(team.read()).toBe("name: checkout\ntimeout: 60\nretries: 3\n");

  // A drop-in's bind to its own code, so the earlier vote counts, and the sealed plan runs.
  model.script({ text: "It is shipped." });
  await chat.click("ali", post(facts.cards.dropIn), "Approve");
  await team.sees("It is shipped.");
  expect(JSON.stringify(model.requests.at(-1))).toContain("sealed-artifact-v2");
  await eventually(() => Object.values(facts.cards).every((id) => !isOpen(post(id))));

  const delivery = await fetch(`${sayso.url}${facts.webhook.path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${facts.webhook.secret}` },
    body: "{}",
  });
  expect(delivery.status).toBe(202);

  const earlier = new Set(chat.posts);
  team.moveClock(31 * 86_400_000);
  await wakeJobs(team);
  await team.sees("Renew the certificate.", (each) => !earlier.has(each));

  const verdict = await team.shell(["audit", "verify", "--head", head.hash]);
  expect(verdict).toMatchObject([{ intact: true, keyId: expect.any(String) }]);
  const [{ card }] = await team.shell(["audit", "report", "--outcome", "succeeded"]);
  expect(await team.cli(["audit", "receipt", card])).toMatchObject({ code: 0 });
});

it.skipIf(!hasPostgres).each(versions.filter((version) => version !== "0.1.0"))(
  "keeps the incident, the agent's token and the signing key of %s",
  async (version) => {
    const { team, facts } = await restore(version);
    await team.start();
    await sendAlert(team.url, "resolved");
    await team.sees("Resolved after", ({ thread }) => thread === facts.incidentThread);
    expect((await postToMcp(team, facts.agentToken, { method: "ping" })).status).toBe(200);
    expect((await team.cli(["audit", "key"])).stdout.trim()).toBe(facts.publicKey);
  },
);

it.skipIf(!hasPostgres)(
  "tells the admins of a first key, and keeps a break that 0.1.0 found",
  async () => {
    const { team } = await restore("0.1.0");
    await team.database.query(`delete from audit_checks;
    insert into audit_checks values ('gone', now(), 'me', 2, 'it is missing')`);
    team.moveClock(Date.now() - team.now().getTime() + 3_600_000);
    await team.start({ alertCheckMs: 40 });
    await team.sees("The audit log of ops is now signed");
    const [{ body }] = await team.database.query(
      "select body from audit_checkpoints where project = 'gone'",
    );
    expect(JSON.parse(body)).toMatchObject({ broken: { seq: 2, fault: "it is missing" } });
  },
);

onEachDatabase("the jobs that 0.1.0 left", (kind) => {
  it("keep a post's pause, and go if their card is settled", async () => {
    const { team } = await restore("0.1.0", kind);
    const { query } = team.database;
    const [{ paused, settled }] = await query(`
      select min(id) filter (where status = 'open') as paused,
        min(id) filter (where status = 'succeeded') as settled from proposals`);
    await query(`
      update proposals set status = 'approved', held = true where id = '${paused}';
      insert into pgboss.job (name, data, start_after)
      select 'run', jsonb_build_object('queue', 'run', 'key', id), now() + interval '1 hour'
      from proposals, generate_series(1, 2) where id in ('${paused}', '${settled}');
      insert into outbox (tag, project, place_key, place, post, request_id, not_before)
      select text, 'ops', 'slack:C0OPS:' || text,
        '{"platform":"slack","channel":"C0OPS"}',
        json_build_object('kind', 'reply', 'markdown', text), 'r', now() + pause::interval
      from (values ('Soon', '3 s'), ('Later', '1 h')) as posts (text, pause);
      insert into pgboss.job (name, data)
      select 'deliver-slack', jsonb_build_object('queue', 'deliver-slack', 'key', place_key)
      from outbox where status = 'waiting'`);

    await team.start();
    await team.sees("Soon");
    await team.stop();
    expect(team.chat.posts.filter(({ text }) => text === "Later")).toEqual([]);
    const jobs = await query(`
      select data->>'key' as key, exists (select from proposals where timer = job.id) as "isTimer"
      from pgboss.job where name = 'run'`);
    expect(jobs).toEqual([{ key: paused, isTimer: true }]);
  });
});

function isOpen(card: { buttons: string[] }): boolean {
  return card.buttons.includes("Approve");
}

it.skipIf(!hasPostgres)(
  "keeps private what 0.1.0 stored without saying where it came from",
  async () => {
    const { team } = await restore("0.1.0");
    const { chat, model } = team;
    await team.database.query(
      "insert into memories values ('ops', 'slack:U0OLGA', 'health', 'asthma')",
    );
    chat.makePrivate("ops", ["olga"]);
    await team.start();

    await team.shell(["roles", "grant", chat.account("vic"), "viewer"]);
    await chat.slash("vic", "pending", "@vic");
    await team.whispered("vic", "Nothing is waiting.");
    await chat.slash("vic", "schedules", "@vic");
    await team.whispered("vic", "There are no schedules.");

    for (const dm of [false, true]) {
      model.script({ text: `Hello, ${dm}.` });
      await chat.say({ from: "olga", text: "hello", dm });
      await team.sees(`Hello, ${dm}.`);
      expect(JSON.stringify(model.requests.at(-1)).includes("asthma")).toBe(dm);
    }
  },
);

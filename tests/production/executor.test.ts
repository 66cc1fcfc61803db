import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { fingerprintsOf, maskByFingerprints } from "../../dist/actions/remote/fingerprints.js";
import { loadSettings } from "../../dist/app/settings.js";
import { newSession, reachSayso } from "../../dist/cli/reach.js";
import { createMask } from "../../dist/domain/secrets.js";
import { defineAction, start, z } from "../../dist/index.js";
import { runCli } from "../support/cli.ts";
import { hasPostgres } from "../support/database.ts";
import { scratchFolder, spawnSayso, writeInto } from "../support/executable.ts";
import { flagActions } from "../support/flags.ts";
import { findPostgresPrograms, queryPostgres, startPostgres } from "../support/postgres.mjs";
import { throughEveryDoor } from "./split-steps.ts";
import "../support/seeded.ts";
import { APP_YAML, call, edit, eventually, setUpTeam } from "../support/team.ts";

const TARGET_KEY = "target-key-0123456789-abcdefghij";
const MODEL_KEY = "model-key-9876543210-zyxwvutsrq";
const variable = (name) => `\${${name}}`;

const WHERE = `
import { appendFileSync } from "node:fs";
import { defineAction, z } from "sayso";
appendFileSync(process.env.IMPORTS, process.pid + "\\n");
export default defineAction({
  name: "where", description: "Say which process this is.", risk: "read", input: z.object({}),
  run: () => "pid " + process.pid,
});`;

/** One sayso.yaml on two machines, each of which lacks the other's variables and folders. */
async function setUpSplit(postgres?: { url: string }, project = (_team) => ({})) {
  const team = await setUpTeam({ platform: "slack", database: "postgres", start: false });
  if (postgres) {
    const url = `${postgres.url}/postgres`;
    team.env.DATABASE_URL = url;
    team.database = {
      env: { ...team.database.env, DATABASE_URL: url },
      query: (text) => queryPostgres(url, text),
    };
  }
  const origin = "http://127.0.0.1:9";
  const headers = { authorization: variable("TARGET_KEY") };
  const ops = {
    channels: [team.chat.channel("ops")],
    workspace: "workspace",
    members: team.members(),
    actions: { ping: { description: "Ping.", http: { origin, path: "/", headers } } },
    ...project(team),
  };
  const model = { name: "m", baseUrl: variable("OPENAI_BASE_URL"), apiKey: variable("MODEL_KEY") };
  const yaml = stringify({ model, projects: { ops } });
  writeInto(team.folder, "sayso.yaml", yaml);
  const config = join(scratchFolder({ "sayso.yaml": yaml }), "sayso.yaml");
  const gateway = { config, env: { ...team.env, MODEL_KEY }, only: "gateway" };
  const executor = { env: { PORT: "0", ...team.database.env, TARGET_KEY }, only: "executor" };

  async function shell(...words) {
    const settings = loadSettings(config, gateway.env, "gateway");
    const reached = await reachSayso(settings, { stays: false });
    const events = [];
    for await (const event of reached.shell(newSession("ops"), { kind: "command", words })) {
      events.push(event);
    }
    await reached.close();
    return events.find(({ kind }) => kind === "data")?.data;
  }
  /** With `team.start`, the stand-in would take it for the bot. */
  async function startExecutor(actions = []) {
    const logTo = { write() {} };
    return start({ ...executor, config: join(team.folder, "sayso.yaml"), actions, logTo });
  }
  const say = (text) => team.chat.say({ from: "olga", text });
  const calls = () => team.database.query("select taken_by from executor_calls");
  return { team, gateway, executor, shell, startExecutor, say, calls };
}

describe.skipIf(!hasPostgres)("a gateway and an executor", () => {
  it("ask Slack through the gateway whether a voter is still on the team", async () => {
    const { team, gateway, startExecutor, shell } = await setUpSplit(undefined, ({ chat }) => ({
      teams: { owners: chat.setGroup("owners", ["omar"]) },
      policy: { rules: [{ id: "owners", effect: "approve", approvers: { team: "owners" } }] },
    }));
    await team.start(gateway);
    const first = await startExecutor();
    const card = await team.ask("olga");
    await first.stop();
    await team.chat.click("omar", card, "Approve");
    team.chat.setGroup("owners", ["ali"]);
    const fresh = await team.cardAfter(async () => onTestFinished((await startExecutor()).stop));
    expect(team.read()).toBe(APP_YAML);
    await team.chat.click("ali", fresh, "Approve");
    await team.becomes(fresh, "Done");
    const signed = { intact: true, keyId: expect.any(String) };
    expect(await shell("audit", "verify")).toMatchObject(signed);
  });

  it("tell the gateway's agent of the runbooks that the executor holds, as they are saved", async () => {
    const { team, gateway, startExecutor, say } = await setUpSplit(undefined, () => ({
      runbooks: "workspace",
    }));
    await team.start(gateway);
    onTestFinished((await startExecutor()).stop);
    team.write("disk.md", "When the disk is full.");
    const offered = "select from offers where body::text like '%disk is full%'";
    await eventually(async () => (await team.database.query(offered)).length > 0);
    async function nextPrompt() {
      const asked = team.model.requests.length;
      await say("hello");
      return (await eventually(() => team.model.requests[asked])).system;
    }
    await expect.poll(nextPrompt).toContain("- disk: When the disk is full.");
  });

  it("do the main job together, and wait for each other", async () => {
    const postgres = await startPostgres(findPostgresPrograms());
    onTestFinished(postgres.stop);
    const { team, gateway, executor, shell, startExecutor, say, calls } =
      await setUpSplit(postgres);
    const { chat, model } = team;
    const imports = join(team.folder, "imports");
    const dropIns = { "actions/where.ts": WHERE, "agents/poet/agent.md": "Answer in verse." };
    for (const [name, text] of Object.entries(dropIns)) {
      writeInto(team.folder, name, text);
      writeInto(join(gateway.config, ".."), name, text);
    }
    const env = { ...executor.env, IMPORTS: imports };
    const child = spawnSayso(["start", "--only", "executor"], { cwd: team.folder, env });
    const ready = child.printed(/"url":"([^"]+)".*Sayso is ready/);
    await team.start(gateway);
    const [, url] = await ready;
    await eventually(async () => JSON.stringify(await shell("actions")).includes("where"));

    const statusOf = async (address) => (await fetch(address)).status;
    const paths = ["/readyz", "/metrics", "/console", "/api/v1/projects"];
    const statuses = await Promise.all(paths.map((path) => statusOf(url + path)));
    expect(statuses).toEqual([200, 200, 404, 404]);

    // A read, in which neither side's secret gets through.
    team.write("notes.txt", `${TARGET_KEY} and ${MODEL_KEY}\n`);
    model.script(call("files_read", { path: "notes.txt" }), { text: "Two keys." });
    const { thread } = await chat.say({ from: "omar", text: `use ${TARGET_KEY}`, mention: false });
    await chat.say({ from: "olga", text: "what is in the notes?", thread });
    await team.sees("Two keys.");
    const told = JSON.stringify(model.requests.at(-1));
    expect(told).toContain("⟨secret TARGET_KEY⟩ and ⟨secret MODEL_KEY⟩");
    expect(told).toContain("use ⟨secret TARGET_KEY⟩");
    expect(told).not.toContain(TARGET_KEY);
    await say("/run where");
    await team.sees(`pid ${child.child.pid}`);
    expect(readFileSync(imports, "utf8")).toBe(`${child.child.pid}\n`);
    expect(JSON.stringify(await shell("agents"))).toContain("poet");

    // A card that outlasts a crash of Postgres and goes stale, and the fresh one.
    const stale = await team.ask("olga");
    // A lease that the crash cuts off would have to lapse.
    await eventually(async () => (await team.database.query("select from leases")).length === 0);
    await postgres.restart(async () => {});
    team.write("app.yaml", `${APP_YAML}# by hand\n`);
    const fresh = await team.cardAfter(() => chat.click("olga", stale, "Approve"));
    model.script({ text: "It is 60 now." });
    await chat.click("olga", fresh, "Approve");
    await team.sees("It is 60 now.");
    expect(team.read()).toContain("timeout: 60\nretries: 3\n# by hand");

    await throughEveryDoor(team);

    // The executor dies with a card open.
    const waiting = await team.ask("olga", edit("retries: 3", "retries: 33"));
    child.child.kill("SIGKILL");
    await child.exited;
    await team.database.query("update replicas set expires_at = now() where side = 'executor'");
    await chat.click("olga", waiting, "Approve");
    await say("/run files.read path=app.yaml");
    await team.whispered("olga", "files.read did not run. No executor is running");
    await team.becomes(waiting, "It goes ahead once one is back");
    expect(await statusOf(`${team.url}/readyz`)).toBe(200);
    expect(team.read()).toContain("retries: 3\n");

    writeInto(team.folder, "actions/where.ts", "");
    model.script({ text: "Retries are up." });
    const back = await startExecutor();
    await team.sees("Retries are up.").finally(back.stop);
    expect(team.read()).toContain("retries: 33\n");
    expect(await team.database.query("select max(attempts) from intents")).toEqual([{ max: 1 }]);
    expect(await calls()).toEqual([]);
  });

  it("have a check taken up by whichever executor runs, and told by the gateway", async () => {
    const { team, gateway, startExecutor } = await setUpSplit();
    const answering = (health) => flagActions({ verify: () => health, verifyEvery: 20 }).actions;
    await team.start(gateway);
    const first = await startExecutor(answering({ status: "pending", detail: "starting" }));
    const card = await team.ask("olga", call("flags_set", { flag: "beta" }));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "starting").finally(first.stop);
    const next = await startExecutor(answering({ status: "unhealthy", detail: `no ${MODEL_KEY}` }));
    onTestFinished(next.stop);
    await team.becomes(card, "Applied, but not healthy");
    await team.sees("Done.");
    expect(card.text).toContain("no ⟨secret MODEL_KEY⟩");
  });

  it("say in a terminal on an executor that it takes a gateway to answer", async () => {
    const { team, executor } = await setUpSplit();
    const env = { ...executor.env, SAYSO_ONLY: "executor" };
    const { stdout } = await runCli(["chat"], { cwd: team.folder, env });
    expect(stdout).toContain("a gateway answers");
    expect(stdout).not.toContain("OPENAI_API_KEY");
  });

  it("leave no job behind for a card that is cancelled while no executor runs", async () => {
    const { team, gateway, startExecutor } = await setUpSplit();
    await team.start(gateway);
    const executor = await startExecutor();
    const card = await team.ask("olga").finally(executor.stop);
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "It goes ahead once one is back");
    const jobs = () => team.database.query("select from pgboss.job where name = 'run'");
    expect(await jobs()).toHaveLength(1);
    await team.chat.click("olga", card, "Cancel");
    await team.becomes(card, "Cancelled");
    expect(await jobs()).toEqual([]);
  });

  it("give each call to one of several executors, carry large ones, and cancel", async () => {
    const { team, gateway, shell, startExecutor, say, calls } = await setUpSplit();
    const seen = { previews: 0, isCancelled: false };
    const measure = defineAction({
      name: "measure",
      description: "Measure a text.",
      risk: "read",
      input: z.object({ text: z.string() }),
      preview({ text }) {
        seen.previews++;
        return { summary: "Measure", changes: [], output: text.length };
      },
      run() {},
    });
    const hang = defineAction({
      name: "hang",
      description: "Never answer.",
      risk: "read",
      input: z.object({}),
      run(_input, { signal }) {
        seen.hasBegun = true;
        return new Promise(() => {
          signal.addEventListener("abort", () => Object.assign(seen, { isCancelled: true }));
        });
      },
    });

    await team.start(gateway);
    await say("/run files.list");
    await team.whispered("olga", "No executor is running");
    const executors = await Promise.all([1, 2].map(() => startExecutor([measure, hang])));
    try {
      const text = "é".repeat(3_000_000);
      expect(await shell("run", "measure", JSON.stringify({ text }))).toMatchObject({
        output: text.length,
      });
      expect(seen.previews).toBe(1);

      team.model.script(call("hang", {}));
      const { thread } = await say("hang on");
      await eventually(() => seen.hasBegun);
      await team.chat.say({ from: "olga", text: "stop", thread });
      await eventually(() => seen.isCancelled);
      expect(await calls()).toEqual([]);
    } finally {
      await Promise.all(executors.map(({ stop }) => stop()));
    }
  });
});

describe("one sayso.yaml for both sides", () => {
  const DATABASE_URL = "postgres://localhost/unused";
  const config = () =>
    join(
      scratchFolder({
        "sayso.yaml": stringify({
          identity: {
            oidc: { issuer: "https://id.example", clientId: "a", clientSecret: variable("OIDC") },
          },
          projects: { ops: { databases: { shop: { url: variable("SHOP") } } } },
        }),
      }),
      "sayso.yaml",
    );

  it("asks each side for its own variables only", () => {
    const load = (only) => () => loadSettings(config(), { DATABASE_URL }, only);
    expect(load("gateway")).toThrow(/^[^\n]*OIDC is not set[^\n]*$/);
    expect(load("executor")).toThrow(/^[^\n]*SHOP is not set[^\n]*$/);
    expect(load("worker")).toThrow("must be gateway or executor");
  });

  it("is refused on the embedded database", async () => {
    await expect(start({ config: config(), env: {}, only: "gateway" })).rejects.toThrow(
      "Set DATABASE_URL on each side",
    );
  });
});

it("masks by fingerprints as it would with the secret, and has none of a weak secret", () => {
  const secret = fc.stringMatching(/^[\w/+&"-]{20,50}$/);
  const filler = fc.string({ unit: "grapheme" }).map((text) => ` ${text} `);
  const property = fc.property(secret, filler, (value, around) => {
    const secrets = [{ name: "KEY", value }];
    const text = [value, encodeURIComponent(value), value.slice(1), btoa(value)].join(around);
    const masked = maskByFingerprints(fingerprintsOf(secrets, "salt"))(text);
    expect(masked).toBe(createMask(secrets)(text));
  });
  fc.assert(property);
  const weak = { name: "URL", value: "postgres://app:hunter22@db.example.com/shop" };
  expect(fingerprintsOf([weak], "salt")).toEqual([]);
});

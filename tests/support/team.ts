import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import { afterAll, expect, onTestFinished, vi } from "vitest";
import { stringify } from "yaml";
import { loadSettings } from "../../dist/app/settings.js";
import { startWith } from "../../dist/app.js";
import { newSession, reachSayso } from "../../dist/cli/reach.js";
import { QUEUES } from "../../dist/jobs/job.js";
import { eventData } from "../../dist/store/audit.js";
import { runCli } from "./cli.ts";
import { emptyDatabase, quickest } from "./database.ts";
import { startDiscord } from "./discord/stand-in.ts";
import { runSayso, spawnSayso, writeInto } from "./executable.ts";
import { startModel } from "./model.ts";
import { startSlack } from "./slack/stand-in.ts";
import { stubChat } from "./stubs/chat.ts";
import { stubModel } from "./stubs/model.ts";

export const APP_YAML = "name: checkout\ntimeout: 30\nretries: 3\n";

const STAND_INS = {
  slack: (options) => startSlack(options),
  "slack over HTTP": (options) => startSlack({ ...options, transport: "http" }),
  discord: (options) => startDiscord(undefined, options),
};

/** Work has a lease from the commit that brings it until it is done, unless it is pg-boss's. */
const UNFINISHED_WORK = `
  select name from leases where split_part(name, ':', 1) = any($1)
  union all select name from pgboss.job
  where state <= 'active' and start_after <= now() and name <> 'dead'`;

export const call = (name, input) => ({ calls: [{ name, input }] });
export const edit = (old, replacement, path = "app.yaml") =>
  call("files_edit", { path, old, new: replacement });
export const together = (...replies) => ({ calls: replies.flatMap(({ calls }) => calls) });
export const RAISE_TIMEOUT = edit("timeout: 30", "timeout: 60");

/** Waits until `look` returns something, and returns it. The longer it waits, the less it looks. */
export function eventually(look) {
  const timeout = Number(process.env.PATIENCE_MS ?? 45_000);
  let [ticks, dueAt] = [0, 0];
  function lookIfDue() {
    if (ticks++ < dueAt) return undefined;
    const found = look();
    // A promise stands for a query or a request, which costs far more than a look at a list.
    if (found instanceof Promise) dueAt = ticks + Math.min(ticks / 5 - 1, 6);
    return found;
  }
  return vi.waitUntil(lookIfDue, { timeout, interval: 15 });
}

/**
 * A team with a chat platform, a model and a Sayso. In its project "ops", Ada and Ali are admins,
 * Olga and Omar are operators, Vic is a viewer, and Sam has no role. `project` and `config` give
 * further settings. Every test that uses it ends by checking that no stand-in saw a broken rule.
 *
 * The chat and the model are functions, unless a `platform` is named. Then both are stand-ins on
 * loopback, which Sayso reaches through the real SDKs, as another process must.
 */
export async function setUpTeam(options = {}) {
  const { team, close } = await createTeam(options);
  onTestFinished(close);
  await begin(team, options);
  return team;
}

/**
 * One running Sayso for the tests of a file or a `describe`, which each call what this returns in
 * place of `setUpTeam`. A test starts with the workspace's first files, an unscripted model, and no
 * posts, whispers, pings, requests, logs or audit events in view. It ends once its work is done.
 *
 * Nothing of Sayso's is reset: earlier cards stay open, and DMs, grants and roles stay as they were
 * left. So a test that lists or changes those, or breaks a stand-in for good, needs its own team.
 */
export function shareTeam(options = {}) {
  let shared;
  async function close() {
    const closing = shared?.close();
    shared = undefined;
    await closing;
  }
  afterAll(close);

  return async function sharedTeam() {
    onTestFinished(async ({ task }) => {
      let isFit = false;
      try {
        if (task.result.state === "fail") return;
        await shared.team.settle();
        shared.expectNoViolations();
        isFit = true;
      } finally {
        if (!isFit) await close();
      }
    });
    if (shared) await shared.clearView();
    else {
      shared = await createTeam(options);
      await begin(shared.team, options);
      for (const name of ["start", "spawn", "stop", "writeConfig", "moveClock"]) {
        shared.team[name] = () => {
          throw new Error(`A test that needs ${name} cannot share its team.`);
        };
      }
    }
    return shared.team;
  };
}

async function begin(team, options) {
  team.writeConfig(options.project?.(team), options.config?.(team));
  if (options.start !== false) await team.start();
}

async function createTeam(options) {
  const { platform, database: kind = quickest, files = {}, actions = [] } = options;
  if (!platform && (options.interfere || options.judge))
    throw new Error("Stubs have no requests to judge or interfere with. Name a platform.");
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "sayso-")));
  function writeFiles() {
    for (const [name, content] of Object.entries({ "app.yaml": APP_YAML, ...files }))
      writeInto(folder, `workspace/${name}`, content);
  }
  writeFiles();
  const [chat, model, database] = await Promise.all([
    platform ? STAND_INS[platform]({ interfere: options.interfere }) : stubChat(),
    platform ? startModel({ judge: options.judge }) : stubModel(),
    emptyDatabase(kind, folder),
  ]);
  const env = { PORT: "0", ...chat.env, ...model.env, ...database.env, ...options.env };
  const configFile = join(folder, "sayso.yaml");
  const logs = [];
  const running = new Set();
  let clockSkew = 0;
  /** By project, the last audit event that is out of view. */
  let auditedBefore = {};

  async function stop() {
    await Promise.all([...running].map((sayso) => sayso.stop()));
    running.clear();
  }

  function expectNoViolations() {
    expect([...chat.violations.splice(0), ...model.violations.splice(0)]).toEqual([]);
  }

  async function close() {
    try {
      await stop();
      await Promise.all([chat.close(), model.close(), database.drop()]);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
    expectNoViolations();
  }

  async function clearView() {
    const { posts, whispers, pings, drafts, workingIn } = chat.workspace ?? chat.world;
    for (const seen of [posts, whispers, pings, drafts, workingIn, logs]) seen.length = 0;
    model.forget();
    rmSync(join(folder, "workspace"), { recursive: true });
    writeFiles();
    const heads = "select project, max(seq)::int as seq from audit_events group by project";
    const rows = await database.query(heads);
    auditedBefore = Object.fromEntries(rows.map(({ project, seq }) => [project, seq]));
  }

  const roles = { ada: "admin", ali: "admin", olga: "operator", omar: "operator", vic: "viewer" };
  const members = (changes = {}) =>
    Object.fromEntries(
      Object.entries({ ...roles, ...changes })
        .filter(([, role]) => role)
        .map(([person, role]) => [chat.account(person), role]),
    );

  const team = {
    chat,
    model,
    database,
    folder,
    env,
    logs,
    members,
    url: "",

    writeConfig(project = {}, config = {}) {
      const ops = {
        channels: [chat.channel("ops")],
        workspace: "workspace",
        members: members(),
        ...project,
      };
      const projects = { ops, ...config.projects };
      if (!platform && [config, ...Object.values(projects)].some((one) => one?.model))
        throw new Error("The model's stub has no settings. Name a platform.");
      writeInto(folder, "sayso.yaml", stringify({ ...config, projects }));
    },

    /** Saves new settings, and waits until the running Sayso has them. */
    async reconfigure(project, config) {
      const reloads = () => logs.filter(({ msg }) => msg === "reloaded the configuration").length;
      const before = reloads();
      team.writeConfig(project, config);
      await eventually(() => reloads() > before);
    },

    /** Starts a Sayso in this process. */
    async start(overrides = {}) {
      const logTo = new Writable({
        write(line, _encoding, done) {
          logs.push(JSON.parse(line));
          done();
        },
      });
      const { now } = team;
      const sayso = await startWith(
        { config: configFile, env, actions, logTo, now, ...overrides },
        platform ? {} : { bots: [chat.newBot()], models: model.models },
      );
      running.add(sayso);
      team.url = sayso.url;
      await chat.connect(sayso.url);
      return sayso;
    },

    /** Starts the built executable. */
    async spawn({ args = ["start"], ...overrides } = {}) {
      if (!platform) throw new Error("Another process cannot reach stubs. Name a platform.");
      const child = spawnSayso(args, {
        cwd: folder,
        ...overrides,
        env: { ...env, ...overrides.env },
      });
      [, team.url] = await child.printed(/"url":"([^"]+)".*Sayso is ready/);
      await chat.connect(team.url);
      return child;
    },

    /** Lets all work finish, so that what has not happened by then never will. */
    stop,

    /**
     * The same, but Sayso goes on running. Only what it has stored counts, and Discord has no
     * acknowledgement: there, wait first for a sign that the last message has been taken.
     */
    async settle() {
      await eventually(async () => (await database.query(UNFINISHED_WORK, [QUEUES])).length === 0);
    },

    now: () => new Date(Date.now() + clockSkew),

    isRunning: () => running.size > 0,

    moveClock(milliseconds) {
      clockSkew += milliseconds;
    },

    /** On Postgres, saves waiting for a dead process's leases and jobs to time out. */
    async hurryRecovery() {
      await database.query("update leases set expires_at = now()");
      await database.query(
        "update pgboss.job set start_after = now(), state = 'created' where state <= 'active'",
      );
    },

    /** Runs `sayso ARGS` in this process. */
    cli: (args, input) => runCli(args, { cwd: folder, env, input }),
    /** The same, by the built executable. */
    executable: (args, input) => runSayso(args, { cwd: folder, env, input }),

    /** What `sayso WORDS --json` prints, without starting a process. */
    async shell(words, project = "ops") {
      const { shell, close } = await reachSayso(loadSettings(configFile, env), { stays: false });
      const data = [];
      try {
        for await (const event of shell(newSession(project), { kind: "command", words })) {
          if (event.data !== undefined) data.push(event.data);
        }
      } finally {
        await close();
      }
      return data;
    },

    /** The events, as `sayso audit --json` gives them. */
    async audit(project = "ops") {
      if (!database.isOpen()) return team.shell(["audit"], project);
      const log = `select *, seq::int from audit_events where project = $1 and seq > $2
        order by audit_events.seq`;
      return (await database.query(log, [project, auditedBefore[project] ?? 0])).map(eventData);
    },
    /** Less the event that every start begins with. */
    auditTypes: async () =>
      (await team.audit()).map(({ type }) => type).filter((type) => type !== "policy.loaded"),

    read(name = "app.yaml") {
      const file = join(folder, "workspace", name);
      return existsSync(file) ? readFileSync(file, "utf8") : null;
    },
    write: (name, content) => writeInto(folder, `workspace/${name}`, content),

    /** Waits for a post that holds the text. */
    sees: (text, where = () => true) =>
      eventually(() => chat.posts.find((post) => where(post) && post.text.includes(text))),
    /** Waits until this very post holds the text. */
    becomes: (post, text) => eventually(() => post.text.includes(text)),
    whispered: (person, text) =>
      eventually(() => chat.whispersTo(person).find((whisper) => whisper.includes(text))),

    /** Does something, and waits for the new card that it leads to. */
    async cardAfter(act, where = () => true) {
      const seen = new Set(chat.posts);
      await act();
      const isNewCard = (post) => !seen.has(post) && post.buttons.includes("Approve");
      return eventually(() => chat.posts.find((post) => isNewCard(post) && where(post)));
    },

    /** Somebody asks, the model answers with these calls, and a card appears. */
    ask(from, reply = RAISE_TIMEOUT, message = {}) {
      model.script(reply);
      return team.cardAfter(() => chat.say({ from, text: "please change it", ...message }));
    },
  };

  return { team, close, clearView, expectNoViolations };
}

import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import { sql } from "kysely";
import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { startJobs } from "../../src/jobs/jobs.ts";
import { emptyDatabase, emptyStore, hasPostgres, onEachDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";

async function open(kind) {
  const { store, url } = await emptyStore(kind);
  const jobs = await startJobs(store, console, { willPoll: false });
  onTestFinished(() => jobs.stop());
  const query = async (text) => (await sql.raw(text).execute(store.db)).rows;
  const logged = () =>
    query(
      "select payload::json->>'summary' as summary, xmin::text as xid from audit_events where type = 'test' order by project, seq",
    );
  return { commit: jobs.commit, query, logged, url };
}

const event = (summary, project = "ops") => ({
  kind: "audit",
  project,
  type: "test",
  actor: "me",
  payload: { summary },
});
const later = (key) => ({
  kind: "job",
  queue: "expire",
  key,
  at: new Date(Date.now() + 3_600_000),
});

/** What makes a commit fail, and the error that its caller alone then gets. */
const FAULTS = {
  none: [[], undefined],
  guard: [[{ kind: "if lease held", fence: -1 }], { guard: "if lease held" }],
  roles: [
    [{ kind: "if roles unchanged", project: "ops", accounts: [], token: null, digest: "old" }],
    { guard: "if roles unchanged" },
  ],
  value: [[{ kind: "mark handled", id: "no number" }], { code: "22P02" }],
  constraint: [
    [{ kind: "add preview page", intent: "none", number: 1, page: {} }],
    { code: "23503" },
  ],
};

onEachDatabase("commits that arrive together", (kind) => {
  it("share one transaction, in the order in which they came", async () => {
    const { commit, logged } = await open(kind);
    const summaries = Array.from({ length: 20 }, (_, index) => `${index}`);
    await Promise.all(summaries.map((summary) => commit([event(summary)])));
    const events = await logged();
    expect(events.map(({ summary }) => summary)).toEqual(summaries);
    expect(new Set(events.map(({ xid }) => xid)).size).toBe(1);
  });

  it("are each written whole or not at all, whatever becomes of the others", async () => {
    const { commit, logged, query } = await open(kind);
    const faults = fc.constantFrom("none", "none", ...Object.keys(FAULTS));
    const groups = fc.sample(fc.array(fc.tuple(faults, fc.boolean()), { minLength: 2 }), 12);
    const written = [];
    const queued = [];
    for (const [group, commits] of groups.entries()) {
      const all = commits.map(async ([fault, hasJob], index) => {
        const name = `${group}.${index}`;
        const [writes, error] = FAULTS[fault];
        const done = commit([event(name), ...(hasJob ? [later(name)] : []), ...writes]);
        if (error) return expect(done).rejects.toMatchObject(error);
        await done;
        written.push(name);
        if (hasJob) queued.push(name);
      });
      await Promise.all(all);
    }
    expect((await logged()).map(({ summary }) => summary).sort()).toEqual(written.sort());
    const jobs = await query("select data->>'key' as key from pgboss.job where name = 'expire'");
    expect(jobs.map(({ key }) => key).sort()).toEqual(queued.sort());
  });

  it("each get their own answer, also behind one that only adds a job", async () => {
    const { commit, query } = await open(kind);
    const [stale] = FAULTS.guard;
    const results = await Promise.allSettled([
      commit([event("first")]),
      commit([later("alone")]),
      commit([...stale, later("overtaken")]),
    ]);
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "fulfilled", "rejected"]);
    const jobs = await query("select data->>'key' as key from pgboss.job where name = 'expire'");
    expect(jobs).toEqual([{ key: "alone" }]);
  });

  it("keep text as text, and a document exactly", async () => {
    const { commit, query } = await open(kind);
    const text = "a\t\n\n\fb'); -- $$ \\ \0 \ud800 é";
    const place = { platform: "local", channel: "c" };
    const entry = { z: text, a: 1 };
    await commit([
      { kind: "open conversation", id: "talk", project: text, place, joined: true },
      { kind: "add to transcript", conversation: "talk", entries: [entry] },
    ]);
    expect(await query("select project, entry::text from conversations, transcript")).toEqual([
      { project: "a\t\n\n\fb'); -- $$ \\ ⟨U+0000⟩ ⟨U+D800⟩ é", entry: JSON.stringify(entry) },
    ]);
  });
});

it.skipIf(!hasPostgres)("a commit that waits for a lock holds up none of its group", async () => {
  const { commit, logged, url } = await open("postgres");
  const other = new pg.Client(url);
  await other.connect();
  onTestFinished(() => other.end());
  await other.query("select pg_advisory_lock(hashtextextended('audit:busy', 0))");
  const waiting = commit([event("waits", "busy")]);
  await commit([event("goes")]);
  expect(await logged()).toMatchObject([{ summary: "goes" }]);
  await other.query("select pg_advisory_unlock_all()");
  await waiting;
  expect(await logged()).toMatchObject([{ summary: "waits" }, { summary: "goes" }]);
});

it("the embedded database takes a commit of 10 MB in a heap of 128 MB", async () => {
  const folder = scratchFolder();
  const { env } = await emptyDatabase("embedded", folder);
  const built = (path) => JSON.stringify(new URL(`../../dist/${path}`, import.meta.url));
  const script = `
    const { openDatabase } = await import(${built("app/database.js")});
    const { write } = await import(${built("store/commit.js")});
    const store = await openDatabase(JSON.parse(process.argv[1]), { log: console });
    await write(store.db, [{ ...JSON.parse(process.argv[2]), payload: { summary: "x".repeat(1e7) } }]);
    const [{ payload }] = await store.db.selectFrom("audit_events").select("payload")
      .where("type", "=", "test").execute();
    console.log(JSON.parse(payload).summary.length);
    await store.close();`;
  const given = [{ env, dataFolder: join(folder, ".sayso") }, event("")];
  const { stdout } = await promisify(execFile)(process.execPath, [
    ...["--import", new URL("../support/quick-wasm.mjs", import.meta.url).href],
    ...["--max-old-space-size=128", "--input-type=module", "--eval", script],
    ...given.map((one) => JSON.stringify(one)),
  ]);
  expect(Number(stdout)).toBe(1e7);
});

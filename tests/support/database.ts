import {
  appendFileSync,
  closeSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { PGlite } from "@electric-sql/pglite";
import { tryLock } from "fs-native-extensions";
import pg from "pg";
import { afterAll, describe, inject, onTestFinished, vi } from "vitest";
import { openDatabase } from "../../dist/app/database.js";
import { start } from "../../dist/index.js";
import { newId } from "../../src/domain/ids.ts";
import { EMPTY_TABLES } from "./empty-tables.ts";
import { queryPostgres } from "./postgres.mjs";

const postgresUrl = inject("postgresUrl");

export const hasPostgres = postgresUrl !== undefined;

/**
 * For tests that are not about the database. "pooled" is Postgres behind a PgBouncer that keeps its
 * sessions from test to test, since opening them and filling their caches is most of Postgres's work.
 */
export const quickest = inject("pooledUrl") ? "pooled" : hasPostgres ? "postgres" : "embedded";

/** Each start of a process or of PGlite takes seconds, so the usual run leaves out some pairings. */
export const isExhaustive = process.env.EXHAUSTIVE === "1";

/** With `racing`, the suite is about transactions that overlap, which PGlite's never do. */
export function onEachDatabase(title, suite, { racing = false } = {}) {
  describe.skipIf(racing && hasPostgres && !isExhaustive)(`${title}, on PGlite`, () => {
    afterAll(closeEmbeddedStore);
    suite("embedded");
  });
  describe.skipIf(!hasPostgres)(`${title}, on Postgres`, () => suite("postgres"));
}

/** A database with no data, for a project folder. On Postgres, `template0` has no tables either. */
export async function emptyDatabase(kind, folder, template = "migrated") {
  if (kind === "embedded") {
    const data = join(folder, ".sayso", "db");
    cpSync(await embeddedTemplate(), data, { recursive: true });
    return {
      env: {},
      query: (text, values) => queryPglite(data, text, values),
      isOpen: () => openHere.get(data)?.ready ?? false,
      drop() {},
    };
  }
  const spare = SPARE[kind];
  const server = kind === "pooled" ? inject("pooledUrl") : postgresUrl;
  const { name, pool } =
    (template === "migrated" && spare.pop()) || (await createDatabase(template));
  const query = async (text, values) => (await pool.query(text, values)).rows;
  let isPlain = template === "migrated";
  return {
    env: { DATABASE_URL: `${server}/${name}`, SAYSO_SECRET: "0123456789abcdef".repeat(4) },
    query(text, values) {
      isPlain &&= !/\b(create|alter|drop|grant|revoke|sayso_migrations)\b/i.test(text);
      return query(text, values);
    },
    isOpen: () => true,
    async drop() {
      if (isPlain && (await query("select tests.empty_tables() as emptied"))[0].emptied) {
        await query("reset all");
        spare.push({ name, pool });
        return;
      }
      await pool.end();
      await queryPostgres(`${postgresUrl}/postgres`, `drop database ${name} (force)`);
    },
  };
}

const QUIET = { debug() {}, info() {}, warn() {}, error: console.error };

/** Sayso's store alone, with no data, for one test. */
export async function emptyStore(kind) {
  if (kind === "embedded") {
    embeddedStore ??= await openEmbeddedStore();
    const { rows } = await embeddedStore.backend.pglite.query(
      "select tests.empty_tables() as emptied",
    );
    if (!rows[0].emptied) throw new Error("The embedded database was not emptied.");
    return { store: embeddedStore };
  }
  const { env, drop } = await emptyDatabase(kind);
  const store = await openDatabase({ env }, { log: QUIET });
  onTestFinished(() => store.close().then(drop));
  return { store, url: env.DATABASE_URL };
}

/** Opening it costs more than most tests do, so it stays open through a suite. */
let embeddedStore;

async function openEmbeddedStore() {
  const folder = mkdtempSync(join(inject("templates"), "store-"));
  const { env } = await emptyDatabase("embedded", folder);
  const store = await openDatabase({ env, dataFolder: join(folder, ".sayso") }, { log: QUIET });
  await store.backend.pglite.exec(EMPTY_TABLES);
  return store;
}

async function closeEmbeddedStore() {
  await embeddedStore?.close();
  embeddedStore = undefined;
}

/** Emptying a database takes a fifth of the time of dropping it and making another. */
const SPARE = { postgres: [], pooled: [] };

/** It takes seconds to make, so the first test that needs it does that, for every worker. */
async function embeddedTemplate() {
  const [draft, template] = ["draft", "embedded"].map((name) => join(inject("templates"), name));
  if (mkdirSync(draft, { recursive: true })) {
    const config = join(draft, "sayso.yaml");
    writeFileSync(config, "projects: { template: {} }");
    await (await start({ config, env: { PORT: "0", LOG_LEVEL: "silent" } })).stop();
    const data = join(draft, ".sayso", "db");
    // Each copy gets a secret of its own, and so must make its own key.
    await queryPglite(data, "delete from audit_checkpoints; update audit_key set sealed = null");
    // Clearing the default of 128 MB is half the work of opening it.
    appendFileSync(join(data, "postgresql.conf"), "shared_buffers = 8MB\n");
    // `template1` and `template0`, which nothing reads, are most of the files to copy.
    for (const id of ["1", "4"]) rmSync(join(data, "base", id), { recursive: true });
    renameSync(data, template);
  }
  await vi.waitUntil(() => existsSync(template), 100_000);
  return template;
}

/** The tests keep one connection to it, since a new one costs far more than their queries do. */
async function createDatabase(template) {
  const name = `test_${newId()}`;
  await queryPostgres(`${postgresUrl}/postgres`, `create database ${name} template ${template}`);
  const connectionString = `${postgresUrl}/${name}`;
  const pool = new pg.Pool({ connectionString, max: 1, allowExitOnIdle: true });
  // A test may end every connection.
  pool.on("error", () => {});
  return { name, pool };
}

/** By folder, the embedded databases that Sayso has open in this process. */
const openHere = new Map();
const createPglite = PGlite.create.bind(PGlite);
PGlite.create = async (...given) => {
  const pglite = await createPglite(...given);
  const folder = given[0]?.fs?.rootDir;
  for (const [one, { closed }] of openHere) if (closed) openHere.delete(one);
  if (folder) openHere.set(folder, pglite);
  return pglite;
};

/** A second PGlite on one folder sees old rows and loses new ones, so this never opens one. */
async function queryPglite(folder, text, values) {
  const ask = async (pglite) =>
    values ? (await pglite.query(text, values)).rows : (await pglite.exec(text)).at(-1).rows;
  if (openHere.get(folder)?.ready) return ask(openHere.get(folder));

  const lock = openSync(join(folder, "..", "lock"), "a+");
  try {
    if (!tryLock(lock))
      throw new Error("The embedded database is in use, so it cannot be queried.");
    const pglite = await createPglite(folder);
    return await ask(pglite).finally(() => pglite.close());
  } finally {
    closeSync(lock);
  }
}

/** The tables that hold the text anywhere. */
export async function tablesHolding({ database }, text) {
  const rows = await database.query(
    `select tablename from pg_tables where schemaname = 'public'
     and query_to_xml(format('table %I', tablename), true, false, '')::text like $1 order by 1`,
    [`%${text}%`],
  );
  return rows.map(({ tablename }) => tablename);
}

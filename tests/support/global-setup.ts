import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildIfStale } from "./build.ts";
import { EMPTY_TABLES, RESET_SESSION } from "./empty-tables.ts";
import { isPgBouncerInstalled, launchPgBouncer } from "./pgbouncer-process.ts";
import { findPostgresPrograms, queryPostgres, quickFolder, startPostgres } from "./postgres.mjs";

/** Has malloc, in Postgres and the workers, use huge pages and keep what was freed. */
const FEWER_PAGE_FAULTS = [
  "glibc.malloc.hugetlb=1",
  `glibc.malloc.mmap_threshold=${32 * 1024 ** 2}`,
  `glibc.malloc.trim_threshold=${128 * 1024 ** 2}`,
].join(":");

export default async function setUp(project) {
  buildIfStale(project.config.root);
  if (canRunProgramsIn(quickFolder())) process.env.TMPDIR ??= quickFolder();
  process.env.GLIBC_TUNABLES ??= FEWER_PAGE_FAULTS;
  const programs = findPostgresPrograms();
  if (!programs) {
    const notice = "initdb is not installed, so the tests on a real Postgres";
    if (process.env.REQUIRE_PROGRAMS) throw new Error(`${notice} cannot run.`);
    console.warn(`${notice} are skipped.`);
  }
  const folder = mkdtempSync(join(tmpdir(), "sayso-templates-"));
  const postgres = programs && (await startPostgres(programs));
  if (postgres) await compressQuickly(postgres.url);
  if (postgres) await makeTemplate(postgres.url, folder);
  const settings = {
    server_reset_query: RESET_SESSION,
    server_check_query: "",
    default_pool_size: 100,
    max_client_conn: 500,
    log_connections: 0,
    log_disconnections: 0,
  };
  const pooler =
    postgres && isPgBouncerInstalled()
      ? await launchPgBouncer(postgres.url, "session", { settings })
      : undefined;

  project.provide("postgresUrl", postgres?.url);
  project.provide("pooledUrl", pooler?.url);
  project.provide("templates", folder);
  return async () => {
    rmSync(folder, { recursive: true, force: true });
    await pooler?.stop();
    await postgres?.stop();
  };
}

/** Some tests write a program and run it, and memory is often mounted with `noexec`. */
function canRunProgramsIn(parent) {
  const folder = mkdtempSync(join(parent, "sayso-"));
  writeFileSync(join(folder, "program"), "#!/bin/sh\n", { mode: 0o755 });
  const { status } = spawnSync(join(folder, "program"));
  rmSync(folder, { recursive: true });
  return status === 0;
}

/** Postgres's own method is several times slower on big values. Not every build has this one. */
async function compressQuickly(server) {
  const admin = (text) => queryPostgres(`${server}/postgres`, text);
  const offered =
    "select from pg_settings where name = 'default_toast_compression' and 'lz4' = any (enumvals)";
  if ((await admin(offered)).length === 0) return;
  await admin("alter system set default_toast_compression = lz4");
  await admin("select pg_reload_conf()");
}

/** Copying a database that Sayso has set up is much quicker than setting one up for each test. */
async function makeTemplate(server, folder) {
  const { start } = await import("../../dist/index.js");
  const config = join(folder, "sayso.yaml");
  writeFileSync(config, "projects: { template: {} }");
  await queryPostgres(`${server}/postgres`, "create database migrated");
  const env = { PORT: "0", LOG_LEVEL: "silent", DATABASE_URL: `${server}/migrated` };
  await (await start({ config, env })).stop();
  await queryPostgres(env.DATABASE_URL, EMPTY_TABLES);
}

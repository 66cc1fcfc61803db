// `npm run fixture` saves what this version leaves behind, for every later version to open.
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir, hostname, tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { VERSION } from "../../dist/config/version.js";
import { findPostgresPrograms, queryPostgres, startPostgres } from "../support/postgres.mjs";
import { playHistory } from "./history.ts";

const SECRET = "a-secret-for-fixtures-and-nothing-else";

const programs = findPostgresPrograms();
if (!programs) throw new Error("A fixture needs Postgres's initdb and pg_dump. Install them.");

function dumpOf(url: string): string {
  const options = ["--no-owner", "--no-privileges", "--inserts", url];
  // The initdb on the path may be a link, with no pg_dump beside it.
  const pgDump = join(dirname(realpathSync(join(programs, "initdb"))), "pg_dump");
  const dump = execFileSync(pgDump, options, { encoding: "utf8" });
  // Without what only psql, or only a newer Postgres, would understand.
  return dump.replace(/^(\\(un)?restrict |SET transaction_timeout |-- Dumped ).*\n/gm, "");
}

const postgres = await startPostgres(programs);
const folder = realpathSync(mkdtempSync(join(tmpdir(), "sayso-fixture-")));
try {
  const url = `${postgres.url}/sayso`;
  await queryPostgres(`${postgres.url}/postgres`, "create database sayso");
  cpSync("tests/compatibility/project", folder, { recursive: true });
  const history = await playHistory(folder, { DATABASE_URL: url, SAYSO_SECRET: SECRET });
  const facts = { madeAt: new Date(), secret: SECRET, ...history };
  // An open card names the files that it would lock by their real paths, and a replica its host.
  const dump = dumpOf(url).replaceAll(folder, "/srv/sayso").replaceAll(`'${hostname()}'`, "'host'");
  const files = { "dump.sql": dump, "facts.json": `${JSON.stringify(facts, null, 2)}\n` };

  const local = [basename(folder), process.cwd(), `${homedir()}/`, `${hostname()}:`];
  for (const [name, text] of Object.entries(files)) {
    const leaked = local.find((each) => text.includes(each));
    if (!leaked) continue;
    const lines = text.split("\n").filter((line) => line.includes(leaked));
    throw new Error(`${name} would hold ${leaked}, which is this machine's:\n${lines.join("\n")}`);
  }

  const fixture = join("tests/compatibility/fixtures", VERSION);
  rmSync(fixture, { recursive: true, force: true });
  for (const name of ["sayso.yaml", "actions", "workspace"]) {
    cpSync(join(folder, name), join(fixture, "project", name), { recursive: true });
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(fixture, name), text);
  console.log(`Wrote ${fixture}`);
} finally {
  await postgres.stop();
  rmSync(folder, { recursive: true, force: true });
}

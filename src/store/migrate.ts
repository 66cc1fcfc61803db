import { readdir, readFile } from "node:fs/promises";
import { sql } from "kysely";
import { type Migration, Migrator } from "kysely/migration";
import { SaysoError } from "../domain/errors.ts";
import type { Db } from "./schema.ts";

const FOLDER = new URL("../../migrations/", import.meta.url);
const TABLE = "sayso_migrations";

/** Applies what is missing, in one transaction, under a lock that other processes wait for. */
export async function migrate(db: Db): Promise<void> {
  const migrations = await readMigrations();
  const known = Object.keys(migrations);
  const applied = await appliedMigrations(db);
  refuseNewer(applied, known);
  if (known.every((name) => applied.includes(name))) return;

  const migrator = new Migrator({
    db,
    provider: { getMigrations: async () => migrations },
    migrationTableName: TABLE,
    migrationLockTableName: `${TABLE}_lock`,
  });
  const { error } = await migrator.migrateToLatest();
  if (error) throw error;
}

async function readMigrations(): Promise<Record<string, Migration>> {
  const migrations: Record<string, Migration> = {};
  for (const file of await readdir(FOLDER)) {
    if (!file.endsWith(".sql")) continue;
    migrations[file.slice(0, -".sql".length)] = {
      async up(db) {
        const script = await readFile(new URL(file, FOLDER), "utf8");
        // PGlite takes one statement a query, and EXECUTE takes many.
        await sql.raw(`do $do$ begin execute $script$${script}$script$; end $do$`).execute(db);
      },
    };
  }
  return migrations;
}

async function appliedMigrations(db: Db): Promise<string[]> {
  const table = await sql<{ found: boolean }>`
    select to_regclass(${TABLE}) is not null as found
  `.execute(db);
  if (!table.rows[0]?.found) return [];
  const applied = await sql<{ name: string }>`select name from ${sql.table(TABLE)}`.execute(db);
  return applied.rows.map(({ name }) => name);
}

function refuseNewer(applied: string[], known: string[]): void {
  const newer = applied.find((name) => !known.includes(name));
  if (!newer) return;
  throw new SaysoError(
    "database_too_new",
    `This database was set up by a newer version of Sayso (migration ${newer}). ` +
      "Nothing was changed. Upgrade Sayso, or restore a backup made by this version.",
  );
}

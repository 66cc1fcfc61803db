import { join } from "node:path";
import { sql } from "kysely";
import { describe, expect, it, onTestFinished } from "vitest";
import { start } from "../../src/index.ts";
import { connectPostgres } from "../../src/store/postgres.ts";
import { openStore } from "../../src/store/store.ts";
import { runCli } from "../support/cli.ts";
import { emptyDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.ts";
import { queryPostgres } from "../support/postgres.mjs";

const log = { warn() {} };

async function behindPgBouncer(mode, options) {
  const database = await emptyDatabase("postgres", undefined, "template0");
  onTestFinished(() => database.drop());
  const pooler = await startPgBouncer(mode, options);
  onTestFinished(() => pooler.stop());
  const env = { ...database.env, DATABASE_URL: pooler.through(database.env.DATABASE_URL) };
  return { env, query: database.query };
}

describe.skipIf(!hasPgBouncer)("Sayso's database behind PgBouncer", () => {
  it("ends a frozen transaction in session mode, which frees its locks", async () => {
    const { env, query } = await behindPgBouncer("session");
    const store = await openStore(await connectPostgres(env.DATABASE_URL, log));
    onTestFinished(() => store.close());

    const frozen = store.transaction(async (db) => {
      await sql`select pg_advisory_xact_lock(1)`.execute(db);
      await query("select pg_advisory_xact_lock(1)");
      await sql`select 1`.execute(db);
    });

    // Postgres, PgBouncer or the driver may be the first to say so.
    await expect(frozen).rejects.toThrow(
      /idle-in-transaction|terminated|not queryable|server conn crashed/,
    );
    expect((await sql`select 1 as one`.execute(store.db)).rows).toEqual([{ one: 1 }]);
  });

  it("starts, answers and passes the doctor in session mode", async () => {
    const { env } = await behindPgBouncer("session");
    const cwd = scratchFolder({ "sayso.yaml": "projects: { ops: {} }" });
    const lines = [];
    const logTo = { write: (line) => lines.push(line) };
    const sayso = await start({
      config: join(cwd, "sayso.yaml"),
      env: { ...env, PORT: "0" },
      logTo,
    });
    onTestFinished(sayso.stop);
    const doctor = await runCli(["doctor"], { cwd, env });
    expect(doctor.stdout).toContain("Postgres is connected and up to date.");
    expect(lines.join("")).not.toMatch(/"level":(40|50|"warn"|"error").*(database|queue)/);
  });

  it.each([
    ["transaction", {}],
    ["transaction", { default_pool_size: 1 }],
    ["transaction", { server_round_robin: 1, min_pool_size: 2 }],
    ["statement", {}],
  ])("is refused by name in %s mode with %j, and is left as it was", async (mode, settings) => {
    const { env, query } = await behindPgBouncer(mode, { settings });
    const url = `${env.DATABASE_URL}?options=-c%20work_mem%3D7MB`;
    // The later tries meet a pooler that has connections already.
    for (let tries = 0; tries < 3; tries++)
      await expect(connectPostgres(url, log)).rejects.toThrow(`PgBouncer, in ${mode} mode`);
    expect(await query("select from pg_stat_user_tables")).toEqual([]);
    expect(await queryPostgres(env.DATABASE_URL, "show work_mem")).toEqual([{ work_mem: "4MB" }]);
  });

  it("is refused in transaction mode by each command, with no stack trace", async () => {
    const { env } = await behindPgBouncer("transaction");
    const cwd = scratchFolder({ "sayso.yaml": "projects: { ops: {} }" });
    for (const command of ["start", "doctor", "audit verify"]) {
      const { code, stdout, stderr } = await runCli(command.split(" "), { cwd, env });
      expect(code, command).toBe(1);
      expect(stdout + stderr, command).toContain("Set pool_mode = session");
      expect(stdout + stderr, command).not.toMatch(/^\s+at |Check that it is running/m);
    }
  });
});

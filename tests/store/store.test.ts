import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { start } from "../../src/index.ts";
import { runCli } from "../support/cli.ts";
import { emptyDatabase, emptyStore, hasPostgres, onEachDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { freePort } from "../support/postgres.mjs";
import { eventually, setUpTeam } from "../support/team.ts";

const CONFIG = { "sayso.yaml": "projects: { ops: {} }" };

onEachDatabase("the store", (kind) => {
  it("refuses a database from a newer version", async () => {
    const folder = scratchFolder(CONFIG);
    const database = await emptyDatabase(kind, folder);
    await database.query("insert into sayso_migrations values ('9999_future', '2099-01-01')");
    const starting = start({ config: join(folder, "sayso.yaml"), env: database.env });
    await expect(starting).rejects.toThrow(/newer version of Sayso \(migration 9999_future\)/);
  });

  it("throws, where it would deadlock, at the outer handle inside a transaction", async () => {
    const { store } = await emptyStore(kind);
    await expect(store.transaction(async () => store.db)).rejects.toThrow("use its own handle");
    const nested = store.transaction(() => store.transaction(async () => {}));
    await expect(nested).rejects.toThrow("use its own handle");
  });
});

describe("the embedded database", () => {
  it("is held by one Sayso, which serves the shell of others", async () => {
    const team = await setUpTeam({ database: "embedded" });
    const second = await team.cli(["start"]);
    expect(second).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("Another Sayso process"),
    });

    const card = await team.ask("olga");
    const [{ id }] = JSON.parse((await team.cli(["pending", "--json"])).stdout);
    expect(await team.cli(["show", id], "y\n")).toMatchObject({ code: 0 });
    await team.becomes(card, "Done");
    expect(card.text).toMatch(/Approved by .* \(shell\)/);
  });
});

describe.skipIf(!hasPostgres)("Postgres", () => {
  it("is migrated once when three replicas start together", async () => {
    const cwd = scratchFolder(CONFIG);
    const { env, query } = await emptyDatabase("postgres", cwd, "template0");
    const config = join(cwd, "sayso.yaml");
    await Promise.all(
      [1, 2, 3].map(async () => {
        const replica = await start({ config, env: { ...env, PORT: "0", LOG_LEVEL: "silent" } });
        onTestFinished(() => replica.stop());
      }),
    );
    const applied = await query("select name from sayso_migrations order by name");
    const files = readdirSync(new URL("../../migrations", import.meta.url));
    expect(applied.map(({ name }) => `${name}.sql`)).toEqual(files);
  });

  it("may drop every connection without ending Sayso", async () => {
    const team = await setUpTeam({ database: "postgres" });
    const card = await team.ask("olga");
    await team.database.query(`
      select pg_terminate_backend(pid, 5000) from pg_stat_activity
      where datname = current_database() and pid <> pg_backend_pid()`);
    await eventually(async () => (await fetch(`${team.url}/readyz`)).ok);
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toContain("timeout: 60");
  });
});

it("names DATABASE_URL, and not its password, when Postgres is down", async () => {
  const env = { DATABASE_URL: `postgres://sayso:hunter2@127.0.0.1:${await freePort()}/sayso` };
  const { code, stderr } = await runCli(["start"], { cwd: scratchFolder(CONFIG), env });
  expect(code).toBe(1);
  expect(stderr).toMatch(/^Cannot use the database in DATABASE_URL: .*ECONNREFUSED/);
  expect(stderr).not.toContain("hunter2");
});

import { existsSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { hasPostgres } from "../support/database.ts";
import { APP_YAML, edit, eventually, setUpTeam } from "../support/team.ts";

async function readiness({ url }) {
  const response = await fetch(`${url}/readyz`);
  return { status: response.status, ...(await response.json()) };
}

it("keeps a card that ran settled, and answers an acknowledged message, after a power cut of the embedded database", async () => {
  const team = await setUpTeam({ platform: "slack", database: "embedded", start: false });
  const doomed = await team.spawn({ preload: ["power-cut.mjs"] });
  const card = await team.ask("olga", edit("retries: 3\n", "retries: 3\nadded: true\n"));
  team.model.script("All done.");
  await team.chat.click("olga", card, "Approve");
  await team.sees("All done.");
  team.model.respondWith(() => new Promise(() => {}));
  const asked = team.model.requests.length;
  await team.chat.say({ from: "vic", text: "are you there?" });
  await eventually(() => team.model.requests.length > asked);
  doomed.child.kill("SIGKILL");
  await doomed.exited;
  const database = join(team.folder, ".sayso", "db");
  rmSync(database, { recursive: true });
  renameSync(join(team.folder, "disk"), database);

  team.model.respondWith(({ last }) =>
    last.text.includes("are you there?") ? "I am back." : "All done.",
  );
  await team.start();
  await team.sees("I am back.");
  const again = team.model.requests.findLast(({ last }) => last.text.includes("are you there?"));
  expect(again.messages).toHaveLength(1);
  expect(await team.auditTypes()).toEqual(
    expect.arrayContaining(["vote.cast", "intent.started", "intent.succeeded"]),
  );
  expect(await team.shell(["pending"])).toEqual([[]]);
  expect(team.read()).toBe(`${APP_YAML}added: true\n`);
});

it.skipIf(!existsSync("/dev/full"))("is not ready while its own disk is full", async () => {
  const team = await setUpTeam({ database: "embedded" });
  const probe = join(team.folder, ".sayso", "write-check");
  symlinkSync("/dev/full", probe);
  expect(await readiness(team)).toMatchObject({ status: 503, database: true, disk: false });
  rmSync(probe);
  expect(await readiness(team)).toMatchObject({ disk: true });
});

it.skipIf(!hasPostgres)("is not ready once Postgres has turned read-only", async () => {
  const team = await setUpTeam({ database: "postgres" });
  const name = new URL(team.env.DATABASE_URL).pathname.slice(1);
  await team.database.query(`alter database ${name} set default_transaction_read_only = on`);
  await team.database.query(`
    select pg_terminate_backend(pid, 5000) from pg_stat_activity
    where datname = current_database() and pid <> pg_backend_pid()`);
  await eventually(() => team.logs.some(({ err }) => err?.code === "25006"));
  expect(await readiness(team)).toMatchObject({ status: 503, database: false });
});

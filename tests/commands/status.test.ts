import { expect, it } from "vitest";
import { setUpTwoProjects } from "../support/admin.ts";
import { hasPostgres } from "../support/database.ts";

it.skipIf(!hasPostgres)("shows the state of this project, and of no other", async () => {
  const team = await setUpTwoProjects({ platform: "slack" });
  await team.propose("olga", "files.write path=a.txt content=a");
  team.chat.revokeChannel("ops");
  await team.chat.say({ from: "olga", text: "/whoami" });
  await team.sees("I am sending it to you here instead");
  await team.answer("ada", "whoami");
  await team.database.query(
    `insert into projects (name, policy, config_problem, paused_at, paused_by, pause_reason)
     values ('ops', 'abc123', 'sayso.yaml:3: bad', now(), $1, 'incident <!channel>')
     on conflict (name) do update set
       (policy, config_problem, paused_at, paused_by, pause_reason) = (excluded.policy,
       excluded.config_problem, excluded.paused_at, excluded.paused_by, excluded.pause_reason)`,
    [team.chat.account("ada")],
  );

  const ours = await team.answer("ada", "status");
  expect(ours).toMatch(/ops is paused, since .*, by Ada .*: incident <!channel>/);
  for (const fact of ["abc123", "sayso.yaml:3: bad", "1 waiting", "1 parked", "slack connected"]) {
    expect(ours).toContain(fact);
  }
  expect(await team.json("status", "data")).toMatchObject([
    {
      project: "data",
      version: expect.stringMatching(/^\d+\.\d+/),
      database: { kind: "postgres" },
      model: "gpt-6.1-terra",
      bots: [],
      configProblem: null,
      paused: null,
      cards: { waiting: 0, running: 0, unknown: 0 },
      posts: { undelivered: 0, parked: 0 },
    },
  ]);
});

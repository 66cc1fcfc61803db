import { join } from "node:path";
import { expect, it } from "vitest";
import { stringify } from "yaml";
import { shutdownWarnings } from "../../../src/agent/model/shutdown.ts";
import { loadSettings } from "../../../src/app/settings.ts";
import { scratchFolder, writeInto } from "../../support/executable.ts";
import { eventually, setUpTeam } from "../../support/team.ts";
import { session } from "./session.ts";

const listOf = (dates) => ({
  object: "list",
  data: Object.entries(dates).map(([id, date]) => ({ id, object: "model", shutdown_date: date })),
});

function warningsFor(written, variables) {
  const folder = scratchFolder({ "sayso.yaml": stringify(written) });
  const { config, env } = loadSettings(join(folder, "sayso.yaml"), variables);
  const now = new Date("2030-01-10T15:00:00Z");
  return shutdownWarnings({ config, env, agentsOf: () => [], now });
}

it("warns once of each model and fallback whose date on its own server is near or past", async () => {
  const [{ server: first }, { server: second }] = [await session("chat"), await session("chat")];
  let asked = 0;
  first.listWith(() => {
    asked += 1;
    return listOf({ near: "2030-01-11", far: "2030-06-01", spare: null, unused: "2020-01-01" });
  });
  second.listWith(() => listOf({ odd: 7, spare: "2030-01-10" }));
  const fallback = { name: "spare", baseUrl: second.env.OPENAI_BASE_URL };
  const projects = { a: { channels: [] }, b: { channels: [] }, c: { channels: [], model: "far" } };

  expect(await warningsFor({ model: { name: "near", fallback }, projects }, first.env)).toEqual([
    {
      message: "near will be shut down on 2030-01-11, in 1 day.",
      fix: "Set model.name in sayso.yaml to a current model.",
    },
    {
      message: "spare reached its shutdown date on 2030-01-10.",
      fix: "Set model.fallback.name in sayso.yaml to a current model.",
    },
  ]);
  expect(asked).toBe(1);
});

it.each([
  ["has no such route", undefined],
  ["gives no dates", () => listOf({ mine: undefined })],
  ["gives a date that is none", () => listOf({ mine: "soon" })],
  ["answers with a page", () => "<html>Sign in</html>"],
])("says nothing of a server that %s", async (_how, list) => {
  const { server } = await session("chat");
  server.listWith(list);
  expect(await warningsFor({ model: "mine", projects: { ops: {} } }, server.env)).toEqual([]);
});

it("starts without waiting for the dates, and warns there and in the doctor, of agents' models too", async () => {
  const team = await setUpTeam({
    platform: "slack",
    start: false,
    config: () => ({ model: "old" }),
  });
  writeInto(team.folder, "agents/billing/agent.md", "---\nmodel: older\n---\nAnswer.\n");
  const dates = listOf({ old: "2020-01-01", older: "2019-01-01" });
  let release;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  team.model.listWith(() => held);
  await team.start();
  release(dates);

  const warned = () => team.logs.filter(({ msg }) => msg.includes("shutdown date"));
  await eventually(() => warned().length === 2);
  expect(warned().map(({ fix }) => fix)).toEqual([
    "Set model.name in sayso.yaml to a current model.",
    "Set model in agents/billing/agent.md to a current model.",
  ]);
  const { stdout } = await team.cli(["doctor"]);
  expect(stdout).toMatch(/warning Model: old reached its shutdown date on 2020-01-01/);
  expect(stdout).toMatch(/warning Model: older reached/);
});

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { metricsRoutes } from "../../dist/http/metrics.js";
import { createMetrics } from "../../dist/monitor/metrics.js";
import { hasPostgres } from "../support/database.ts";
import { hasProgram } from "../support/programs.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const hasPromtool = hasProgram("promtool");
const root = new URL("../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, root), "utf8");
const namesIn = (text) => [...new Set(text.match(/sayso_[a-z_]+/g))];

function promtool(args, input = "") {
  const { status, stdout, stderr } = spawnSync("promtool", args, { cwd: root, input });
  expect(status, `${stdout}${stderr}`).toBe(0);
}

it.skipIf(!hasPromtool)("ships rules that promtool accepts, each with a test and a remedy", () => {
  promtool(["check", "rules", "monitoring/alerts.yml"]);
  promtool(["test", "rules", "monitoring/alerts.test.yml"]);
  for (const [, name] of read("monitoring/alerts.yml").matchAll(/- alert: (\w+)/g)) {
    expect(read("monitoring/alerts.test.yml")).toContain(name);
    expect(read("docs/reference/troubleshooting.md")).toContain(name);
  }
});

describe.skipIf(!hasPostgres)("a scrape", () => {
  it("counts what committed, under bounded labels", async () => {
    const limits = { dailyBudget: 100, dailyTokens: 1_000_000 };
    const team = await setUpTeam({ platform: "slack", project: () => ({ policy: { limits } }) });
    const scrape = async () => (await fetch(`${team.url}/metrics`)).text();
    team.model.script(call("invented_name", {}));
    const card = await team.ask("olga");
    expect(await scrape()).toContain('sayso_cards{project="ops",status="open"} 1');

    // The first commit of the outcome fails after all of its statements have run.
    await team.database.query(`create sequence tries;
      create function fail_once() returns trigger language plpgsql as $$
        begin if nextval('tries') = 1 then raise 'once'; end if; return null; end $$;
      create constraint trigger fail_once after update on proposals initially deferred
        for each row when (new.status = 'succeeded') execute function fail_once()`);
    team.moveClock(100_000);
    await team.chat.click("olga", card, "Approve");
    await team.sees("Done.");
    await eventually(async () => /queue_depth.*"turn"} 0/.test(await scrape()));

    const text = await scrape();
    expect(await team.database.query("select last_value::int from tries")).toEqual([
      { last_value: 2 },
    ]);
    expect(text.split("\n")).toEqual(
      expect.arrayContaining([
        'sayso_intents_total{project="ops",action="files.edit",source="built-in",outcome="succeeded"} 1',
        'sayso_intents_total{project="ops",action="_other",source="none",outcome="denied"} 1',
        'sayso_decisions_total{project="ops",action="files.edit",effect="confirm"} 1',
        'sayso_approval_duration_seconds_bucket{le="60",project="ops"} 0',
        'sayso_approval_duration_seconds_bucket{le="300",project="ops"} 1',
        'sayso_budget_limit{project="ops",budget="limits.dailyBudget",measure="cost"} 100',
        expect.stringMatching(/^sayso_model_duration_seconds_count.* 3$/),
        expect.stringMatching(/^sayso_model_tokens_total.*"input"} [1-9]/),
      ]),
    );
    expect(text).not.toContain("invented");
    for (const name of namesIn(read("monitoring/alerts.yml"))) {
      expect(text).toMatch(new RegExp(`^${name}[{ ]`, "m"));
    }
    const served = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    expect(namesIn(read("docs/reference/monitoring.md")).sort()).toEqual(served.sort());
    if (hasPromtool) promtool(["check", "metrics"], text);
  });
});

it("answers without a database, counts load errors, and caps the names of actions", async () => {
  const metrics = createMetrics();
  for (let count = 0; count < 600; count++) {
    const about = { project: "ops", action: `tool${count}`, source: "mcp" };
    metrics.observe({ kind: "outcome", outcome: "failed", ...about });
  }
  const store = {
    get db() {
      throw new Error("down");
    },
  };
  const engine = { store, log: { debug() {} } };
  const text = await metrics.scrape({ engine, loadErrors: () => [{ kind: "syntax" }] });
  expect(text).toContain("sayso_database_up 0");
  expect(text).toContain('sayso_drop_in_failures{kind="syntax"} 1');
  expect(text).toContain('action="_other",source="mcp",outcome="failed"} 100');
});

const METRICS_TOKEN = "a-token-of-some-length";

it.each([
  [200, {}, {}],
  [200, { HOST: "::1", PUBLIC_URL: "http://localhost:3000" }, {}],
  [401, { HOST: "0.0.0.0" }, {}],
  [401, { PUBLIC_URL: "https://sayso.test" }, {}],
  [401, {}, { "X-Forwarded-For": "127.0.0.1" }],
  [401, {}, {}, "http://127.0.0.1.sayso.test"],
  [401, { METRICS_TOKEN }, {}],
  [401, { METRICS_TOKEN }, { Authorization: "Bearer wrong" }],
  [200, { METRICS_TOKEN, HOST: "0.0.0.0" }, { Authorization: `bearer ${METRICS_TOKEN}` }],
])("answers %i with %j to %j", async (status, env, headers, origin = "http://127.0.0.1") => {
  const routes = metricsRoutes({ HOST: "127.0.0.1", ...env }, async () => "");
  expect((await routes.request(`${origin}/metrics`, { headers })).status).toBe(status);
});

import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { hasPostgres, isExhaustive } from "../support/database.ts";
import { jsonLines } from "../support/executable.ts";
import { APP_YAML, call, eventually, RAISE_TIMEOUT, setUpTeam } from "../support/team.ts";

describe("the executable", () => {
  const usual = [
    ["slack over HTTP", "embedded", "responses"],
    ["discord", "postgres", "chat"],
  ];
  const others = [
    ["discord", "embedded", "responses"],
    ["slack", "postgres", "chat"],
  ];
  for (const [platform, database, api] of isExhaustive ? [...usual, ...others] : usual) {
    const title = `changes a file once across a kill -9 (${platform}, ${database}, ${api})`;
    it.skipIf(database === "postgres" && !hasPostgres)(title, async () => {
      const team = await setUpTeam({
        platform,
        database,
        config: () => ({ model: { api } }),
        start: false,
      });
      const first = await team.spawn();
      team.model.script(call("files_read", { path: "app.yaml" }), RAISE_TIMEOUT, "It is 60 now.");
      await team.chat.say({ from: "olga", text: "raise the timeout in app.yaml to 60" });
      const card = await team.sees("+timeout: 60");
      first.child.kill("SIGKILL");
      await first.exited;
      expect(team.read()).toBe(APP_YAML);

      const second = await team.spawn();
      expect((await fetch(`${team.url}/healthz`)).status).toBe(200);
      expect((await fetch(`${team.url}/readyz`)).status).toBe(200);
      await team.chat.click("ada", card, "Approve");
      await team.sees("It is 60 now.");
      expect(card.text).toMatch(/Done[\s\S]*Approved by Ada/);
      expect(team.read()).toBe(APP_YAML.replace("30", "60"));
      expect(team.chat.posts).toHaveLength(2);
      expect(team.model.requests.map((request) => request.api)).toEqual([api, api, api]);

      const events = jsonLines((await team.cli(["audit", "--json"])).stdout);
      expect(events.map(({ type }) => type)).toEqual([
        "policy.loaded",
        "message.received",
        "intent.decided",
        "intent.succeeded",
        "intent.decided",
        "proposal.opened",
        "vote.cast",
        "intent.started",
        "intent.succeeded",
        "turn.replied",
      ]);
      expect(await team.cli(["audit", "verify"])).toMatchObject({ code: 0 });
      if (database === "embedded") {
        expect(statSync(join(team.folder, ".sayso/shell.sock")).mode & 0o777).toBe(0o600);
        const rival = await team.cli(["start"]);
        expect(rival).toMatchObject({ code: 1, stderr: expect.stringContaining("Another Sayso") });
      }

      second.child.kill("SIGTERM");
      expect(await second.exited).toMatchObject({ code: 0 });

      const [requestId, ...others] = new Set(events.slice(1).map((event) => event.requestId));
      expect(others).toEqual([]);
      const logs = jsonLines(first.output.stdout + second.output.stdout);
      expect(logs.filter((line) => line.requestId === requestId).map(({ msg }) => msg)).toEqual(
        expect.arrayContaining([
          "called the model",
          "proposed a change",
          "took a vote",
          "ended a turn",
        ]),
      );
      expect(JSON.stringify(logs)).not.toContain("raise the timeout");
    });
  }

  it("finishes the turn in hand on SIGTERM, and exits 0", async () => {
    const team = await setUpTeam({ platform: "slack", start: false });
    const sayso = await team.spawn();
    team.model.respondWith(async () => {
      sayso.child.kill("SIGTERM");
      await eventually(() =>
        fetch(`${team.url}/readyz`).then(
          ({ ok }) => !ok,
          () => true,
        ),
      );
      return "My last words.";
    });
    await team.chat.say({ from: "vic", text: "hello" });
    expect(await sayso.exited).toMatchObject({ code: 0 });
    expect(team.chat.posts.map(({ text }) => text)).toEqual(["My last words."]);
  });

  it.each([
    ["slack", "SLACK_BOT_TOKEN", "xoxb-wrong"],
    ...(isExhaustive ? [["slack", "SLACK_APP_TOKEN", "xapp-wrong"]] : []),
    ["discord", "DISCORD_TOKEN", "wrong"],
  ])("names a wrong token on %s (%s), and exits 1", async (platform, variable, token) => {
    const team = await setUpTeam({ platform, env: { [variable]: token }, start: false });
    const started = await team.executable(["start"]);
    expect(started).toMatchObject({ code: 1, stderr: expect.stringContaining(variable) });
    expect(started.stderr).not.toContain("    at ");
    const checked = await team.cli(["doctor"]);
    expect(checked).toMatchObject({ code: 1, stdout: expect.stringMatching(/problem.*\n\s+Fix:/) });
  });
});

import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { loadSettings } from "../../dist/app/settings.js";
import { newSession, reachSayso } from "../../dist/cli/reach.js";
import { clientWith, READ } from "../http/api/client.ts";
import { runCli } from "../support/cli.ts";
import { hasPostgres } from "../support/database.ts";
import { APP_YAML, setUpTeam } from "../support/team.ts";

const DELETE = "/run files.delete path=app.yaml";
const locals = { "local:ann": "admin", "local:bob": "admin", "local:cy": "admin" };
const project = ({ members }) => ({
  members: { ...members(), ...locals },
  policy: {
    rules: [{ id: "two", effect: "approve", approvers: { count: 2 }, when: 'risk != "read"' }],
  },
});

/** `sayso chat` with no bot's token. */
async function chatAlone(team, lines) {
  const options = { cwd: team.folder, env: team.database.env, input: `${lines.join("\n")}\n` };
  return (await runCli(["chat"], options)).stdout;
}

const PLAY_ALL = ["/as ann", DELETE, "/as bob", "y", "/as cy", "y"];

describe("/as", () => {
  it.runIf(hasPostgres)("is refused on Postgres", async () => {
    const team = await setUpTeam({ project, database: "postgres", start: false });
    expect(await chatAlone(team, PLAY_ALL)).toContain("/as works only on the embedded database");
    expect(team.read()).toBe(APP_YAML);
  });

  it("is refused while a bot is connected, and while one is set up", async () => {
    const team = await setUpTeam({ platform: "slack", project, database: "embedded" });
    expect(await chatAlone(team, PLAY_ALL)).toContain("with no Slack or Discord token set");
    await team.stop();
    const { stdout } = await team.cli(["chat"], `${PLAY_ALL.join("\n")}\n`);
    expect(stdout).toContain("with no Slack or Discord token set");
    expect(team.read()).toBe(APP_YAML);
  });

  it("leaves no vote, card or token that counts once a bot is connected", async () => {
    const team = await setUpTeam({
      platform: "slack",
      project,
      database: "embedded",
      start: false,
    });
    const shown = await chatAlone(team, [
      ...[DELETE, "/as bob", "y", "/tokens create ci --role admin"],
      "/run files.write path=bob.txt content=b",
    ]);
    await team.start();

    const api = clientWith(team, /sayso_\w{52}/.exec(shown)[0]);
    expect((await api.post("intents", READ)).refusal).toBe("401 token_revoked");
    expect(await team.auditTypes()).toEqual(
      expect.arrayContaining(["vote.voided", "intent.cancelled"]),
    );
    expect(team.read()).toBe(APP_YAML);
  });
});

it("counts all users of a shell as one person, since whoever has one can take any name", async () => {
  const team = await setUpTeam({ project });
  const settings = loadSettings(join(team.folder, "sayso.yaml"), team.env);
  const { shell, close } = await reachSayso(settings, { stays: false });
  onTestFinished(close);
  async function as(user, request) {
    const events = [];
    for await (const event of shell({ ...newSession("ops"), user }, request)) events.push(event);
    return JSON.stringify(events);
  }
  const approve = (user, proposal) =>
    as(user, { kind: "click", press: { button: "approve", proposal, version: 1 } });

  const [, own] = /"proposal":"(\w+)"/.exec(await as("ann", { kind: "say", text: DELETE }));
  expect(await approve("bob", own)).toContain("All users of a shell count as one person.");

  const card = await team.ask("olga");
  const [, olgas] = /Card (\w+)/.exec(card.text);
  expect(await approve("bob", olgas)).not.toContain("failed");
  expect(await approve("cy", olgas)).toContain("All users of a shell count as one person.");
  expect(team.read()).toBe(APP_YAML);
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "Done");
});

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { loadSettings } from "../../src/app/settings.ts";
import { runCli } from "../support/cli.ts";
import { scratchFolder, spawnSayso } from "../support/executable.ts";
import { APP_YAML, call, RAISE_TIMEOUT, setUpTeam } from "../support/team.ts";

const RUN = '/run files.edit path=app.yaml old="timeout: 30" new="timeout: 60"';

describe("a first run, with no tokens, key or database", () => {
  it("sets up a sample, whose suggested lines make an approved change and play both parts of another", async () => {
    const cwd = scratchFolder();
    const { child, printed, exited } = spawnSayso(["demo"], { cwd });
    const [suggested] = await printed(/\/run files\.edit .*\n/);
    const [, ask, switchOver] = await printed(/( +\/as alice\n.*\n)(.*\n)/);
    child.stdin.end(`${suggested}y\n${ask}y\n/as no-member\n${switchOver}y\n`);

    const { code, stdout } = await exited;
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /\+ {2}timeout: 60[\s\S]*Approve \w+\?[\s\S]*Done[\s\S]*cannot approve your own/,
    );
    expect(readFileSync(join(cwd, "workspace/app.yaml"), "utf8")).toContain("timeout: 60");
    expect(stdout).toMatch(
      /cannot approve your own[\s\S]*not a local: member[\s\S]*Approved by bob/,
    );
    expect(readFileSync(join(cwd, "workspace/prod/app.yaml"), "utf8")).toContain("replicas: 8");
    expect((await runCli(["policy", "test"], { cwd })).stdout).toContain("3 passed, 0 failed");
  });

  it("serves the bots instead once they have tokens", async () => {
    const team = await setUpTeam({ platform: "slack", start: false });
    await team.spawn({ args: ["demo"] });
    expect((await team.ask("olga")).code.join()).toContain("+timeout: 60");
  });
});

describe("sayso chat", () => {
  it("cannot play somebody else to approve a card from chat", async () => {
    const team = await setUpTeam({
      database: "embedded",
      project: ({ members }) => ({ members: { ...members(), "local:bob": "admin" } }),
    });
    const card = await team.ask("olga", call("files_delete", { path: "app.yaml" }));
    const [, id] = /Card (\w+)/.exec(card.text);
    await team.stop();
    const input = `/as bob\n/show ${id}\ny\n`;
    const { stdout } = await runCli(["chat"], { cwd: team.folder, input });
    expect(stdout).toContain("counts only on a card that was asked for in a terminal");
    expect(team.read()).toBe(APP_YAML);
  });

  it("takes plain language, colours the diff, and tells the agent a reason", async () => {
    const team = await setUpTeam({ platform: "slack", start: false, env: { FORCE_COLOR: "1" } });
    team.model.script(RAISE_TIMEOUT, "Then I will leave it.\u001b[2J");
    const { code, stdout } = await team.cli(["chat"], "raise the timeout\r\nNo, too high\r\n");
    expect(code).toBe(0);
    expect(stdout).toContain("\u001b[31m-timeout: 30");
    expect(stdout).toContain("\u001b[32m+timeout: 60");
    expect(stdout).toContain("Then I will leave it.⟨U+001B⟩[2J");
    expect(team.model.requests.at(-1).last.text).toContain("too high");
    expect(team.read()).toBe(APP_YAML);
  });

  it("approves nothing at the end of input or for the word approve, and the card survives", async () => {
    const team = await setUpTeam({ start: false });
    const first = await team.cli(["chat"], `${RUN}\napprove\ny\n${RUN}`);
    expect(first.code).toBe(0);
    expect(team.read()).toBe(APP_YAML);

    const [command] = /show \w+/.exec(first.stdout);
    expect((await team.cli(["chat"], `/${command}\ny\n`)).stdout).toContain("Done");
    expect(team.read()).toContain("timeout: 60");
  });
});

describe("the shell", () => {
  it("runs an action with values as the shell split them, and keeps --json output clean", async () => {
    const team = await setUpTeam({ start: false });
    const written = await team.cli(
      ["run", "files.write", "path=a b.txt", 'content=say "hi"\n'],
      "y\n",
    );
    expect(written.code).toBe(0);
    const read = await team.executable(["--json", "run", "files.read", '{"path": "a b.txt"}']);
    expect(JSON.parse(read.stdout)).toMatchObject({
      status: "succeeded",
      output: { content: 'say "hi"\n' },
    });

    const refused = await team.cli(["run", "files.read", "path=../sayso.yaml", "--json"]);
    expect(refused.code).toBe(1);
    expect(JSON.parse(refused.stdout)).toMatchObject({ status: "denied" });
  });

  it("is a second person only if `members` lists its account", async () => {
    const team = await setUpTeam();
    const card = await team.ask("olga", call("files_delete", { path: "app.yaml" }));
    const [[{ id }]] = await team.shell(["pending"]);
    const unlisted = await team.cli(["show", id], "y\n");
    expect(unlisted).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("You cannot approve"),
    });

    await team.reconfigure({
      members: { ...team.members(), [`local:${userInfo().username}`]: "admin" },
    });
    await team.cli(["show", id], "y\n");
    await team.becomes(card, "Done");
  });

  it("needs --project when there are several, and names a near command or project", async () => {
    const team = await setUpTeam({ config: () => ({ projects: { web: { channels: [] } } }) });
    const [none, near, command] = await Promise.all(
      [["pending"], ["pending", "--project", "opz"], ["audti"]].map((args) => team.cli(args)),
    );
    expect(none).toMatchObject({ code: 2, stderr: "Choose a project with --project: ops, web.\n" });
    expect(near.stderr).toContain('Did you mean "ops"?');
    expect(command.stderr).toContain('Did you mean "audit"?');
  });
});

describe("sayso init and sayso doctor", () => {
  it("write files that load, give both bots' set-up, and overwrite nothing", async () => {
    const cwd = scratchFolder({ ".env.example": "mine" });
    const env = { DISCORD_TOKEN: `${Buffer.from("100000000000000042").toString("base64")}.x.y` };
    const { stdout } = await runCli(["init"], { cwd, env });
    expect(stdout).toContain("authorize?client_id=100000000000000042");
    expect(readFileSync(join(cwd, ".env.example"), "utf8")).toBe("mine");
    expect(JSON.parse(readFileSync(join(cwd, "slack-manifest.json"), "utf8"))).toHaveProperty(
      "oauth_config",
    );
    expect(existsSync(join(cwd, "workspace"))).toBe(true);

    const team = await setUpTeam({ platform: "slack", start: false });
    team.model.script(call("ping", { word: "hello" }));
    const checked = await team.cli(["doctor", "--json", "--config", join(cwd, "sayso.yaml")]);
    const findings = JSON.parse(checked.stdout);
    expect(checked.code).toBe(0);
    expect(findings.filter(({ level }) => level === "ok").map(({ subject }) => subject)).toEqual(
      expect.arrayContaining([
        "Configuration",
        expect.stringMatching(/model/i),
        expect.stringMatching(/Slack/),
      ]),
    );
  });

  it("write an example of each kind of target, which loads once it is no longer a comment", async () => {
    const cwd = scratchFolder({ kubeconfig: "", "runbooks/deploy.md": "# Deploy\n" });
    await runCli(["init"], { cwd });
    const file = join(cwd, "sayso.yaml");
    writeFileSync(file, readFileSync(file, "utf8").replace(/^( {4})# (?=[a-z]\w*:| {2})/gm, "$1"));
    const secrets = ["FORGE_TOKEN", "ALERT_SECRET"].map((name) => [name, name.repeat(3)]);
    const env = { ...Object.fromEntries(secrets), SHOP_DB_URL: "postgres://127.0.0.1/shop" };
    const { main } = parse(readFileSync(file, "utf8")).projects;
    const kinds = [
      "git",
      "databases",
      "kubernetes",
      "actions",
      "mcp",
      "shell",
      "state",
      "runbooks",
    ];
    expect(Object.keys(main)).toEqual(expect.arrayContaining(kinds));
    expect(loadSettings(file, env).config.projects).toHaveLength(1);
  });
});

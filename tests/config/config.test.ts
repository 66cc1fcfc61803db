import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { loadConfig } from "../../src/config/config.ts";
import { parseEnv, slackSettings, withDotEnv } from "../../src/config/env.ts";
import { modelSettings } from "../../src/config/model.ts";
import { runCli } from "../support/cli.ts";
import { scratchFolder, writeInto } from "../support/executable.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const CLEAN = `projects:
  ops:
    channels: ["slack:C0OPS"]
    timezone: Europe/Berlin
    members:
      "slack:U0ANA": admin
    policy:
      expiresAfter: 2h
`;

function load(text, variables = {}) {
  const folder = scratchFolder({ "sayso.yaml": text });
  return loadConfig(join(folder, "sayso.yaml"), variables);
}

describe("sayso.yaml", () => {
  it.each([
    ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
    ["CR alone", CLEAN.replaceAll("\n", "\r")],
    ["a BOM", `\ufeff${CLEAN}`],
    ["blank lines", CLEAN.replaceAll("\n", "\n\n")],
    [
      "other letter case in values",
      CLEAN.replace("admin", "Admin")
        .replace("slack:U0ANA", "Slack:u0ana")
        .replace("Berlin", "berlin")
        .replace("2h", "2H"),
    ],
    ["one channel without a list", CLEAN.replace('["slack:C0OPS"]', "slack:C0OPS")],
    ["a key whose entries are commented out", `${CLEAN}    everyone:\n      # slack: viewer\n`],
    ["a variable", CLEAN.replace("Europe/Berlin", `\${ZONE}`)],
  ])("means the same with %s", (_variant, text) => {
    // A policy's text is kept as it was written.
    const meaning = ({ projects: [{ policy, ...project }] }) => ({
      ...project,
      policy: { ...policy, id: "", text: "" },
    });
    expect(meaning(load(text, { ZONE: "Europe/Berlin" }))).toEqual(meaning(load(CLEAN)));
  });

  it.each([
    [
      CLEAN.replace("members", "membres"),
      'sayso.yaml:5: projects.ops: unknown key "membres". Did you mean "members"?',
    ],
    [
      CLEAN.replace("expiresAfter", "ExpiresAfter"),
      ':8: projects.ops.policy: unknown key "ExpiresAfter". Did you mean "expiresAfter"?',
    ],
    [
      CLEAN.replace("admin", "amdin"),
      /:6: .*must be one of viewer, operator, admin. Did you mean "admin"/,
    ],
    [CLEAN.replace("slack:U0ANA", "U0ANA"), /:6: .*must look like "slack:U/],
    [
      CLEAN.replace('"slack:C0OPS"', "300000000000000001"),
      /:3: projects.ops.channels.0: must look like/,
    ],
    [CLEAN.replace("2h", "2"), /:8: .*must be a time with its unit/],
    [
      CLEAN.replace("Europe/Berlin", "Berlin"),
      ':4: projects.ops.timezone: "Berlin" is not a time zone',
    ],
    [CLEAN.replace("Europe/Berlin", `\${ZONE}`), ":4: the variable ZONE is not set"],
    [CLEAN.replace("    timezone", "\ttimezone"), ":4: not valid YAML"],
    [`${CLEAN}    timezone: UTC\n`, ":9: not valid YAML: Map keys must be unique"],
    [
      CLEAN.replace("admin\n", 'admin\n      "slack:u0ana": viewer\n'),
      /:7: .*slack:U0ANA is listed twice/,
    ],
    [`${CLEAN}    workspace: nowhere\n`, ":9: projects.ops.workspace: there is no folder"],
    [`${CLEAN}  web: {}\n`, ":9: projects.web: with several projects, each must list its channels"],
    [
      `${CLEAN}  web:\n    channels: [slack:C0OPS]\n`,
      /:10: .*already belongs to the project "ops"/,
    ],
    ["", ":1: projects: is required."],
    [Buffer.from(`\ufeff${CLEAN}`, "utf16le"), "it is not UTF-8"],
    ["#".repeat(2_000_000), "over the limit of 1 MiB"],
  ])("is refused with the line and the cause (%#)", (text, message) => {
    expect(() => load(text)).toThrow(message);
  });

  it("stops `sayso start` with that message alone", async () => {
    const cwd = scratchFolder({ "other.yaml": CLEAN.replace("projects", "project") });
    const { code, stderr } = await runCli(["start", "--config", "other.yaml"], { cwd });
    expect(code).toBe(1);
    expect(stderr).toContain('other.yaml:1: unknown key "project". Did you mean "projects"?');
    expect(stderr).not.toContain("    at ");
  });

  it("takes effect when saved, and a broken one leaves the last in force", async () => {
    const team = await setUpTeam();
    await team.reconfigure({ members: team.members({ sam: "viewer" }) });
    writeInto(team.folder, "sayso.yaml", "projects: [");
    await eventually(() => team.logs.some(({ problem }) => problem?.includes("not valid YAML")));
    await team.chat.slash("sam", "whoami");
    expect(await team.whispered("sam", "Your role")).toContain("viewer");
  });
});

describe("the environment", () => {
  it("comes from .env as Windows saves it, under the process's own, and blanks count as unset", () => {
    const folder = scratchFolder({
      ".env": '\ufeffPORT=1\r\n\r\nexport HOST="::1"\r\nDATABASE_URL=\r\nLOG_LEVEL=info\r\n',
    });
    const variables = withDotEnv({ LOG_LEVEL: "Debug", PORT: "" }, join(folder, ".env"));
    expect(parseEnv(variables)).toEqual({ PORT: 1, HOST: "::1", LOG_LEVEL: "debug" });
  });

  it.each([
    [{ PORT: "eighty" }, "PORT must be a number"],
    [{ SAYSO_SECRET: "short" }, "SAYSO_SECRET must be 32 characters"],
    [{ OPENAI_BASE_URL: "localhost:11434" }, "OPENAI_BASE_URL must be an http or https URL"],
    [{ SLACK_BOT_TOKEN: "xoxb-1" }, "Set SLACK_APP_TOKEN"],
    [{ SLACK_APP_TOKEN: "xapp-1" }, "Set SLACK_BOT_TOKEN"],
  ])("is refused with %o", (variables, message) => {
    expect(() => slackSettings(parseEnv(variables))).toThrow(message);
  });

  it.each([
    ["HOST=::1\nPORT=abc", ".env:2: PORT must be a number"],
    ["DATABASE_URL=postgres://me:p#w@127.0.0.1/db", '.env:1: DATABASE_URL holds a "#"'],
  ])("is refused with the line of .env for %j", (text, message) => {
    expect(() => withDotEnv({}, join(scratchFolder({ ".env": text }), ".env"))).toThrow(message);
  });

  it("has its near misses, and those in narrowed roles, pointed out by doctor", async () => {
    const narrowed = CLEAN.replace("admin", "{ role: admin, actions: [file.edit] }");
    const team = await setUpTeam({
      platform: "slack",
      start: false,
      env: { DISCORD_BOT_TOKEN: "x" },
    });
    writeInto(team.folder, "sayso.yaml", `${narrowed}    workspace: workspace\n`);
    const { stdout } = await team.cli(["doctor"]);
    expect(stdout).toContain("If you meant DISCORD_TOKEN, rename it.");
    expect(stdout).toContain('"file.edit" matches no action. Did you mean "files.edit"?');
    expect(stdout).toContain('Nobody in chat is an admin of "ops".');
  });

  it("picks the Responses API for OpenAI itself, and Chat for any other server", () => {
    const apiFor = (variables) => modelSettings(load(CLEAN), parseEnv(variables))?.api;
    expect(apiFor({})).toBeUndefined();
    expect(apiFor({ OPENAI_API_KEY: "key" })).toBe("responses");
    expect(apiFor({ OPENAI_BASE_URL: "http://127.0.0.1:11434/v1" })).toBe("chat");
  });
});

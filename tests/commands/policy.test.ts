import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { loadConfig } from "../../src/config/config.ts";
import { runCli } from "../support/cli.ts";
import { jsonLines, scratchFolder, writeInto } from "../support/executable.ts";
import { APP_YAML, setUpTeam } from "../support/team.ts";

const RULES = [
  { id: "prod", when: 'changes.targets.exists(t, t.glob("file:prod/**"))', effect: "approve" },
  { id: "secret", when: '"file:secret" in changes.targets', effect: "deny" },
];
const files = { "prod/app.yaml": APP_YAML, secret: "hunter2\n" };
const project = () => ({ policy: { rules: RULES } });

describe("explain", () => {
  it("shows anybody's decision and the diff to an admin, and runs nothing", async () => {
    const team = await setUpTeam({ files, project });
    async function explain(from, words) {
      const before = team.chat.whispersTo(from).length;
      await team.chat.slash(from, `explain ${words}`);
      await expect.poll(() => team.chat.whispersTo(from).length).toBeGreaterThan(before);
      return team.chat.whispersTo(from).at(-1);
    }
    const edit = "files.edit path=prod/app.yaml old=30 new=60";
    const [olga, vic] = ["olga", "vic"].map(team.chat.account);

    expect(await explain("ada", `${olga} ${edit}`)).toMatch(
      /approve:[\s\S]*rule prod[\s\S]*\+timeout: 60/,
    );
    expect(await explain("ada", `--as ${vic} ${edit}`)).toMatch(
      /deny:[\s\S]*is a viewer[\s\S]*\+timeout: 60/,
    );
    expect(await explain("olga", `${vic} ${edit}`)).toContain("Only an admin");
    const hidden = await explain("olga", "files.delete path=secret");
    expect(hidden).toContain("rule secret");
    expect(hidden).not.toContain("hunter2");
    expect(await explain("vic", "files.read path=secret")).not.toContain("hunter2");

    expect(team.chat.posts).toEqual([]);
    const types = await team.auditTypes();
    expect(new Set(types)).toEqual(new Set(["message.received", "command.used"]));
  });
});

describe("sayso policy test", () => {
  const config = {
    identity: {
      oidc: {
        issuer: "https://login.example.com",
        clientId: "a",
        clientSecret: ["$", "{UNSET}"].join(""),
      },
    },
    projects: {
      ops: {
        workspace: "workspace",
        timezone: "Europe/Berlin",
        members: { "slack:U0OLGA": "operator" },
        roles: [{ role: "admin", when: '"sre" in claims.groups' }],
        policy: {
          rules: [
            ...RULES,
            { id: "typo", actions: "deploy", when: "input.evn == 1", effect: "deny" },
          ],
          limits: { actions: { "files.delete": { windows: { days: "mon-thu" } } } },
        },
      },
    },
  };
  const run = (text) => {
    const cwd = scratchFolder({
      "sayso.yaml": stringify(config),
      "workspace/prod/app.yaml": APP_YAML,
      "cases.yaml": text,
    });
    return runCli(["policy", "test", "cases.yaml", "--json"], { cwd });
  };
  const remove = {
    claims: { groups: ["sre"] },
    action: "files.delete",
    changes: { targets: "file:a" },
  };
  const edit = {
    as: "slack:u0olga",
    action: "files.edit",
    input: { path: "./prod/app.yaml", old: "30", new: "60" },
  };

  it("passes with no database and no secret, from a file as Windows saves it", async () => {
    const tests = [
      {
        ...edit,
        expect: { effect: "Approve", rule: "prod", approvers: { role: "admin", count: 1 } },
      },
      { ...remove, at: "2026-03-05 23:59", expect: "confirm" },
      { ...remove, at: "2026-03-05T23:00:00Z", expect: "deny" },
      { role: "operator", action: "own.action", risk: "destructive", expect: "approve" },
    ];
    const { code, stderr } = await run(`\ufeff${stringify({ tests }).replaceAll("\n", "\r\n")}`);
    expect([code, stderr]).toEqual([0, "4 tests: 4 passed, 0 failed.\n"]);
  });

  it("fails on a wrong effect, rule or count, a broken rule, or an unknown action", async () => {
    const { code, stdout } = await run(
      stringify([
        { ...edit, expect: "confirm" },
        { ...edit, expect: { effect: "approve", rule: "other" } },
        { ...edit, expect: { effect: "approve", approvers: { count: 2 } } },
        { role: "admin", action: "deploy", risk: "write", expect: "deny" },
        { role: "admin", action: "files.edti", expect: "deny" },
      ]),
    );
    expect(code).toBe(1);
    expect(jsonLines(stdout).map(({ fault }) => fault)).toEqual([
      expect.stringContaining("Expected confirm, and got approve by 1 admin"),
      expect.stringContaining("Expected the rule other"),
      expect.stringContaining("Expected approvers"),
      expect.stringContaining("The rule typo failed"),
      expect.stringContaining('Did you mean "files.edit"'),
    ]);
  });
});

describe("sayso policy replay", () => {
  it("lists the past intents that a candidate decides differently, and changes nothing", async () => {
    const team = await setUpTeam({ files, project });
    for (const path of ["app.yaml", "prod/app.yaml"]) {
      await team.cardAfter(() =>
        team.chat.slash("olga", `run files.edit path=${path} old=30 new=60`),
      );
    }
    await team.chat.slash("vic", "run files.write path=new content=x");
    await team.whispered("vic", "is a viewer");
    const replay = async (text) => {
      writeInto(team.folder, "candidate.yaml", text);
      const found = await team.shell(["policy", "replay", join(team.folder, "candidate.yaml")]);
      return found.map(({ summary, was, wouldBe }) => [summary, was.effect, wouldBe.effect]);
    };

    const current = readFileSync(join(team.folder, "sayso.yaml"), "utf8");
    expect(await replay(current)).toEqual([]);
    const rule = {
      id: "small",
      when: 'input.path == "app.yaml" && changes.added == 1',
      effect: "allow",
    };
    expect(await replay(stringify({ rules: [rule] }))).toEqual([
      ["Edit app.yaml", "confirm", "allow"],
      ["Edit prod/app.yaml", "approve", "confirm"],
    ]);
    expect(await replay(current.replace("viewer", "operator"))).toEqual([
      ["files.write", "deny", "confirm"],
    ]);
    await expect(replay("policy:\n  ruels: []")).rejects.toThrow(/candidate\.yaml:2: .*"rules"/);

    await team.chat.say({ from: "ada", text: "/policy replay /etc/hostname" });
    await team.whispered("ada", "Run this in a shell");
    expect(team.read()).toBe(APP_YAML);
  });
});

describe("a policy with a mistake", () => {
  it.each([
    [
      'policy:\n  rules:\n  - id: r\n    effect: deny\n    when: !input.force && risk == "write"',
      /sayso.yaml:7: .*in quotes/,
    ],
    ["policy:\n  rules:\n  - id: r\n    effect: deny\n    when: ! requester.linked", /in quotes/],
    [
      "members:\n  slack:U0ANA:\n    role: admin\n    actions:\n      # - files.read",
      /actions: is empty/,
    ],
  ])("is refused where YAML would read it as a looser one: %j", (text, message) => {
    const indented = text.replace(/^/gm, "    ");
    const folder = scratchFolder({ "sayso.yaml": `projects:\n  ops:\n${indented}` });
    expect(() => loadConfig(join(folder, "sayso.yaml"), {})).toThrow(message);
  });

  const rule = (more) => ({ rules: [{ id: "r", effect: "deny", ...more }] });
  it.each([
    [rule({ when: "changes.cuont > 1" }), /rules\.0\.when: bad CEL: .*cuont/],
    [rule({ when: 'changes.count > "1"' }), /bad CEL/],
    [rule({ when: "changes.count" }), /gives int, not true or false/],
    [rule({ when: 'action.matches("a")' }), /Use glob/],
    [rule({ when: `${"(".repeat(300)}true${")".repeat(300)}` }), /bad CEL/],
    [rule({ when: null }), /when: is empty/],
    [rule({ when: 'risk == "destrutive"' }), /risk is never "destrutive"/],
    [rule({ when: 'local.weekday in ["thu", "friday"]' }), /never "friday"/],
    [rule({ actions: "files.edit, files.delete" }), /several as a list/],
    [rule({ actions: null }), /actions: is empty/],
    [rule({ effect: "approve", approvers: { count: null } }), /count: is empty/],
    [{ limits: { windows: { from: "09:00", to: null } } }, /to: is empty/],
    [rule({ id: "default" }), /uses itself/],
    [rule({ approvers: { count: 2 } }), /only goes with/],
    [rule({ effect: "approve", approvers: { role: "viewer" } }), /one of operator, admin/],
    [rule({ effect: "approve", approvers: { group: "sre" } }), /identity\.oidc/],
    [{ rules: [...rule().rules, ...rule().rules] }, /used twice/],
    [{ limits: { windows: { days: "fry" } } }, /"fry" is not a day/],
    [{ limits: { windows: { from: "9am" } } }, /time of day/],
    [{ limits: { actions: { a: { dailyTokens: 1 } } } }, /unknown key "dailyTokens"/],
    [{ remindAfter: "2d" }, /shorter than expiresAfter/],
    [{ escalate: { after: "1h" } }, /needs `people` or a `channel`/],
  ])("is refused at load: %j", (policy, message) => {
    const folder = scratchFolder({ "sayso.yaml": stringify({ projects: { ops: { policy } } }) });
    const load = () => loadConfig(join(folder, "sayso.yaml"), {});
    expect(load).toThrow(message);
    expect(load).toThrow(/sayso\.yaml:\d+: projects\.ops\.policy/);
  });
});

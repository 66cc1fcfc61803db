import { describe, expect, it } from "vitest";
import { sha256 } from "../../src/domain/json.ts";
import { startDiscord } from "../support/discord/stand-in.ts";
import { writeInto } from "../support/executable.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { APP_YAML, call, edit, eventually, setUpTeam } from "../support/team.ts";

const TWO_ADMINS = {
  id: "prod-needs-two",
  when: 'changes.targets.exists(t, t.startsWith("file:prod/"))',
  effect: "approve",
  approvers: { role: "admin", count: 2 },
  message: "It changes production.",
};
const EDIT_PROD = edit("timeout: 30", "timeout: 60", "x/../prod/app.yaml");
const files = { "prod/app.yaml": APP_YAML, "x/keep": "" };
const withRules = (rules, more = {}) => ({ policy: { rules }, ...more });
const SET = call("flags_set", { flag: "beta" });

describe("a rule that asks for two admins", () => {
  it("shows itself, the votes and who may still approve, and runs at the second vote", async () => {
    const team = await setUpTeam({ files, project: () => withRules([TWO_ADMINS]) });
    await team.chat.say({ from: "ali", text: "/whoami" });
    await team.sees("You are");
    const card = await team.ask("olga", EDIT_PROD);
    expect(card.text).toContain("rule prod-needs-two): It changes production.");
    expect(card.text).toContain("2 admins other than Olga: 0 of 2 so far");
    expect(card.buttons).toEqual(["Approve", "Reject", "Edit", "Cancel"]);

    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "1 of 2 so far");
    expect(card.text).toMatch(/May approve: Ali · /);
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", "already approved");
    await team.chat.click("omar", card, "Approve");
    await team.whispered("omar", "It needs 2 admins");
    expect(team.read("prod/app.yaml")).toBe(APP_YAML);

    await team.chat.click("ali", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read("prod/app.yaml")).toContain("timeout: 60");

    await team.sees("Done.");
    const own = await team.ask("ada", edit("retries: 3", "retries: 4", "prod/app.yaml"));
    expect(own.text).toContain("Too few eligible people");
    await team.chat.click("ada", own, "Approve");
    await team.whispered("ada", "cannot approve your own");
  });
});

describe("a card that needs a second person", () => {
  it("reaches an approver on the other platform, with its whole diff", async () => {
    const discord = await startDiscord();
    const team = await setUpTeam({
      platform: "slack",
      env: discord.env,
      files: { "long.txt": "line\n".repeat(300) },
      project: (team) => ({ members: { ...team.members(), [discord.account("dora")]: "admin" } }),
    });
    await discord.connect(team.url);
    const card = await team.ask("olga", call("files_delete", { path: "long.txt" }));
    const copy = await eventually(() => discord.posts.find(({ buttons }) => buttons.length > 0));
    expect(copy.channel).toBe("@dora");
    expect(discord.posts[0].file.text).toContain("-line\n".repeat(300));
    expect(team.chat.posts.filter(({ channel }) => channel.startsWith("@"))).toEqual([]);

    expect(copy.text).toContain("Asked by Olga (Slack)");
    expect(copy.links).toEqual([expect.stringContaining("/archives/C0OPS/")]);

    await discord.click("dora", copy, "Approve");
    await team.becomes(card, "Done");
    expect(card.text).toContain("Approved by Dora (Discord)");
    await team.stop();
    await discord.close();
    expect([team.read("long.txt"), discord.violations]).toEqual([null, []]);
  });
});

describe("rules", () => {
  it("give two roles in one thread each their own decision", async () => {
    const rules = [{ id: "admins", when: 'requester.role == "admin"', effect: "allow" }];
    const team = await setUpTeam({ project: () => withRules(rules) });
    const write = (path) => call("files_write", { path, content: "x" });
    const { thread } = await team.ask("olga", write("olga"));

    team.model.script(write("ada"));
    await team.chat.say({ from: "ada", text: "mine too", thread });
    await team.sees("(rule admins, policy");
    await team.sees("Done.");
    team.model.script(write("vic"));
    await team.chat.say({ from: "vic", text: "and mine", thread });
    await team.sees("files.write needs an operator, and Vic is a viewer");
    expect(["olga", "ada", "vic"].map((name) => team.read(name))).toEqual([null, "x", null]);
  });

  it("see the input with its defaults, and deny before a preview where they can", async () => {
    const { actions, hooks } = flagActions();
    const previewed = [];
    hooks.preview = async (flag) => void previewed.push(flag);
    const rule = {
      id: "slowly",
      when: "input.percent > 50",
      effect: "deny",
      message: "Go slowly.",
    };
    const team = await setUpTeam({ actions, project: () => withRules([rule]) });
    await team.chat.slash("ada", "run flags.set flag=beta");
    await team.whispered("ada", "Go slowly. (rule slowly, policy");
    expect(previewed).toEqual([]);
  });

  it("can hold back a read, or a preview's answer, until it is approved", async () => {
    const { actions } = flagActions({
      preview: () => ({ summary: "Look", changes: [], output: "the answer" }),
    });
    const rules = [{ id: "private", actions: ["files.read", "flags.*"], effect: "approve" }];
    const team = await setUpTeam({ actions, project: () => withRules(rules) });
    for (const [text, output] of [
      ["/run files.read path=app.yaml", "timeout: 30"],
      ["/run flags.set flag=beta", "the answer"],
    ]) {
      const card = await team.cardAfter(() => team.chat.say({ from: "olga", text }));
      expect(JSON.stringify(team.chat.posts)).not.toContain(output);
      await team.chat.click("ada", card, "Approve");
      await team.sees(output, ({ thread }) => thread === card.thread);
    }
  });
});

describe("between the vote and the run", () => {
  /** Changes the settings while the approved step is being previewed for the last time. */
  async function changeAfterVote(change) {
    const { actions, hooks, runs } = flagActions({ risk: "destructive" });
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", SET);
    const { reached, release } = holdUp(hooks, "preview");
    await team.chat.click("ada", card, "Approve");
    await reached;
    await team.reconfigure(change(team));
    release();
    return { team, card, runs };
  }

  it("a voter's lost role makes it ask again", async () => {
    const { team, card, runs } = await changeAfterVote(({ members }) => ({
      members: members({ ada: "operator" }),
    }));
    await team.becomes(card, "Stale");
    expect((await team.sees("It replaces the stale card")).text).toContain("0 of 1 so far");
    expect(runs).toEqual([]);
  });

  it("a requester's lost role denies it", async () => {
    const { team, card, runs } = await changeAfterVote(({ members }) => ({
      members: members({ olga: "viewer" }),
    }));
    await team.becomes(card, "no longer allowed");
    expect(runs).toEqual([]);
  });

  it("a tighter rule makes it ask again, under the new policy", async () => {
    const rules = [{ id: "two", effect: "approve", approvers: { count: 2 } }];
    const { team, runs } = await changeAfterVote(() => withRules(rules));
    expect((await team.sees("It replaces the stale card")).text).toContain("0 of 2 so far");
    expect(runs).toEqual([]);
  });

  it("a new deny rule stops it", async () => {
    const rules = [{ id: "freeze", when: "changes.count > 0", effect: "deny" }];
    const { team, card, runs } = await changeAfterVote(() => withRules(rules));
    await team.becomes(card, "(rule freeze, policy");
    expect(runs).toEqual([]);
  });
});

describe("a saved sayso.yaml", () => {
  it("names each decision's policy, whose text is stored without secrets or other projects", async () => {
    const config = { projects: { hr: { channels: [], members: { "slack:U0HR": "admin" } } } };
    const team = await setUpTeam({ config: () => config, env: { WORD: "hunter2" } });
    await team.ask("olga");
    const when = ['input.path == "$', '{WORD}"'].join("");
    await team.reconfigure(withRules([{ id: "word", when, effect: "deny" }]), config);
    const card = await team.ask("olga");

    const events = await team.audit();
    const of = (type) => events.filter((event) => event.type === type);
    const ids = of("intent.decided").map(({ payload }) => payload.decision.policy);
    expect(of("policy.loaded").map(({ payload }) => payload.policy)).toEqual(ids);
    expect(card.text).not.toContain(ids[1]);
    const [[first], [second]] = await Promise.all(
      ids.map((id) => team.shell(["policy", "show", id])),
    );
    expect([first.inForce, second.inForce]).toEqual([false, true]);
    expect(sha256(second.text)).toMatch(new RegExp(`^${ids[1]}`));
    expect(second.text).toContain(when);
    expect(JSON.stringify(events)).not.toMatch(/hunter2|U0HR/);
  });

  it("that is broken leaves the last good one in force, and tells the admins once", async () => {
    const rules = [{ id: "frozen", actions: "files.edit", effect: "deny" }];
    const settings = ({ chat }) => withRules(rules, { adminChannel: chat.channel("alerts") });
    const team = await setUpTeam({ project: settings });
    if (team.env.DATABASE_URL) await team.start();
    const mistakes = { projects: { hr: { channels: [], secretKey: 1 } } };
    team.writeConfig(
      withRules([{ id: "typo", when: "chnages.count > 1", effect: "deny" }]),
      mistakes,
    );
    const alert = await team.sees("saved with a mistake");
    expect(alert.channel).toBe("alerts");
    expect(alert.text).toMatch(/sayso\.yaml:\d+: projects\.ops\.policy\.rules\.0\.when: .*chnages/);
    expect(alert.text).not.toMatch(/secretKey|projects\.hr/);
    await team.chat.slash("ada", "run files.edit path=app.yaml old=30 new=60");
    await team.whispered("ada", "rule frozen");

    await team.reconfigure(settings(team));
    await team.sees("loads again");
    await team.stop();
    expect(team.chat.posts.filter(({ channel }) => channel === "alerts")).toHaveLength(2);
  });

  it("that is broken goes to the admins by DM where there is no channel for them", async () => {
    const team = await setUpTeam();
    writeInto(team.folder, "sayso.yaml", "projects: [");
    await team.sees("not valid YAML", ({ channel }) => channel === "@ada");
    await team.sees("not valid YAML", ({ channel }) => channel === "@ali");
    expect(team.chat.posts).toHaveLength(2);
  });
});

import { describe, expect, it } from "vitest";
import { onEachDatabase } from "../support/database.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const HOUR = 3_600_000;

async function teamWithFlags({ rules = [], risk = "destructive", ...options } = {}) {
  const flags = flagActions({ risk });
  const project = () => ({ policy: { rules } });
  const team = await setUpTeam({ actions: flags.actions, project, ...options });

  /** Resolves with the first post that answers it. */
  async function set(from, input) {
    const { thread } = await team.chat.say({ from, text: `/run flags.set ${input}` });
    return team.sees("", (post) => post.thread === thread);
  }
  async function grant(terms = "") {
    await team.chat.slash("ada", `grants add ${team.chat.account("olga")} flags.set ${terms}`);
    return /grant (\w+)\)/.exec(await team.whispered("ada", "Allowed"))[1];
  }
  return { team, set, grant, ...flags };
}

const isCard = ({ buttons }) => buttons.includes("Approve");

describe("a grant", () => {
  it("spares one person the default's card, under its condition, for its uses", async () => {
    const rules = [{ id: "core", when: 'input.flag == "core"', effect: "approve" }];
    const { team, set, grant, runs } = await teamWithFlags({ rules });
    const id = await grant('--uses 2 --for 2h --when "input.percent <= 10"');

    expect((await set("olga", "flag=a percent=5")).text).toContain(`Grant ${id} allows it.`);
    expect(isCard(await set("olga", "flag=b percent=50"))).toBe(true);
    expect(isCard(await set("omar", "flag=c percent=5"))).toBe(true);
    expect((await set("olga", "flag=core percent=5")).text).toContain("rule core");
    await team.chat.slash("olga", "grants");
    await team.whispered("olga", "1 of 2 uses left");
    await team.chat.slash("omar", "grants");
    await team.whispered("omar", "No grant is in force");

    await set("olga", "flag=d percent=5");
    expect(isCard(await set("olga", "flag=e percent=5"))).toBe(true);
    expect(runs).toEqual(["a", "d"]);
    const types = (await team.auditTypes()).filter((type) => type.startsWith("grant."));
    expect(types).toEqual(["grant.given", "grant.used", "grant.used"]);
  });

  it("comes from an admin's click on Allow for 1 hour, and ends after it", async () => {
    const { team, set, runs } = await teamWithFlags({ risk: "write" });
    const card = await set("olga", "flag=a");
    await team.chat.click("olga", card, "Allow for 1 hour");
    await team.whispered("olga", "Only an admin");
    await team.chat.click("ada", card, "Allow for 1 hour");
    await team.becomes(card, "Done");

    expect(isCard(await set("olga", "flag=a percent=5"))).toBe(false);
    team.moveClock(HOUR);
    expect(isCard(await set("olga", "flag=a percent=6"))).toBe(true);
    expect(runs).toEqual(["a", "a"]);
  });

  it("that is revoked before the step starts no longer stands for a vote", async () => {
    const { team, grant, runs, hooks } = await teamWithFlags();
    const id = await grant();
    let held;
    hooks.preview = async () => {
      held = holdUp(hooks, "preview");
    };
    await team.chat.say({ from: "olga", text: "/run flags.set flag=a" });
    await (await eventually(() => held)).reached;
    await team.chat.slash("ada", `grants revoke ${id.toUpperCase()}`);
    await team.whispered("ada", "Revoked");
    await team.cardAfter(held.release);
    expect(runs).toEqual([]);
  });

  it("to oneself ends with one's admin role", async () => {
    const { team, set } = await teamWithFlags();
    await team.chat.slash("ada", `grants add ${team.chat.account("ada")} flags.set --for 365d`);
    await team.whispered("ada", "Allowed");
    expect(isCard(await set("ada", "flag=a"))).toBe(false);
    await team.reconfigure({ members: team.members({ ada: "operator" }) });
    expect(isCard(await set("ada", "flag=b"))).toBe(true);
  });

  it("is refused with the reason where it could do nothing", async () => {
    const { team } = await teamWithFlags();
    const { account } = team.chat;
    for (const [from, words, why] of [
      ["olga", `add ${account("olga")} flags.set`, "Only an admin"],
      ["ada", `add ${account("vic")} flags.set`, "gives no role"],
      ["ada", `add ${account("olga")} flag.set`, 'Did you mean "flags.set"'],
      ["ada", `add ${account("olga")} flags.set --when inptu.a`, "bad CEL"],
      ["ada", "revoke nothing", "No grant"],
    ]) {
      await team.chat.slash(from, `grants ${words}`);
      await team.whispered(from, why);
    }
    expect(await team.shell(["grants"])).toEqual([[]]);
  });
});

onEachDatabase(
  "a grant's uses",
  (database) => {
    it("are exact when many intents arrive at once", async () => {
      const { team, grant, runs } = await teamWithFlags({ database });
      await grant("--uses 3");
      const say = (flag) => team.chat.say({ from: "olga", text: `/run flags.set flag=${flag}` });
      await Promise.all([..."abcdefgh"].map(say));
      await eventually(() => team.chat.posts.filter(isCard).length === 5 && runs.length >= 3);
      await team.stop();
      expect(runs).toHaveLength(3);
    });
  },
  { racing: true },
);

describe("pause", () => {
  it("stops new work, votes, the model, and approved work that has not started", async () => {
    const { team, set, runs, hooks } = await teamWithFlags();
    const [first, second, third] = [
      await set("olga", "flag=a"),
      await set("olga", "flag=b"),
      await set("olga", "flag=c"),
    ];
    const holds = [];
    for (const card of [first, second]) {
      holds.push(holdUp(hooks, "preview"));
      await team.chat.click("ada", card, "Approve");
      await holds.at(-1).reached;
    }
    await team.chat.slash("olga", "pause");
    await team.whispered("olga", "Only an admin");
    await team.chat.slash("ada", "pause disk is full");
    await team.whispered("ada", "2 approved cards");
    for (const { release } of holds) release();
    await team.becomes(first, "held while the project is paused");
    await team.becomes(second, "held while the project is paused");

    await team.chat.click("ali", third, "Approve");
    await team.whispered("ali", "paused (disk is full)");
    await team.chat.slash("omar", "run files.list");
    await team.whispered("omar", "paused");
    await team.chat.say({ from: "vic", text: "hello" });
    await team.sees("paused", ({ thread }) => ![first.thread, second.thread].includes(thread));
    await team.chat.click("ada", second, "Cancel");
    await team.stop();
    await team.start();
    expect([runs, team.model.requests]).toEqual([[], []]);

    await team.chat.slash("ada", "resume");
    await team.becomes(first, "Done");
    await team.stop();
    expect(runs).toEqual(["a"]);
    expect(await team.auditTypes()).toEqual(
      expect.arrayContaining(["project.paused", "project.resumed"]),
    );
  });

  it("stops a read whose preview was under way", async () => {
    const flags = flagActions({
      risk: "read",
      preview: async () => {
        await flags.hooks.preview();
        return { summary: "Look", changes: [] };
      },
    });
    const team = await setUpTeam(flags);
    const { reached, release } = holdUp(flags.hooks, "preview");
    await team.chat.slash("olga", "run flags.set flag=a");
    await reached;
    await team.shell(["pause"]);
    release();
    await team.whispered("olga", "paused");
    expect(flags.runs).toEqual([]);
  });

  it("lets a step under way finish, and holds the next", async () => {
    const { team, runs, hooks } = await teamWithFlags();
    const calls = [..."ab"].flatMap((flag) => call("flags_set", { flag }).calls);
    const card = await team.ask("olga", { calls });
    const { reached, release } = holdUp(hooks, "run");
    await team.chat.click("ada", card, "Approve");
    await reached;
    await team.shell(["pause"]);
    release();
    await team.becomes(card, "held");
    await team.chat.click("olga", card, "Cancel");
    await team.becomes(card, "Cancelled: the rest did not run");
    expect(runs).toEqual(["a"]);
  });
});

import { describe, expect, it, onTestFinished } from "vitest";
import { hasPostgres } from "../support/database.ts";
import { startDiscord } from "../support/discord/stand-in.ts";
import { setUpSso } from "../support/oidc.ts";
import { APP_YAML, call, eventually } from "../support/team.ts";

const DELETE = call("files_delete", { path: "app.yaml" });
const OWN_REQUEST = "You cannot approve your own request.";

describe("accounts that are linked to one subject", () => {
  it("are one person on Slack and Discord, even after unlinking", async () => {
    const discord = await startDiscord();
    onTestFinished(async () => {
      await discord.close();
      expect(discord.violations).toEqual([]);
    });
    const team = await setUpSso({
      platform: "slack",
      people: { kim: {}, other: {}, guest: { groups: ["sre"] } },
      env: discord.env,
      project: ({ chat, members }) => ({
        channels: [chat.channel("ops"), discord.channel("ops")],
        approvalsChannel: chat.channel("ops"),
        members: { ...members(), [discord.account("olga")]: "operator" },
      }),
    });
    await discord.connect(team.url);
    expect(await team.link("guest", { chat: discord })).toContain("You have no role in ops.");

    async function adaClicks(card) {
      const earlier = team.chat.whispersTo("ada").length;
      await team.chat.click("ada", card, "Approve");
      return eventually(() => team.chat.whispersTo("ada")[earlier]);
    }

    // One human is Olga, an operator on Discord, and Ada, an admin on Slack.
    team.model.script(DELETE);
    const card = await team.cardAfter(() => discord.say({ from: "olga", text: "delete it" }));
    await team.link("ada", { as: "kim" });
    const linked = await team.link("olga", { as: "kim", chat: discord });
    expect(linked).toContain(`${discord.account("olga")}, ${team.chat.account("ada")}`);
    expect(linked).toMatch(/Your role in ops: .*admin/);
    expect(await adaClicks(card)).toContain(OWN_REQUEST);
    expect(await team.link("ada", { as: "other" })).toContain('send "/sayso unlink" first');
    expect(await team.link("ada", { as: "kim" })).toContain("Linked.");

    expect(await team.command("olga", "unlink", discord)).toContain(team.chat.account("ada"));
    expect(await team.command("olga", "whoami", discord)).toContain("Your role in ops: operator.");
    expect(await adaClicks(card)).toContain(OWN_REQUEST);
    await team.command("ada", "unlink");
    await team.link("ada", { as: "other" });
    expect(await adaClicks(card)).toContain(OWN_REQUEST);
    expect(team.read()).toBe(APP_YAML);
  });

  it("are one person while linked, and when they were never linked at the same time", async () => {
    const team = await setUpSso({ people: { kim: {}, lee: {} } });
    const card = await team.ask("olga", DELETE);
    await team.link("olga", { as: "kim" });
    await team.link("ada", { as: "kim" });
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", OWN_REQUEST);

    // Ali and Olga share no subject, but each has shared one with Ada.
    await team.link("ali", { as: "lee" });
    await team.command("ali", "unlink");
    await team.command("olga", "unlink");
    await team.command("ada", "unlink");
    await team.link("ada", { as: "lee" });
    await team.chat.click("ali", card, "Approve");
    await team.whispered("ali", OWN_REQUEST);
    expect(team.read()).toBe(APP_YAML);
  });
});

describe("a login", () => {
  it("gives guests and outsiders nothing, and is recorded only where it matters", async () => {
    const team = await setUpSso({
      people: {
        guest: { groups: ["sre"] },
        outsider: { groups: ["sre"] },
        sam: { groups: ["dev"] },
      },
      project: ({ members }) => ({ members: members({ outsider: "viewer" }) }),
      config: () => ({ projects: { sales: { channels: [] } } }),
    });
    expect(await team.link("guest")).toContain("You have no role in ops.");
    expect(await team.link("outsider")).toContain("Your role in ops: viewer.");
    expect(await team.link("sam")).toContain("Your role in ops: operator.");

    const subjects = async (project) =>
      (await team.identityEvents(project)).map(({ payload }) => payload.subject);
    expect(await subjects("ops")).toEqual(["outsider", "sam"]);
    expect(await subjects("sales")).toEqual([]);
    expect(await subjects("_server")).toEqual(["guest"]);
  });

  it("is needed for proposing and voting when identity is required", async () => {
    const team = await setUpSso({ people: { olga: {}, ada: {} }, identity: { required: true } });
    expect(await team.command("olga", "whoami")).toContain("you must first sign in");
    await team.chat.say({ from: "olga", text: "/run files.delete path=app.yaml" });
    const said = () => [
      ...team.chat.whispersTo("olga"),
      ...team.chat.posts.map(({ text }) => text),
    ];
    await eventually(() => said().some((text) => text.includes("needs a linked identity")));

    await team.link("olga");
    const card = await team.ask("olga", DELETE);
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", "needs a linked identity");
    expect(team.read()).toBe(APP_YAML);

    await team.link("ada");
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toBeNull();
  });

  it.skipIf(!hasPostgres)("is no way out of an admin's suspension", async () => {
    const team = await setUpSso({ people: { olga: {} } });
    await team.link("olga");
    await team.database.query("insert into suspensions values ($1, 'admin', 'ops')", [
      team.chat.account("olga"),
    ]);
    for (const command of ["link", "link 000-000-000", "unlink"]) {
      expect(await team.command("olga", command)).toContain("Your access to Sayso is suspended.");
    }
    expect(await team.link("sam", { as: "olga" })).toContain("whose access is suspended");
  });
});

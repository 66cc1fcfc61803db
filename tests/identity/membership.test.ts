import { describe, expect, it } from "vitest";
import { defineAction, z } from "../../dist/index.js";
import { setUpHooks } from "../automation/webhooks/rig.ts";
import { clientOf, READ } from "../http/api/client.ts";
import { signIn } from "../http/console/rig.ts";
import { agentOf } from "../http/mcp/agent.ts";
import { hasPostgres } from "../support/database.ts";
import { APP_YAML, call, eventually, RAISE_TIMEOUT } from "../support/team.ts";

const LOOK_UP = "GET /guilds/{guild_id}/members/{user_id}";

/** Sam and Sue have no role but the one from `everyone`. */
const setUp = (platform, role, { policy = undefined, ...options } = {}) =>
  setUpHooks({
    platform,
    project: ({ chat }) => ({ everyone: { [chat.audience]: role }, policy }),
    ...options,
  });

/** No event tells Sayso of it. */
function leave({ chat }, person) {
  if (chat.platform === "discord") chat.world.departed.add(person);
  else chat.changeQuietly(person, { is_restricted: true });
}

describe.each(["discord", "slack"])("somebody who is no longer a member on %s", (platform) => {
  it("has their open card denied", async () => {
    const team = await setUp(platform, "operator");
    const card = await team.ask("sam");
    leave(team, "sam");
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "Denied");
    expect(team.read()).toBe(APP_YAML);
  });

  it("loses their token, their console and their webhook", async () => {
    const team = await setUp(platform, "admin");
    await team.reconfigure({ members: {}, everyone: { [team.chat.audience]: "admin" } });
    const hook = await team.create("webhooks create hello bearer --prompt hello");
    const api = await clientOf(team, "ci", { by: "sam" });
    const agent = await agentOf(team, "sam");
    const browser = await signIn(team, "sue");
    expect((await api.post("intents", READ)).status).toBe(200);
    expect((await browser.get("/console/p/ops/audit")).status).toBe(200);

    for (const person of ["ada", "sam", "sue"]) leave(team, person);
    await expect(agent.tools()).rejects.toThrow("has no role");
    expect((await api.post("intents", READ)).refusal).toBe("403 forbidden");
    expect((await browser.get("/console/p/ops/audit")).status).toBe(404);
    await hook.send({});
    await eventually(async () => (await team.auditTypes()).includes("webhook.paused"));
    expect(await team.runs()).toEqual([]);
  });
});

// Each of these asks the bot the same question as above, so one platform is enough.
describe("somebody who is no longer a member", () => {
  const platform = "discord";

  it("has no vote that counts", async () => {
    const policy = { rules: [{ id: "two", effect: "approve", approvers: { count: 2 } }] };
    const team = await setUp(platform, "admin", { policy });
    const card = await team.ask("olga");
    await team.chat.click("sue", card, "Approve");
    await team.becomes(card, "Approved by Sue");
    leave(team, "sue");
    const fresh = await team.cardAfter(() => team.chat.click("ada", card, "Approve"));
    expect(fresh.text).toContain("0 of 2");
    expect(team.read()).toBe(APP_YAML);
  });

  it("gets no more from the agent when their card is rejected", async () => {
    const team = await setUp(platform, "operator");
    const card = await team.ask("sam");
    leave(team, "sam");
    await team.chat.click("ada", card, "Cancel");
    await team.sees("You no longer have a role in this project");
    expect(team.model.requests).toHaveLength(1);
  });

  it.runIf(hasPostgres)("has their schedule paused", async () => {
    const team = await setUp(platform, "operator", {
      policy: { rules: [{ id: "all", effect: "allow" }] },
    });
    const text = '/run schedule.create name=nightly cron="0 3 1 1 *" text=hello';
    await team.chat.say({ from: "sam", text });
    await team.sees("succeeded");
    leave(team, "sam");
    await team.database.query("update schedules set next_at = now()");
    await team.hurryRecovery();
    await team.sees("is paused. Its owner has lost access");
    expect(await team.runs()).toEqual([]);
  });

  it("has their workflow ended between two steps", async () => {
    const policy = { rules: [{ id: "save", actions: ["workflow.save"], effect: "allow" }] };
    const run = () => void leave(team, "sam");
    const quit = { name: "quit", description: "Leave.", risk: "read", input: z.object({}), run };
    const team = await setUp(platform, "operator", { policy, actions: [defineAction(quit)] });
    const steps = [{ action: "quit" }, { action: "files.list" }, { post: "It went on." }];
    const saved = JSON.stringify({ name: "two", yaml: JSON.stringify({ steps }) });
    await team.chat.say({ from: "olga", text: `/run workflow.save ${saved}` });
    await team.sees("succeeded");
    await team.chat.say({ from: "sam", text: "/run workflow.run name=two" });
    await team.sees("Sam has no role in this project");
    expect(await team.runs()).toEqual(["denied"]);
  });

  it.runIf(hasPostgres)("is found out by an executor, which has no chat token", async () => {
    const team = await setUp(platform, "operator", { start: false });
    const { DATABASE_URL, SAYSO_SECRET } = team.env;
    await team.start({ only: "gateway" });
    const { connect } = team.chat;
    team.chat.connect = async () => {};
    await team.start({ only: "executor", env: { PORT: "0", DATABASE_URL, SAYSO_SECRET } });
    team.chat.connect = connect;
    await eventually(async () => (await team.answer("ada", "actions")).includes("files.edit"));

    const [sams, sues] = [await team.ask("sam"), await team.ask("sue")];
    leave(team, "sam");
    await team.chat.click("ada", sams, "Approve");
    await team.becomes(sams, "Denied");
    expect(team.read()).toBe(APP_YAML);
    await team.chat.click("ada", sues, "Approve");
    await team.becomes(sues, "Done");
  });
});

it("stops the card of a named member whose deactivation Slack did not report", async () => {
  const team = await setUp("slack", "viewer");
  const card = await team.ask("olga");
  team.chat.changeQuietly("olga", { deleted: true });
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "Its requester was suspended.");
  expect(team.read()).toBe(APP_YAML);
});

it("refuses a DM as soon as its sender has left the Discord server", async () => {
  const team = await setUp("discord", "viewer");
  const read = { from: "sam", text: "/run files.read path=app.yaml", dm: true };
  await team.chat.say(read);
  await team.sees("timeout: 30");
  leave(team, "sam");
  await team.chat.say(read);
  await team.sees("no role");
  await team.stop();
  expect(team.chat.posts.filter(({ text }) => text.includes("timeout: 30"))).toHaveLength(1);
});

it("holds a card while Discord cannot say, unless its people have their roles by name", async () => {
  const team = await setUp("discord", "operator");
  const card = await team.ask("sam", RAISE_TIMEOUT);
  const named = await team.ask("olga", call("files_write", { path: "a.txt", content: "a" }));
  team.chat.world.broken.add(LOOK_UP);
  await team.chat.click("ada", card, "Approve");
  await team.chat.click("ada", named, "Approve");
  await team.becomes(named, "Done");
  await team.becomes(card, "could not confirm with Discord that Sam is still a member");
  expect(team.read()).toBe(APP_YAML);

  team.chat.world.broken.delete(LOOK_UP);
  await team.becomes(card, "Done");
  expect(card.text).not.toContain("could not confirm");
});

it("lets a card be cancelled while Discord cannot say, which frees its file", async () => {
  const team = await setUp("discord", "operator");
  const card = await team.ask("sam", RAISE_TIMEOUT);
  const named = await team.ask("olga", RAISE_TIMEOUT);
  team.chat.world.broken.add(LOOK_UP);
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "could not confirm with Discord");
  expect(card.buttons).toEqual(["Cancel"]);
  await team.chat.click("ada", card, "Cancel");
  await team.becomes(card, "Cancelled: nothing ran");
  await team.chat.click("ada", named, "Approve");
  await team.becomes(named, "Done");
});

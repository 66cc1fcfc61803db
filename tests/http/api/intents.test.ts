import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { describe, expect, it } from "vitest";
import { flagActions } from "../../support/flags.ts";
import { hasProgram } from "../../support/programs.ts";
import { APP_YAML, eventually, setUpTeam } from "../../support/team.ts";
import { clientOf, flag, RAISE, READ } from "./client.ts";

const MANUAL = readFileSync(new URL("../../../docs/reference/api.md", import.meta.url), "utf8");
const [, RECIPE] = /```bash\n(.*?)```/s.exec(MANUAL);

describe.skipIf(!["curl", "jq"].every(hasProgram))("the manual's CI recipe", () => {
  it("asks a human, and waits for the answer", async () => {
    const team = await setUpTeam({ platform: "discord" });
    const { token } = await clientOf(team, "ci");
    const build = (id) => {
      const given = { SAYSO_URL: team.url, SAYSO_TOKEN: token, BUILD_ID: id };
      const env = { PATH: process.env.PATH, CHANNEL: team.chat.channel("ops"), ...given };
      return promisify(execFile)("bash", ["--norc", "-c", RECIPE], { env }).catch(
        (failure) => failure,
      );
    };
    async function decide(id, button) {
      let job;
      const card = await team.cardAfter(() => {
        job = build(id);
      });
      expect(card.text).toContain("through the API token ci");
      expect(card.buttons).toEqual(["Approve", "Reject", "Cancel"]);
      await team.chat.click("ali", card, button);
      if (button === "Reject") await team.chat.submitReason("ali", "Not today");
      return job;
    }

    const rejected = { code: 1, stdout: "rejected: Rejected by Ali: Not today\n" };
    expect(await decide("1", "Reject")).toMatchObject(rejected);
    const approved = await decide("2", "Approve");
    expect(approved).toEqual({ stdout: expect.stringMatching(/^succeeded/), stderr: "" });
    expect(await build("2")).toEqual(approved);
    expect(team.read()).toContain("timeout: 60");
    expect(await build("3")).toMatchObject({
      code: 22,
      stderr: expect.stringContaining("refused"),
    });
  });
});

it("runs reads, plans and allowed changes, and follows a stale card", async () => {
  const { actions } = flagActions({ run: ({ flag }) => `set ${flag}` });
  const rules = [{ id: "free", actions: "flags.set", effect: "allow" }];
  const project = ({ chat }) => ({ approvalsChannel: chat.channel("ops"), policy: { rules } });
  const team = await setUpTeam({ actions, project });
  const api = await clientOf(team, "ci");

  const listed = (await api.get("actions")).body.actions;
  const effects = Object.fromEntries(listed.map(({ name, effect }) => [name, effect]));
  expect(effects).toMatchObject({
    "files.read": "allow",
    "files.edit": "confirm",
    "files.delete": "approve",
    "memory.remember": "deny",
  });

  const read = await api.post("intents", READ);
  expect(read.status).toBe(200);
  expect(read.body).toMatchObject({ status: "succeeded", proposal: null });
  expect(JSON.stringify(read.body.output)).toContain("timeout: 30");
  expect(read.headers.get("location")).toBe(`/api/v1/intents/${read.body.id}`);
  const events = await team.audit();
  expect(events.find(({ intent }) => intent === read.body.id)).toMatchObject({
    actor: team.chat.account("ada"),
    requestId: read.headers.get("x-request-id"),
    payload: { origin: { kind: "api", name: "ci", role: "operator" } },
  });

  const allowed = await api.post("intents", flag("beta"));
  expect([allowed.status, allowed.body.decision.effect]).toEqual([202, "allow"]);
  expect(await api.ended(allowed.body.id)).toMatchObject({
    status: "succeeded",
    output: "set beta",
  });
  await team.sees("no approval was needed");

  const again = { ...RAISE, input: { ...RAISE.input, old: "timeout: 60", new: "timeout: 90" } };
  const plan = { calls: [READ, RAISE, again] };
  const { body: simulated } = await api.post("simulations", plan);
  expect(simulated.decision.effect).toBe("confirm");
  expect(simulated.calls[2].diff).toContain("-timeout: 60\n+timeout: 90");
  expect(team.read()).toBe(APP_YAML);

  const { status, body } = await api.post("plans", plan);
  expect(status).toBe(202);
  expect(body.intents.map(({ status }) => status)).toEqual(["succeeded", "waiting", "waiting"]);
  const { id, proposal } = body.intents[2];
  const card = await team.sees(proposal.id, ({ buttons }) => buttons.includes("Approve"));
  const waited = api.ended(id);
  team.write("app.yaml", `${APP_YAML}extra: 1\n`);
  const fresh = await team.cardAfter(() => team.chat.click("ada", card, "Approve"));
  const followed = (await api.get(`intents/${id}`)).body;
  expect(followed).toMatchObject({ id, status: "waiting", replacedBy: expect.any(String) });
  expect(fresh.text).toContain(followed.proposal.id);
  await team.chat.click("ada", fresh, "Approve");
  expect(await waited).toMatchObject({
    status: "succeeded",
    proposal: { votes: [{ name: "Ada" }] },
  });
  expect(team.read()).toContain("timeout: 90");

  const open = await api.post("intents", { action: "files.delete", input: { path: "app.yaml" } });
  const seen = team.logs.length;
  const cutShort = api.ended(open.body.id);
  await eventually(() => team.logs.slice(seen).some(({ operation }) => operation === "getIntent"));
  await team.stop();
  expect((await cutShort).status).toBe("waiting");
  expect(team.chat.posts.filter(({ text }) => text.includes("set beta"))).toEqual([]);
});

it("refuses with a code and a reason, and proposes nothing", async () => {
  const { actions, runs, hooks } = flagActions();
  const rules = [
    { id: "keep", when: "changes.removed > 2", effect: "deny", message: "Keep the file." },
    { id: "free", actions: "flags.set", effect: "allow" },
  ];
  const project = () => ({ policy: { rules, limits: { perMinute: 7 } } });
  const team = await setUpTeam({ actions, project });
  const api = await clientOf(team, "ci");
  const channel = team.chat.channel("ops");
  const refusalOf = async (body, path = "intents") => (await api.post(path, body)).refusal;
  const DELETE = { action: "files.delete", input: { path: "app.yaml" } };

  expect(await refusalOf(RAISE)).toBe("422 channel_required");
  for (const other of ["slack:C0THEIRS", "#ops", "slack:U0ADA"]) {
    expect(await refusalOf({ ...RAISE, channel: other })).toBe("422 invalid_channel");
  }
  expect(await refusalOf({ action: "files.edti" })).toBe("422 invalid_call");
  expect(await refusalOf({ action: "files.edit" }, "simulations")).toBe("422 invalid_call");
  const denied = await api.post("intents", { ...DELETE, channel });
  expect(denied.refusal).toBe("403 denied");
  expect(denied.body.error.message).toContain("Keep the file. (rule keep");
  const { body: simulated } = await api.post("simulations", DELETE);
  expect(simulated).toMatchObject({ decision: { effect: "deny" }, diff: null });

  const missing = { action: "files.read", input: { path: "missing" } };
  const plan = await api.post("plans", { calls: [RAISE, missing], channel });
  expect(plan.refusal).toBe("422 refused");
  expect(plan.body.error.intents.map(({ status }) => status)).toEqual(["skipped", "denied"]);
  hooks.preview = () => Promise.reject(new Error("The flag service is down."));
  expect(await refusalOf(flag("beta"))).toBe("502 action_failed");
  expect(await team.database.query("select id from proposals")).toEqual([]);

  // With no channel, the card of a change that went stale goes to the token's creator.
  let previews = 0;
  hooks.preview = async () => {
    if (++previews === 2) throw new Error("The flag is being edited.");
  };
  const card = await team.cardAfter(() => api.post("intents", flag("beta")));
  expect(card.channel).not.toBe("ops");
  expect(runs).toEqual([]);

  // The simulations did not count.
  expect((await api.post("intents", READ)).status).toBe(200);
  const limited = await api.post("intents", READ);
  expect(limited.refusal).toBe("429 limit_reached");
  expect(Number(limited.headers.get("retry-after"))).toBeGreaterThan(0);
  team.moveClock(Date.parse(limited.body.error.retryAt) - team.now());
  expect((await api.post("intents", READ)).status).toBe(200);

  await team.shell(["pause"]);
  expect(await refusalOf(READ)).toBe("409 project_halted");
});

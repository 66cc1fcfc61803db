import { describe, expect, it } from "vitest";
import { propose, requirementsOf, storeIntents } from "../../../src/engine/transitions/propose.ts";
import {
  AN_ADMIN,
  account,
  CONFIRM,
  detailsOf,
  HOUR,
  hours,
  intent,
  NOW,
  PUBLIC,
  requestOf,
  stateOf,
  summaryOf,
  THREAD,
  TWO_OTHERS,
  writeOf,
} from "./states.ts";

function proposed(given, asked) {
  const state = stateOf({
    place: PUBLIC,
    ...given,
    policy: { expiresAfterMs: 24 * HOUR, ...given.policy },
  });
  return propose(state, requestOf(state, asked));
}

const needs = (...requirements) => ({ intents: [intent("new", requirements)] });
const approvals = { project: { approvalsChannel: "slack:C0VOTES" } };
const onDiscord = {
  account: "discord:omar",
  accounts: ["discord:omar"],
  aliases: ["discord:omar"],
};
const ALERT = { kind: "alert", id: "incident", name: "Down", conversation: "talk" };
const READ = intent("read", [], { status: "succeeded", risk: "read", output: "Private." });

const STORED = "add proposal, add version, add intent, intent.decided";
const OPENED = `${STORED}, proposal.opened, put card, job expire`;

describe("a new proposal", () => {
  // biome-ignore format: a table
  it.each([
    ["waits for its requester, in her thread alone", approvals, needs(CONFIRM), { C0OPS: "card" }],
    ["pings a requester who has not just typed it", { origin: { kind: "schedule" } }, needs(CONFIRM), { C0OPS: "card(olga)" }],
    ["goes to her by DM if it has no place", { origin: { kind: "api" }, place: null }, needs(CONFIRM), { "@olga": "card(olga)" }],
    ["pings those who can approve it", {}, needs(TWO_OTHERS), { C0OPS: "card(omar ada)" }],
    ["is also posted in the channel for approvals", approvals, needs(AN_ADMIN), { C0OPS: "card", C0VOTES: "card(ada)" }],
    ["goes by DM instead if it is private", { ...approvals, place: THREAD }, needs(AN_ADMIN), { C0OPS: "card", "@ada": "card(ada)" }],
    ["goes by DM to an approver on the other platform", { who: { omar: onDiscord } }, needs(TWO_OTHERS), { C0OPS: "card(ada)", "@omar": "card(omar)" }],
    ["asks again after a stale card, although the policy allows it", {}, { ...needs(), replaces: "old" }, { C0OPS: "card" }],
  ])("%s", (_title, given, asked, posts) => {
    const after = proposed(given, asked);
    expect(detailsOf(after)).toEqual({ status: "open", steps: "waiting", writes: OPENED, posts });
  });

  // biome-ignore format: a table
  it.each([
    ["runs with no card if the policy allows it", {}, needs(), "approved", "waiting", `${STORED}, proposal.allowed, put card, job run`],
    ["waits as a whole if one step needs a click", {}, { intents: [intent("a", []), intent("b")] }, "open", "waiting waiting", `${STORED}, add intent, intent.decided, proposal.opened, put card, post card, job expire`],
    ["has no step for a read", {}, { intents: [intent("a"), READ] }, "open", "waiting", `${STORED}, add intent, intent.decided, intent.succeeded, proposal.opened, put card, post card, job expire`],
    ["opens only while its incident lasts", { origin: ALERT }, needs(AN_ADMIN), "open", "waiting", `if incident unresolved, ${STORED}, proposal.opened, put card, post card, job expire`],
  ])("%s", (_title, given, asked, status, steps, writes) => {
    expect(summaryOf(proposed(given, asked))).toEqual({ status, steps, writes });
  });

  it.each([
    ["its expiry", {}, 24],
    ["its reminder", { remindAfterMs: HOUR }, 1],
  ])("sets its one timer for %s", (_title, policy, hour) => {
    const after = proposed({ policy });
    const { id, timer, expiresAt } = after.proposal;
    expect(writeOf(after, "job")).toMatchObject({ key: id, id: timer, at: hours(hour) });
    expect(expiresAt).toEqual(hours(24));
  });

  // biome-ignore format: a table
  it.each([
    ["a change to confirm", {}, needs(CONFIRM), "approve reject edit cancel allow"],
    ["what a rule asks for", {}, needs({ ...CONFIRM, rule: "prod" }), "approve reject edit cancel"],
    ["an undo", { origin: { kind: "undo" } }, { ...needs(AN_ADMIN), undoes: "old" }, "approve reject cancel allow"],
    ["a second person's card, with glass", { policy: { breakGlass: {} } }, needs({ ...AN_ADMIN, rule: "prod" }), "approve reject edit cancel glass"],
  ])("has the buttons for %s", (_title, given, asked, buttons) => {
    expect(writeOf(proposed(given, asked), "put card").card.buttons.join(" ")).toBe(buttons);
  });

  it.each([
    ["on its card", "-off\n+on", false],
    ["as a file, if that has over 30 lines", "+on\n".repeat(31), true],
  ])("shows its diff %s, and puts all of it on record", (_title, diff, isFile) => {
    const after = proposed({}, { intents: [intent("new", [CONFIRM], { diff })] });
    const { card, file } = writeOf(after, "put card");
    expect([card.diff, file?.text]).toEqual(
      isFile ? [expect.stringMatching(/…$/), `${diff}\n`] : [diff, undefined],
    );
    expect(writeOf(after, "proposal.opened")).toMatchObject({
      actor: account("olga"),
      proposal: after.proposal.id,
      payload: { version: 1, intents: ["new"], requirements: [CONFIRM], diff },
    });
  });

  it.each([
    ["on one line", "They\n\npaid", "They paid"],
    ["with no secret", "Use hunter2", "Use ⟨secret KEY⟩"],
    ["with nothing that could close its quotes", "Fine” `Approved`", "Fine' 'Approved'"],
    ["only if there is one", " ", null],
  ])("gives the model's reason %s", (_title, reason, shown) => {
    expect(proposed({}, { reason }).proposal.reason).toBe(shown);
  });
});

// biome-ignore format: a table
it.each([
  ["nothing, if it is allowed", needs(), []],
  ["one click for two steps that are alike", { intents: [intent("a"), intent("b")] }, [CONFIRM]],
  ["a second person for every step, if one has to have one", { intents: [intent("a"), intent("b", [AN_ADMIN])] }, [{ effect: "approve", role: "operator", count: 1 }, AN_ADMIN]],
  ["a click after an edit, even if it is allowed", { ...needs(), editors: ["ada"] }, [{ effect: "confirm", rule: "edited" }]],
  ["no less after an edit than the policy asks", { ...needs(AN_ADMIN), editors: ["omar"] }, [AN_ADMIN]],
  ["an operator for an alert's stale change, which has nobody to confirm it", { ...needs(), replaces: "old", origin: ALERT }, [{ effect: "approve", role: "operator", count: 1, rule: "stale" }]],
])("a request needs %s", (_title, asked, requirements) => {
  expect(requirementsOf(requestOf(stateOf(), asked))).toMatchObject(requirements);
});

describe("an intent is stored", () => {
  const stored = (one) => ({
    writes: storeIntents(requestOf(stateOf(), { intents: [one] }), NOW, {
      proposal: "card",
      version: 2,
    }),
  });
  const decision = {
    effect: "deny",
    reasons: [{ rule: "cap" }],
    requirements: [],
    policy: "policy",
  };
  const denied = intent("a", [], { status: "denied", error: "No.", decision });

  // biome-ignore format: a table
  it.each([
    ["as a step of its version, if it waits", intent("a"), { status: "waiting", proposal: "card", version: 2 }, [{ type: "intent.decided", proposal: "card", payload: { targets: ["flag:a"] } }]],
    ["as ended, if it is a read", READ, { status: "succeeded", output: "Private.", settledAt: NOW }, [{ type: "intent.decided" }, { type: "intent.succeeded", proposal: undefined }]],
    ["with the rule that denied it", denied, { status: "denied", error: "No.", settledAt: NOW }, [{ type: "intent.decided" }, { type: "intent.denied", payload: { rules: ["cap"], policy: "policy" } }]],
  ])("%s", (_title, one, row, events) => {
    expect(stored(one).writes).toMatchObject([{ kind: "add intent", id: one.id, ...row }, ...events]);
  });

  it("with its real input, while the audit log gets no secret and nothing that a read returned", () => {
    const [row, ...events] = stored({ ...READ, input: { key: "hunter2" } }).writes;
    expect(row.input).toEqual({ key: "hunter2" });
    expect(events[0].payload.input).toEqual({ key: "⟨secret KEY⟩" });
    expect(JSON.stringify(events)).not.toMatch(/hunter2|Private/);
  });
});

import { describe, expect, it } from "vitest";
import {
  expireIfDue,
  moveSteps,
  settle,
  wakeUpOf,
} from "../../../src/engine/transitions/settle.ts";
import {
  account,
  approval,
  brokenBy,
  detailsOf,
  HOUR,
  hours,
  NOW,
  named,
  saidIn,
  stateOf,
  step,
  summaryOf,
  writeOf,
} from "./states.ts";

const approved = (...steps) => ({ status: "approved", steps });
const DONE = step("one", "succeeded");
const CHECKED = step("one", "succeeded", { verify: { within: HOUR, every: 5000 } });
const RUN = { waiter: { kind: "run", run: "r" } };
const ADMINS = [{ platform: "slack", channel: "C0ADMINS" }];
const ENDED = "free resources, post edit, add to inbox";

describe("settling a proposal", () => {
  // biome-ignore format: a table
  it.each([
    ["ends every step of an open card, and its timer", { steps: [step("one"), step("two")] }, { status: "rejected" }, "rejected rejected", `intent.rejected, intent.rejected, cancel job expire, ${ENDED}`],
    ["keeps what ran, and calls off the rest", approved(DONE, step("two")), { status: "cancelled" }, "succeeded cancelled", `intent.cancelled, refund, cancel job run, ${ENDED}`],
    ["deletes the timer of an approved card from its own queue", { ...approved(step("one")), timer: "timer" }, { status: "denied" }, "denied", `intent.denied, cancel job run, refund, ${ENDED}`],
    ["skips the steps after a failure", approved(step("one", "failed"), step("two")), { status: "failed" }, "failed skipped", `intent.skipped, refund, ${ENDED}`],
    ["keeps the locks of an unknown outcome, and asks the admins", approved(step("one", "unknown"), step("two")), { status: "unknown", admins: ADMINS }, "unknown skipped", "intent.skipped, refund, post edit, post card, add to inbox"],
    ["wakes nobody if a fresh card takes over", approved(step("one")), { status: "stale", isReplaced: true }, "stale", "intent.stale, refund, free resources, post edit"],
    ["begins the checks, whose verdict a run waits for", { ...approved(CHECKED), ...RUN }, { status: "succeeded" }, "succeeded", "free resources, job verify, post edit"],
    ["checks what ran before a failure, and wakes the run at once", { ...approved(CHECKED, step("two", "failed")), ...RUN }, { status: "failed" }, "succeeded failed", "free resources, job verify, post edit, job task"],
    ["checks nothing that did not run", approved({ ...CHECKED, status: "failed" }), { status: "failed" }, "failed", ENDED],
    ["starts the timer of a review, even if nothing ran", { ...approved(step("one")), glass: brokenBy("olga") }, { status: "stale" }, "stale", `intent.stale, job expire, refund, ${ENDED}`],
    ["starts none for a signed review", { ...approved(DONE), glass: brokenBy("olga", { signedBy: named("ada") }) }, { status: "succeeded" }, "succeeded", ENDED],
  ])("%s", (_title, given, settlement, steps, writes) => {
    const after = settle(stateOf(given), settlement);
    expect(summaryOf(after)).toEqual({ status: settlement.status, steps, writes });
    expect(after.proposal.settledAt).toEqual(NOW);
  });

  it("refunds only the steps that did not run, and has a review due when the glass says", () => {
    const given = {
      ...approved(DONE, step("two", "failed"), step("three")),
      glass: brokenBy("olga"),
    };
    const after = settle(stateOf(given), { status: "failed" });
    expect(writeOf(after, "refund").intents).toEqual(["three"]);
    expect(writeOf(after, "job")).toMatchObject({ id: after.proposal.timer, at: hours(48) });
  });

  const returned = approved(
    { ...DONE, output: "Flag set" },
    { ...DONE, id: "two", output: "Flag set" },
  );
  // biome-ignore format: a table
  it.each([
    ["a change that had no card", { ...approved(DONE), requirements: [], copies: [] }, "notice", /Done.*undo card/],
    ["a batch's output, once, if no agent will pass it on", { ...returned, waiter: null }, "edit notice", /Flag set/],
    ["no output that an agent will read", returned, "edit", /edit/],
    ["no output that is for a token", { ...returned, waiter: null, origin: { kind: "api", id: "token" } }, "edit", /edit/],
  ])("reports %s", (_title, given, posts, words) => {
    const after = settle(stateOf(given), { status: "succeeded" });
    expect(detailsOf(after).posts).toEqual({ C0OPS: posts });
    expect(saidIn(after, "C0OPS")).toMatch(words);
  });

  // biome-ignore format: a table
  it.each([
    ["succeeded", "can be reversed", [DONE], ["undo"]],
    ["failed", "ran in part", [DONE, step("two", "failed")], ["undo"]],
    ["succeeded", "cannot all be reversed", [DONE, { ...DONE, id: "two", undoable: false }], []],
    ["failed", "changed nothing", [step("one", "failed")], []],
  ])("offers Undo, or not, on a card that %s and %s", (status, _title, steps, buttons) => {
    const after = settle(stateOf(approved(...steps)), { status });
    expect(writeOf(after, "update card").card.buttons).toEqual(buttons);
  });

  const checking = {
    status: "checking",
    appliedAt: NOW.toISOString(),
    checks: [{ within: HOUR, status: "checking", summary: "one" }],
  };
  // biome-ignore format: a table
  it.each([
    ["marks the card that it reversed", "succeeded", null, "free resources, post edit, if proposal unchanged, post edit, add to inbox"],
    ["has that card's check stop", "succeeded", checking, "free resources, post edit, if proposal unchanged, post edit, job verify, add to inbox"],
    ["leaves that card alone if it failed", "failed", checking, ENDED],
  ])("that is an undo %s", (_title, status, verification, writes) => {
    const undone = stateOf({ id: "first", status: "succeeded", steps: [DONE], verification }).proposal;
    const after = settle(stateOf({ ...approved(step("one", status)), undoes: "first", undone }), { status });
    expect(summaryOf(after).writes).toBe(writes);
    expect(writeOf(after, "update proposal")?.undoneBy).toEqual(status === "succeeded" ? { id: "card", status } : undefined);
  });
});

// biome-ignore format: a table
it.each([
  ["not before its time", { now: hours(23.99) }, undefined],
  ["for want of votes", {}, expect.stringMatching(/not approved in time/)],
  ["behind a lock", { status: "approved", blockedBy: "other" }, expect.stringMatching(/stayed locked/)],
  ["for want of a start", { status: "approved" }, expect.stringMatching(/could not start/)],
])("a card expires %s", (_title, given, note) => {
  const { proposal } = expireIfDue(stateOf({ now: hours(24), ...given })) ?? {};
  expect([proposal?.status, proposal?.note]).toEqual([note && "expired", note]);
});

describe("a step", () => {
  const move = (from, to) => moveSteps(stateOf(approved(step("one", from))), [{ id: "one" }], to);

  // biome-ignore format: a table
  it.each([
    ["waiting", { status: "running" }, "intent.started", { attempts: 1, settledAt: null }],
    ["running", { status: "running" }, "intent.started", { attempts: 2, settledAt: null }],
    ["running", { status: "waiting" }, "intent.retried", { attempts: 1, settledAt: null }],
    ["running", { status: "succeeded", output: "ok" }, "intent.succeeded", { output: "ok", settledAt: NOW }],
    ["unknown", { status: "failed", error: "No." }, "intent.failed", { error: "No.", settledAt: NOW }],
    ["failed", { status: "succeeded", isCorrection: true }, "intent.succeeded", { attempts: 1 }],
  ])("that is %s takes the move %j, with its audit event", (from, to, type, row) => {
    expect(move(from, to).writes).toMatchObject([
      { kind: "update step", id: "one", status: to.status, ...row },
      { type, intent: "one", proposal: "card" },
    ]);
  });

  it.each([
    ["running", "cancelled"],
    ["running", "expired"],
    ["waiting", "unknown"],
    ["rejected", "succeeded"],
    ["succeeded", "waiting"],
    ["unknown", "waiting"],
  ])("that is %s cannot become %s", (from, status) => {
    expect(() => move(from, { status })).toThrow(`cannot become ${status}`);
  });
});

const rejected = {
  status: "rejected",
  votes: [{ ...approval("ada"), verdict: "reject", reason: "Make it 0." }],
};
const toAgent = (item, name = "olga") => [
  { kind: "add to inbox", conversation: "talk", account: account(name), item },
];

// biome-ignore format: a table
it.each([
  ["nobody, if nobody waits", { waiter: null }, []],
  ["the run that waits", RUN, [{ kind: "job", queue: "task", key: "r" }]],
  ["the agent, with a new count of model calls after a click", { votes: [approval("ada")] }, toAgent({ steps: 0, outcome: { status: "succeeded", approvedBy: ["ada"] } })],
  ["the agent, with its old count if nobody clicked", {}, toAgent({ steps: 1, outcome: { approvedBy: [] } })],
  ["the agent, with who edited it and who broke glass", { editors: [named("ada")], glass: brokenBy("omar") }, toAgent({ steps: 0, outcome: { editedBy: ["ada"], brokeGlass: "omar" } })],
  ["the agent, with what ran on a stale card before it", { ranBefore: [step("zero", "succeeded")] }, toAgent({ outcome: { steps: [{ intent: "zero" }, { intent: "one" }] } })],
  ["the agent, with no outcome yet during a check", { verification: { status: "checking" } }, toAgent({ kind: "applied" })],
  ["the agent, with the reason for a rejection", rejected, toAgent({ reasonBy: account("ada"), outcome: { rejection: { by: "ada", reason: "Make it 0." } } }), account("ada")],
  ["an alert's agent, in the name of whoever gave a reason", { ...rejected, origin: { kind: "alert" } }, toAgent({ kind: "outcome" }, "ada"), account("ada")],
])("a settled card wakes %s", (_title, given, writes, reasonBy?) => {
  expect(wakeUpOf(stateOf({ status: "succeeded", steps: [DONE], ...given }), reasonBy)).toMatchObject(writes);
});

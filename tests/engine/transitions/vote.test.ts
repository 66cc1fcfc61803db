import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { click, recount, voidVotes } from "../../../src/engine/transitions/vote.ts";
import {
  account,
  approval,
  HOUR,
  hours,
  NOW,
  PAUSED,
  stateOf,
  step,
  summaryOf,
  TWO_OTHERS,
} from "./states.ts";

const press = (state, name, button, version = 1) =>
  click(state, { account: account(name), press: { button, proposal: "card", version } });

const forTwo = { requirements: [TWO_OTHERS] };
const halfway = { ...forTwo, votes: [approval("omar")] };
const unknown = { status: "unknown", steps: [step("one", "unknown")] };
const allowable = { allowance: [{ action: "flags.set", places: ["flag:a"] }] };

const APPROVED = "vote.cast, cancel job expire, job run, post edit";
const ENDED = "free resources, post edit, add to inbox";
const WITHDRAWN = `intent.cancelled, cancel job expire, ${ENDED}`;

describe("a click that counts", () => {
  // biome-ignore format: a table
  it.each([
    ["the requester confirms", {}, "olga", "approve", "approved", "waiting", APPROVED],
    ["an admin confirms for her", {}, "ada", "approve", "approved", "waiting", APPROVED],
    ["the first of two approves", forTwo, "omar", "approve", "open", "waiting", "vote.cast, post edit"],
    ["the second of two approves", halfway, "ada", "approve", "approved", "waiting", APPROVED],
    ["an approver changes their mind", halfway, "omar", "reject", "rejected", "rejected", `vote.cast, intent.rejected, cancel job expire, ${ENDED}`],
    ["an approver who is now a viewer takes only their vote back", { ...forTwo, votes: [approval("vic")] }, "vic", "reject", "open", "waiting", "void vote, vote.voided, post edit"],
    ["a requester with no vote rejects", forTwo, "olga", "reject", "cancelled", "cancelled", WITHDRAWN],
    ["the requester cancels", {}, "olga", "cancel", "cancelled", "cancelled", WITHDRAWN],
    ["she cancels one that waits", { status: "approved", note: "It waits." }, "olga", "cancel", "cancelled", "cancelled", `intent.cancelled, refund, cancel job run, ${ENDED}`],
    ["an admin allows it for an hour", allowable, "ada", "allow", "approved", "waiting", `add grant, grant.given, ${APPROVED}, post notice`],
    ["an admin marks it done", unknown, "ada", "done", "succeeded", "succeeded", `intent.succeeded, ${ENDED}`],
    ["an admin marks it not done", unknown, "ada", "undone", "failed", "failed", `intent.failed, ${ENDED}`],
    ["a step after the done one was skipped", { ...unknown, steps: [...unknown.steps, step("two", "skipped")] }, "ada", "done", "failed", "succeeded skipped", `intent.succeeded, ${ENDED}`],
  ])("%s", (_title, given, name, button, status, steps, writes) => {
    const after = press(stateOf(given), name, button);
    expect(after.answer).toEqual({ accepted: true });
    expect(summaryOf(after)).toEqual({ status, steps, writes: `${writes}, if roles unchanged` });
  });
});

describe("a click that does not count is only recorded", () => {
  // biome-ignore format: a table
  it.each([
    ["no role", {}, "nemo", "approve", 1, /no role/],
    ["a viewer", forTwo, "vic", "approve", 1, /cannot approve/],
    ["her own request", forTwo, "olga", "approve", 1, /your own request/],
    ["a second approval", halfway, "omar", "approve", 1, /already approved/],
    ["an old version", { version: 2 }, "olga", "approve", 1, /was changed/],
    ["an edit under way", { editing: account("ada") }, "olga", "approve", 1, /being previewed/],
    ["a pause", { halt: PAUSED }, "olga", "approve", 1, /Paused/],
    ["an approved card", { status: "approved" }, "olga", "approve", 1, /runs only once/],
    ["a step under way", { status: "approved", note: "It waits.", steps: [step("one", "running")] }, "olga", "cancel", 1, /runs only once/],
    ["somebody else's card", {}, "omar", "cancel", 1, /Only olga/],
    ["a project that is gone", { project: null }, "olga", "approve", 1, /no longer exists/],
    ["a grant by an operator", allowable, "olga", "allow", 1, /Only an admin/],
    ["a marking by an operator", unknown, "olga", "done", 1, /Only an admin/],
  ])("%s", (_title, given, name, button, version, why) => {
    const before = stateOf(given);
    const after = press(before, name, button, version);
    expect(after.answer).toEqual({ accepted: false, notice: [[expect.stringMatching(why)]] });
    expect(after.proposal).toBe(before.proposal);
    expect(summaryOf(after).writes).toBe("vote.refused");
  });

  it("but expires a card whose timer is late", () => {
    const after = press(stateOf({ now: new Date(NOW.getTime() + 24 * HOUR) }), "olga", "approve");
    expect(summaryOf(after)).toEqual({
      status: "expired",
      steps: "expired",
      writes: `intent.expired, cancel job expire, ${ENDED}, vote.refused`,
    });
  });
});

// biome-ignore format: a table
it.each([
  ["approves a card whose votes have come to be enough", {}, "approved", "proposal.recounted, cancel job expire, job run, post edit, if roles unchanged"],
  ["does not count a voter who is now a viewer", { votes: [approval("omar"), approval("vic")] }, "open", ""],
  ["starts nothing in a pause", { halt: PAUSED }, "open", ""],
  ["starts nothing during an edit", { editing: account("ada") }, "open", ""],
  ["starts nothing that is overdue", { now: hours(24) }, "open", ""],
  ["starts nothing in a project that is gone", { project: null }, "open", ""],
  ["starts nothing twice", { status: "approved" }, "approved", ""],
])("a recount %s", (_title, given, status, writes) => {
  const before = stateOf({ ...forTwo, votes: [approval("omar"), approval("ada")], ...given });
  expect(summaryOf(recount(before))).toEqual({ status, steps: "waiting", writes });
});

it("voids the votes of some accounts, and keeps the others", () => {
  const before = stateOf({ ...forTwo, votes: [approval("omar"), approval("ada")] });
  const after = voidVotes(before, { accounts: [account("omar")], why: "suspended" });
  expect(after.proposal.votes).toEqual([approval("ada")]);
  expect(summaryOf(after).writes).toBe("void vote, vote.voided, post edit");
});

it("starts a card at most once, and only on the word of two others, whoever clicks what", () => {
  const names = fc.constantFrom("olga", "omar", "ada", "vic", "nemo");
  const buttons = fc.constantFrom(
    "approve",
    "approve",
    "approve",
    "reject",
    "cancel",
    "allow",
    "done",
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(names, buttons), { maxLength: 12, size: "max" }), (clicks) => {
      const end = clicks.reduce((state, one) => press(state, ...one), stateOf(forTwo));
      const count = (wanted) => summaryOf(end).writes.split(wanted).length - 1;
      const approvers = end.proposal.votes.filter(({ verdict }) => verdict === "approve");
      expect(count("job run")).toBe(approvers.length === 2 ? 1 : 0);
      for (const { name } of approvers) expect(["omar", "ada"]).toContain(name);
      expect(count("cancel job expire")).toBe(end.proposal.status === "open" ? 0 : 1);
    }),
    { numRuns: 300 },
  );
});

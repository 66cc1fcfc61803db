import { describe, expect, it } from "vitest";
import { RUNBOOK_RULE } from "../../../src/domain/decision.ts";
import { onTimer } from "../../../src/engine/transitions/timer.ts";
import { click } from "../../../src/engine/transitions/vote.ts";
import {
  AN_ADMIN,
  account,
  approval,
  brokenBy,
  CONFIRM,
  detailsOf,
  HOUR,
  hours,
  named,
  PAUSED,
  PUBLIC,
  saidIn,
  stateOf,
  step,
  THREAD,
  TWO_OTHERS,
  writeOf,
} from "./states.ts";

const REASON = "It is down.";
const onCall = { teams: ["on-call"] };
const policy = { breakGlass: { team: "on-call", reviewWithinMs: 48 * HOUR } };

/** A public card that needs two others. All but Ada are on call. */
const cardOf = (given) =>
  stateOf({
    ...{ policy, project: { adminChannel: "slack:C0ADMINS" }, place: PUBLIC },
    ...{ who: { olga: onCall, omar: onCall, vic: onCall }, requirements: [TWO_OTHERS] },
    ...given,
  });
const RAN = {
  status: "succeeded",
  steps: [step("one", "succeeded")],
  glass: brokenBy("olga"),
  timer: "review",
};

const press = (state, name, button, reason?) =>
  click(state, { account: account(name), press: { button, proposal: "card", version: 1 }, reason });

const SHOWN = "notice card";
const EVERYBODY = { C0OPS: "edit", C0ADMINS: SHOWN, "@omar": SHOWN, "@ada": SHOWN };
const ONLY_ADA = { C0OPS: "edit", C0ADMINS: SHOWN, "@ada": SHOWN };

describe("breaking glass", () => {
  // biome-ignore format: a table
  it.each([
    ["runs her own request, and tells the admins and those passed over", {}, "olga", EVERYBODY],
    ["does not tell an approver of his own deed", {}, "omar", ONLY_ADA],
    ["does not pass over somebody who has approved", { votes: [approval("omar")] }, "olga", ONLY_ADA],
    ["keeps a private card out of the admins' channel", { place: THREAD }, "olga", { ...EVERYBODY, C0ADMINS: "notice" }],
    ["tells the admins by DM if they have no channel", { project: {}, requirements: [{ ...TWO_OTHERS, team: "on-call" }] }, "omar", { C0OPS: "edit", "@ada": SHOWN }],
  ])("%s", (_title, given, name, posts) => {
    const after = press(cardOf(given), name, "glass", REASON);
    const writes = "cancel job expire, glass.broken, job run, if roles unchanged";
    expect(detailsOf(after)).toEqual({ status: "approved", steps: "waiting", writes, posts });
    expect(after.proposal.glass).toEqual(brokenBy(name));
    expect(writeOf(after, "glass.broken")).toMatchObject({ actor: account(name), payload: { reason: REASON, team: "on-call", dueAt: hours(48) } });
  });

  it.each([
    ["public", PUBLIC, true],
    ["private", THREAD, false],
  ])("gives the reason only to those who may see a %s card", (_title, place, isInChannel) => {
    const after = press(cardOf({ place }), "olga", "glass", REASON);
    expect(saidIn(after, "C0ADMINS").includes(REASON)).toBe(isInChannel);
    expect(saidIn(after, "@ada")).toContain(REASON);
  });
});

// biome-ignore format: a table
it.each([
  ["by an admin", {}, "ada", false, { C0OPS: "edit" }],
  ["by somebody who could have approved", {}, "omar", false, { C0OPS: "edit" }],
  ["although nothing ran", { status: "stale" }, "ada", false, { C0OPS: "edit" }],
  ["late", { now: hours(49) }, "ada", true, { C0OPS: "edit" }],
  ["after the admins heard that it is overdue", { now: hours(49), glass: brokenBy("olga", { isOverdue: true }) }, "ada", true, { C0OPS: "edit", C0ADMINS: "notice" }],
])("a review is signed %s", (_title, given, name, isLate, posts) => {
  const before = cardOf({ ...RAN, ...given });
  const after = press(before, name, "sign");
  const writes = "cancel job expire, review.signed, if roles unchanged";
  expect(detailsOf(after)).toEqual({ status: before.proposal.status, steps: "succeeded", writes, posts });
  expect(after.proposal.glass.signedBy).toEqual(named(name));
  expect(writeOf(after, "review.signed")).toMatchObject({ actor: account(name), payload: { isLate } });
  expect(writeOf(after, "update card").card.buttons).toEqual(["undo"]);
});

const SIGNED = { ...RAN, glass: brokenBy("olga", { signedBy: named("omar") }) };
const BY_OMAR = { ...RAN, glass: brokenBy("omar") };

// biome-ignore format: a table
it.each([
  ["glass", "in a project without it", { policy: {} }, "olga", /does not let anybody/],
  ["glass", "to an admin who is not on the team", {}, "ada", /on the team on-call/],
  ["glass", "to a viewer on the team", {}, "vic", /Only an operator/],
  ["glass", "without a reason", {}, "olga", /needs a reason/, ""],
  ["glass", "in a pause", { halt: PAUSED }, "olga", /Paused/],
  ["glass", "on a runbook", { requirements: [{ ...AN_ADMIN, rule: RUNBOOK_RULE }] }, "olga", /runbook/],
  ["glass", "where no second person is needed", { requirements: [CONFIRM] }, "omar", /only for a second person/],
  ["glass", "on an old version", { version: 2 }, "olga", /was changed/],
  ["glass", "a second time", { status: "approved", glass: brokenBy("omar") }, "olga", /runs only once/],
  ["sign", "to whoever asked", BY_OMAR, "olga", /review needs/],
  ["sign", "to whoever broke the glass", BY_OMAR, "omar", /review needs/],
  ["sign", "to an admin who edited it", { ...RAN, editors: [named("ada")] }, "ada", /review needs/],
  ["sign", "to somebody who could not have approved", { ...RAN, requirements: [AN_ADMIN] }, "omar", /review needs/],
  ["sign", "before the change has ended", { status: "approved", glass: brokenBy("olga") }, "ada", /not ended yet/],
  ["sign", "a second time", SIGNED, "ada", /already signed/],
  ["sign", "where no glass was broken", { ...RAN, glass: null }, "ada", /no review/],
])("the button %s is refused %s", (button, _title, given, name, why, reason = REASON) => {
  const before = cardOf(given);
  const after = press(before, name, button, reason);
  expect(after.answer).toEqual({ accepted: false, notice: [[expect.stringMatching(why)]] });
  expect(after.proposal).toBe(before.proposal);
  expect(after.writes).toMatchObject([{ type: "vote.refused", actor: account(name) }]);
});

describe("a review's timer", () => {
  const OVERDUE = "cancel job expire, review.overdue";
  const escalating = {
    policy: { ...policy, escalation: { people: [account("vic")], channel: "slack:C0LEADS" } },
  };

  // biome-ignore format: a table
  it.each([
    ["sets itself again when it is early", 47, {}, "cancel job expire, job expire", {}, 48],
    ["reminds the admins and those who could sign", 48, {}, OVERDUE, EVERYBODY],
    ["leaves out whoever broke the glass", 48, BY_OMAR, OVERDUE, ONLY_ADA],
    ["escalates", 48, escalating, OVERDUE, { ...EVERYBODY, C0LEADS: SHOWN, "@vic": SHOWN }],
    ["shows a private card only to those with a part in it", 48, { ...escalating, place: THREAD }, OVERDUE, { ...EVERYBODY, C0ADMINS: "notice", C0LEADS: "notice", "@vic": "notice" }],
    ["leaves a signed review alone", 48, SIGNED, "", {}],
    ["waits for the change to end", 48, { status: "approved" }, "", {}],
  ])("%s", (_title, hour, given, writes, posts, next?) => {
    const after = onTimer(cardOf({ ...RAN, ...given, now: hours(hour) }));
    expect(detailsOf(after).writes).toBe(writes);
    expect(detailsOf(after).posts).toEqual(posts);
    expect(writeOf(after, "job")?.at).toEqual(next && hours(next));
  });

  it("reminds only once", () => {
    const once = onTimer(cardOf({ ...RAN, now: hours(48) }));
    expect(onTimer(once).writes).toEqual(once.writes);
  });
});

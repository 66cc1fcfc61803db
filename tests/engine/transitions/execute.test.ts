import { describe, expect, it } from "vitest";
import {
  finish,
  finishLate,
  followPause,
  goStale,
  isUnfinished,
  leaveUnknown,
  lockResources,
  start,
  waitForResources,
  waitWith,
} from "../../../src/engine/transitions/execute.ts";
import { HOUR, NOW, PAUSED, stateOf, step, summaryOf } from "./states.ts";

const ONE = [{ id: "one" }];
const WORKED = { kind: "succeeded", output: "ok" };
const BROKE = { kind: "failed", message: "No." };
const ADMINS = [{ platform: "slack", channel: "C0ADMINS" }];
const ENDED = "free resources, post edit, add to inbox";
const OVERDUE = new Date(NOW.getTime() + 24 * HOUR);

const steps = (...statuses) => ({
  steps: statuses.map((status, index) => step(["one", "two"][index], status)),
});
const late =
  (result, attempt = 1) =>
  (state) =>
    finishLate(state, { steps: ONE, result, attempt, admins: ADMINS });
const stale = (isProposed) => (state) =>
  goStale(state, {
    note: "Changed.",
    writes: [],
    isProposed,
    replaced: [{ id: "one", by: "new" }],
  });

describe("an approved proposal", () => {
  // biome-ignore format: a table
  it.each([
    ["locks its resources", {}, (state) => lockResources(state, ["a"]), "approved", "waiting", "if resources free"],
    ["stops saying that it waits once it has them", { blockedBy: "other" }, (state) => lockResources(state, ["a"]), "approved", "waiting", "if resources free, post edit"],
    ["says whom it waits for", {}, (state) => waitForResources(state, "other"), "approved", "waiting", "post edit, if resources held"],
    ["says that only once", { blockedBy: "other" }, (state) => waitForResources(state, "other"), "approved", "waiting", ""],
    ["expires while it waits", { now: OVERDUE }, (state) => waitForResources(state, "other"), "expired", "expired", `intent.expired, refund, cancel job run, ${ENDED}`],
    ["says what else it waits for", {}, (state) => waitWith(state, "No executor."), "approved", "waiting", "post edit"],
    ["does not say the same again", { note: "No executor." }, (state) => waitWith(state, "No executor."), "approved", "waiting", ""],
    ["says that it no longer waits", { note: "No executor." }, (state) => waitWith(state, null), "approved", "waiting", "post edit"],
    ["expires if it cannot start in time", { now: OVERDUE }, (state) => waitWith(state, "No executor."), "expired", "expired", `intent.expired, refund, cancel job run, ${ENDED}`],
    ["never expires with a step under way", { now: OVERDUE, ...steps("running") }, (state) => waitWith(state, "No executor."), "approved", "running", "post edit"],
    ["is held by a pause", { halt: PAUSED }, followPause, "approved", "waiting", "post edit"],
    ["is held only once", { halt: PAUSED, held: true }, followPause, "approved", "waiting", ""],
    ["is denied in an archived project", { halt: { rule: "archived", message: "Gone." } }, followPause, "denied", "denied", `intent.denied, refund, ${ENDED}`],
    ["starts a step", {}, (state) => start(state, ONE), "approved", "running", "intent.started"],
    ["goes on after a step", steps("running", "waiting"), (state) => finish(state, ONE, WORKED), "approved", "succeeded waiting", "intent.succeeded"],
    ["ends with its last step", steps("running"), (state) => finish(state, ONE, WORKED), "succeeded", "succeeded", `intent.succeeded, ${ENDED}`],
    ["posts the output if nobody waits for it", { ...steps("running"), waiter: null }, (state) => finish(state, ONE, WORKED), "succeeded", "succeeded", "intent.succeeded, free resources, post edit, post notice"],
    ["wakes a run that waits", { ...steps("running"), waiter: { kind: "run", run: "r" } }, (state) => finish(state, ONE, WORKED), "succeeded", "succeeded", "intent.succeeded, free resources, post edit, job task"],
    ["skips the rest after a failure", steps("running", "waiting"), (state) => finish(state, ONE, BROKE), "failed", "failed skipped", `intent.failed, intent.skipped, refund, ${ENDED}`],
    ["keeps its locks through an unknown outcome", steps("running"), (state) => leaveUnknown(state, ONE, { cause: "Crash.", admins: ADMINS }), "unknown", "unknown", "intent.unknown, post edit, post card, add to inbox"],
    ["leaves its waiter to a fresh card", {}, stale(true), "stale", "stale", "intent.stale, refund, free resources, post edit, replace intent"],
    ["wakes its waiter if there is no fresh card", {}, stale(false), "stale", "stale", `intent.stale, refund, ${ENDED}, replace intent`],
    ["takes a late result for an unfinished step", steps("running"), late(WORKED), "succeeded", "succeeded", `intent.succeeded, ${ENDED}, job run`],
    ["takes a late result in place of unknown", { ...steps("unknown"), status: "unknown" }, late(WORKED), "succeeded", "succeeded", `intent.succeeded, ${ENDED}, post notice, post notice`],
    ["corrects a wrong marking", { ...steps("succeeded"), status: "succeeded" }, late(BROKE), "failed", "failed", `intent.failed, ${ENDED}, post notice, post notice`],
    ["ignores a late result that it knows", { ...steps("succeeded"), status: "succeeded" }, late(WORKED), "succeeded", "succeeded", ""],
    ["ignores the failure of an earlier attempt", steps("running"), late(BROKE, 0), "approved", "running", ""],
  ])("%s", (_title, given, transition, status, steps, writes) => {
    const after = transition(stateOf({ status: "approved", ...given }));
    expect(summaryOf(after)).toEqual({ status, steps, writes });
  });

  it.each([
    ["approved", ["waiting"], true],
    ["approved", ["running"], true],
    ["approved", ["succeeded", "waiting"], false],
    ["open", ["waiting"], false],
    ["cancelled", ["cancelled"], false],
  ])("that is %s with the steps %j has its first still to finish: %s", (status, given, is) => {
    expect(isUnfinished(stateOf({ status, ...steps(...given) }), ONE)).toBe(is);
  });

  it("holds back an earlier attempt's success while a later attempt runs", () => {
    expect(late(WORKED, 0)(stateOf({ status: "approved", ...steps("running") }))).toBeUndefined();
  });

  it.each(["succeeded", "failed", "cancelled", "unknown"])(
    "cannot start a step that is %s",
    (status) => {
      const state = stateOf({ status: "approved", ...steps(status) });
      expect(() => start(state, ONE)).toThrow("cannot become running");
    },
  );

  it("takes Undo off the card that it has reversed, unless that has changed meanwhile", () => {
    const undone = stateOf({ id: "first", status: "succeeded", ...steps("succeeded") }).proposal;
    const state = stateOf({ status: "approved", undoes: "first", undone, ...steps("running") });
    const { writes } = finish(state, ONE, WORKED);
    expect(writes).toContainEqual({
      kind: "if proposal unchanged",
      proposal: "first",
      revision: "r",
    });
    const { card } = writes.find((write) => write.card?.proposal === "first");
    expect(card.buttons).toEqual([]);
  });
});

import { expect, it } from "vitest";
import { nextDue, onTimer } from "../../../src/engine/transitions/timer.ts";
import { HOUR, hours, stateOf, summaryOf } from "./states.ts";

const policy = {
  remindAfterMs: HOUR,
  escalation: { afterMs: 2 * HOUR, people: [], channel: "slack:C0LEADS" },
};
const place = { platform: "slack", channel: "C0OPS", seenBy: "everyone" };

const AGAIN = "cancel job expire, job expire";
const REMINDER = "post notice, proposal.reminded";
const ESCALATION = "post notice, post card, proposal.escalated";

// biome-ignore format: a table
it.each([
  ["sets itself again when it is early", 0.5, {}, AGAIN, 1],
  ["reminds", 1, {}, `post edit, ${REMINDER}, ${AGAIN}`, 2],
  ["reminds only once", 1.5, { reminded: true }, AGAIN, 2],
  ["escalates", 2, { reminded: true }, `post edit, ${ESCALATION}, ${AGAIN}`, 24],
  ["does both when it is late", 3, {}, `post edit, ${REMINDER}, ${ESCALATION}, ${AGAIN}`, 24],
  ["expires the card, and sets no other", 24, {}, "intent.expired, cancel job expire, free resources, post edit, add to inbox", undefined],
  ["leaves a settled card alone", 24, { status: "rejected" }, "", undefined],
])("a card's timer %s", (_title, hour, given, writes, next) => {
  const after = onTimer(stateOf({ policy, place, now: hours(hour), ...given }));
  expect(summaryOf(after).writes).toBe(writes);
  const job = after.writes.find(({ kind }) => kind === "job");
  expect([job?.at, job?.id ?? null]).toEqual([next && hours(next), after.proposal.timer]);
});

// biome-ignore format: a table
it.each([
  ["its reminder", { policy }, 1],
  ["its escalation, if it has no reminder", { policy: { escalation: policy.escalation } }, 2],
  ["its expiry, if it has neither", {}, 24],
  ["its expiry, if it has had both", { policy, reminded: true, escalated: true }, 24],
  ["its expiry, if a later policy would remind after that", { policy: { remindAfterMs: 30 * HOUR } }, 24],
])("a card is next due for %s", (_title, given, hour) => {
  const { project, proposal } = stateOf(given);
  expect(nextDue(project, proposal)).toEqual(hours(hour));
});

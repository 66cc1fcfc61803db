import { expect, it } from "vitest";
import {
  addCopy,
  amend,
  record,
  refreshCard,
  requireRoles,
  setTimer,
  stopTimer,
  tell,
} from "../../../src/engine/transitions/state.ts";
import {
  account,
  detailsOf,
  hours,
  PUBLIC,
  saidIn,
  stateOf,
  THREAD,
  TWO_OTHERS,
} from "./states.ts";

const place = { platform: "slack", channel: "C0LEADS" };
const inAnHour = (state) => setTimer(state, hours(1));

// biome-ignore format: a table
it.each([
  ["records an event under its card", {}, (state) => record(state, { type: "vote.cast" }), [{ kind: "audit", type: "vote.cast", project: "ops", proposal: "card" }], {}],
  ["guards the roles that it read", {}, requireRoles, [{ kind: "if roles unchanged", project: "ops", digest: "roles" }], {}],
  ["leaves its own row to the commit", {}, (state) => amend(state, { held: true }), [], { held: true }],
  ["edits every copy of its card", { copies: [{ id: "a", place: THREAD }, { id: "b", place }] }, refreshCard, [{ kind: "update card" }, { place: THREAD, account: account("olga"), content: { kind: "edit", copy: "a" } }, { place, content: { kind: "edit", copy: "b" } }], {}],
  ["remembers a copy that it posts", { version: 2 }, (state) => addCopy(state, { project: "ops", place }), [{ kind: "add copy", id: "id1" }, { place, content: { kind: "card", copy: "id1", version: 2 } }], { copies: [{ id: "copy" }, { id: "id1", place }] }],
  ["sets a timer in place of the last", {}, inAnHour, [{ kind: "cancel job", queue: "expire", id: "timer" }, { kind: "job", queue: "expire", key: "card", id: "uuid1", at: hours(1) }], { timer: "uuid1" }],
  ["sets an approved card's timer to run it", { status: "approved" }, inAnHour, [{ kind: "job", queue: "run", key: "card" }], { timer: "uuid1" }],
  ["stops a timer", {}, stopTimer, [{ kind: "cancel job", queue: "expire", id: "timer" }], { timer: null }],
  ["cancels nothing if it has no timer", { timer: null }, stopTimer, [], { timer: null }],
])("a transition %s", (_title, given, transition, writes, proposal) => {
  expect(transition(stateOf(given))).toMatchObject({ writes, proposal });
});

// biome-ignore format: a table
it.each([
  ["shows a public card to all", { place: PUBLIC }, { C0LEADS: "notice card", "@omar": "notice card", "@vic": "notice card" }, ["C0LEADS", "@omar", "@vic"]],
  ["shows a private card only to those with a part in it", {}, { C0LEADS: "notice", "@omar": "notice card", "@vic": "notice" }, ["@omar"]],
  ["posts no second copy, and nothing to somebody suspended", { place: PUBLIC, copies: [{ id: "a", place }], who: { vic: { suspended: true } } }, { C0LEADS: "notice", "@omar": "notice card" }, ["C0LEADS", "@omar"]],
])("telling people %s", (_title, given, posts, withContent) => {
  const before = stateOf({ requirements: [TWO_OTHERS], ...given });
  const persons = before.people.filter(({ name }) => name === "omar" || name === "vic");
  const words = { notice: [["The content."]], withoutContent: [["Only its id."]] };
  const { state, told } = tell(before, { channels: ["slack:C0LEADS"], persons, ...words });
  expect(detailsOf(state).posts).toEqual(posts);
  const channels = told.map(({ channel }) => channel);
  expect(channels.filter((one) => saidIn(state, one).includes("The content."))).toEqual(withContent);
});

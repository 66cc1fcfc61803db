import { describe, expect, it } from "vitest";
import { applyEdit } from "../../../src/engine/transitions/edit.ts";
import { click } from "../../../src/engine/transitions/vote.ts";
import {
  AN_ADMIN,
  account,
  approval,
  CONFIRM,
  detailsOf,
  hours,
  intent,
  named,
  PAUSED,
  PUBLIC,
  requestOf,
  stateOf,
  step,
  summaryOf,
  THREAD,
  TWO_OTHERS,
  writeOf,
} from "./states.ts";

const calls = [{ action: "flags.set", input: { name: "new" } }];

/** `needs` is what the policy asks for the new input. */
function edit(state, name, { needs = state.proposal.requirements, problem = "" } = {}) {
  const intents = [intent("new", needs, { diff: "+edited" })];
  const previewed = problem ? { problem } : requestOf(state, { intents, editors: [name] });
  return applyEdit(
    state,
    { proposal: "card", version: 1, account: account(name), calls },
    previewed,
  );
}

const forTwo = { requirements: [TWO_OTHERS] };
const halfway = { ...forTwo, votes: [approval("omar")] };
const approvals = { place: PUBLIC, project: { approvalsChannel: "slack:C0VOTES" } };
const inDm = { id: "dm", place: { platform: "slack", channel: "@ada", direct: true } };

const REVISED =
  "intent.stale, replace intent, add version, add intent, intent.decided, proposal.edited, put card, replace copies";
const TOLD = `${REVISED}, add to inbox`;

describe("an edit that counts", () => {
  // biome-ignore format: a table
  it.each([
    ["the requester edits", {}, "olga", [CONFIRM], TOLD, { C0OPS: "edit card" }],
    ["an approver edits, and nobody is pinged twice", halfway, "ada", [TWO_OTHERS], TOLD, { C0OPS: "edit card" }],
    ["it still waits if the policy allows the new input", {}, "olga", [], TOLD, { C0OPS: "edit card" }],
    ["it reaches the approvers whom it has come to need", approvals, "olga", [AN_ADMIN], TOLD, { C0OPS: "edit card", C0VOTES: "card(ada)" }],
    ["every copy is replaced", { copies: [{ id: "copy", place: THREAD }, inDm] }, "olga", [CONFIRM], TOLD, { C0OPS: "edit card", "@ada": "edit card" }],
    ["a command's card has no agent to tell", { origin: { kind: "command" }, waiter: null }, "olga", [CONFIRM], REVISED, { C0OPS: "edit card" }],
    ["the requester edits her own memory", { steps: [step("one", "waiting", { action: "memory.remember" })] }, "olga", [CONFIRM], TOLD, { C0OPS: "edit card" }],
  ])("%s", (_title, given, name, needs, writes, posts) => {
    const after = edit(stateOf(given), name, { needs });
    expect(after.answer).toEqual({ accepted: true });
    expect(detailsOf(after)).toEqual({ status: "open", steps: "waiting", writes: `${writes}, if roles unchanged`, posts });
    expect(after.proposal).toMatchObject({ version: 2, votes: [], editors: [named(name)], expiresAt: hours(24) });
  });

  it("shows and records the new diff, and tells the agent who changed what", () => {
    const after = edit(stateOf(), "ada");
    expect(writeOf(after, "put card").card).toMatchObject({ version: 2, diff: "+edited" });
    expect(writeOf(after, "replace intent")).toMatchObject({ id: "one", by: "new" });
    expect(writeOf(after, "proposal.edited")).toMatchObject({
      actor: account("ada"),
      payload: { version: 2, diff: "+edited" },
    });
    expect(writeOf(after, "add to inbox").item).toEqual({
      kind: "edited",
      proposal: "card",
      by: "ada",
      calls,
    });
  });

  // biome-ignore format: a table
  it.each([
    ["the editor is no second person", "ada", 2, /your own edit/],
    ["nor is the requester", "olga", 2, /your own request/],
    ["the old version takes no vote", "omar", 1, /was changed/],
    ["an earlier voter votes again", "omar", 2, /"accepted":true/],
  ])("and then %s", (_title, name, version, answer) => {
    const press = { button: "approve", proposal: "card", version };
    const after = click(edit(stateOf(halfway), "ada"), { account: account(name), press });
    expect(JSON.stringify(after.answer)).toMatch(answer);
  });
});

describe("an edit that does not count is only recorded", () => {
  const from = (kind) => ({ origin: { kind } });
  const personal = (action) => ({ steps: [step("one", "waiting", { action })] });

  // biome-ignore format: a table
  it.each([
    ["no role", {}, "nemo", /no role/],
    ["somebody who could not approve it", {}, "omar", /Only olga/],
    ["an old version", { version: 2 }, "olga", /was changed/],
    ["an approved card", { status: "approved" }, "olga", /already approved/],
    ["another edit under way", { editing: account("ada") }, "olga", /being previewed/],
    ["a pause", { halt: PAUSED }, "olga", /Paused/],
    ["an undo", { ...from("undo"), undoes: "old" }, "olga", /An undo/],
    ...["schedule", "webhook", "alert", "workflow", "mcp", "api"].map((kind) => [`a card from ${kind}`, from(kind), "olga", /cannot be edited/]),
    ...["memory.remember", "output.read", "schedule.create", "workflow.run"].map((action) => [`somebody else's ${action}`, personal(action), "ada", /nobody else can edit/]),
    ["input that failed its preview", {}, "olga", /No such flag/, "No such flag."],
  ])("%s", (_title, given, name, why, problem?) => {
    const before = stateOf(given);
    const after = edit(before, name, { problem });
    expect(after.answer).toEqual({ accepted: false, notice: [[expect.stringMatching(why)]] });
    expect(after.proposal).toBe(before.proposal);
    expect(after.writes).toMatchObject([{ type: "edit.refused", actor: account(name) }]);
  });

  it("but expires a card whose timer is late", () => {
    expect(summaryOf(edit(stateOf({ now: hours(24) }), "olga"))).toEqual({
      status: "expired",
      steps: "expired",
      writes:
        "intent.expired, cancel job expire, free resources, post edit, add to inbox, edit.refused",
    });
  });
});

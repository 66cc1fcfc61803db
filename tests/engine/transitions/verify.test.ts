import { describe, expect, it } from "vitest";
import { stopChecks, takeLooks, whyStopped } from "../../../src/engine/transitions/verify.ts";
import {
  approval,
  brokenBy,
  detailsOf,
  NOW,
  PAUSED,
  saidIn,
  stateOf,
  step,
  summaryOf,
  THREAD,
  writeOf,
} from "./states.ts";

const seconds = (count) => new Date(NOW.getTime() + count * 1000);
const HEALTHY = { status: "healthy", detail: "6 ready" };
const UNHEALTHY = { status: "unhealthy", detail: "It crashes." };
const PENDING = { status: "pending" };

/** A card whose steps ran at NOW. Each has a minute to become healthy, with a look every 5 seconds. */
function checking(given = {}, ids = ["one"]) {
  const times = { within: 60_000, every: 5000 };
  const checks = ids.map((id) => ({
    intent: id,
    action: "flags.set",
    summary: id,
    ...times,
    status: "checking",
    detail: null,
  }));
  const verification = {
    status: "checking",
    appliedAt: NOW.toISOString(),
    checks,
    next: { job: "look" },
  };
  const steps = ids.map((id) => step(id, "succeeded"));
  return stateOf({ status: "succeeded", steps, verification, ...given });
}
const look = (state, looks) => takeLooks(state, new Map(Object.entries(looks)));
const checksOf = ({ proposal }) =>
  proposal.verification.checks.map(({ status }) => status).join(" ");

const WARNED = "post edit, post notice, add to inbox";

// biome-ignore format: a table
it.each([
  ["healthy", 0, { one: HEALTHY }, "healthy", "healthy", "verify.healthy, post edit, add to inbox"],
  ["not healthy", 0, { one: UNHEALTHY }, "unhealthy", "unhealthy", `verify.unhealthy, ${WARNED}`],
  ["nothing new", 0, { one: PENDING }, "checking", "checking", "job verify", 5],
  ["something new to show", 10, { one: { ...PENDING, detail: "2 ready" } }, "checking", "checking", "job verify, post edit", 15],
  ["nothing new, just before its time is up", 58, { one: PENDING }, "checking", "checking", "job verify", 60],
  ["nothing new, as its time is up", 60, { one: PENDING }, "unhealthy", "unhealthy", `verify.unhealthy, ${WARNED}`],
  ["it healthy, as its time is up", 60, { one: HEALTHY }, "healthy", "healthy", "verify.healthy, post edit, add to inbox"],
  ["no answer, since it could not be taken", 60, { one: undefined }, "checking", "checking", "job verify", 65],
  ["one of two steps healthy", 0, { one: HEALTHY, two: PENDING }, "checking", "healthy checking", "verify.healthy, job verify, post edit", 5],
  ["one of two steps not healthy", 0, { one: PENDING, two: UNHEALTHY }, "unhealthy", "stopped unhealthy", `verify.stopped, verify.unhealthy, ${WARNED}`],
])("a look finds %s", (_title, second, looks, verdict, checks, writes, next?) => {
  const before = checking({ now: seconds(second) }, Object.keys(looks));
  const after = look(before, looks);
  expect(summaryOf(after)).toEqual({ ...summaryOf(before), writes: `cancel job verify, ${writes}` });
  const { verification } = after.proposal;
  expect([verification.status, checksOf(after)]).toEqual([verdict, checks]);
  const job = writeOf(after, "job");
  expect([job?.at, job?.id]).toEqual([next && seconds(next), verification.next?.job]);
  expect(writeOf(after, "cancel job").id).toBe("look");
});

it("keeps a step's verdict, and records it once, while another is still checked", () => {
  const first = look(checking({}, ["one", "two"]), { one: HEALTHY });
  const after = look(first, { one: UNHEALTHY, two: HEALTHY });
  expect(checksOf(after)).toBe("healthy healthy");
  const events = after.writes.filter(({ kind }) => kind === "audit");
  expect(events).toMatchObject([{ intent: "one" }, { intent: "two" }]);
});

describe("a verdict", () => {
  const copyIn = (channel) => ({
    id: channel,
    place: { platform: "slack", channel, direct: channel.startsWith("@") },
  });
  const copies = [{ id: "copy", place: THREAD }, copyIn("@ada"), copyIn("@omar")];

  // biome-ignore format: a table
  it.each([
    ["that is good only edits the card", HEALTHY, { votes: [approval("ada")] }, { C0OPS: "edit" }],
    ["that is good is posted if there was no card", HEALTHY, { copies: [] }, { C0OPS: "notice" }],
    ["that is bad pings the requester and the approvers", UNHEALTHY, { votes: [approval("ada")] }, { C0OPS: "edit notice(olga ada)" }],
    ["that is bad pings whoever broke glass", UNHEALTHY, { glass: brokenBy("omar") }, { C0OPS: "edit notice(olga omar)" }],
    ["that is bad spares the DMs of those who did not act", UNHEALTHY, { votes: [approval("ada")], copies }, { C0OPS: "edit notice(olga)", "@ada": "edit notice(ada)", "@omar": "edit" }],
    ["that is bad brings the card if there was none", UNHEALTHY, { copies: [] }, { C0OPS: "notice(olga) card" }],
  ])("%s", (_title, one, given, posts) => {
    expect(detailsOf(look(checking(given), { one })).posts).toEqual(posts);
  });

  // biome-ignore format: a table
  it.each([
    ["reaches the agent", {}, [{ item: { kind: "outcome", outcome: { status: "succeeded", verification: UNHEALTHY } } }]],
    ["wakes the run", { waiter: { kind: "run", run: "r" } }, [{ queue: "task", key: "r" }]],
    ["is only news to an agent that heard of a failure", { status: "failed" }, [{ item: { kind: "checked", verdict: UNHEALTHY } }]],
    ["does not wake a run again after a failure", { status: "failed", waiter: { kind: "run", run: "r" } }, []],
  ])("%s", (_title, given, wakeUps) => {
    const { writes } = look(checking(given), { one: UNHEALTHY });
    expect(writes.filter(({ kind }) => kind === "job" || kind === "add to inbox")).toMatchObject(wakeUps);
  });

  it("says what the last look found when time ran out, and offers Undo", () => {
    const after = look(checking({ now: seconds(60) }), { one: { ...PENDING, detail: "2 ready" } });
    expect(saidIn(after, "C0OPS")).toMatch(/not healthy.*1 minute: 2 ready.*undo card/);
    expect(writeOf(after, "update card").card.buttons).toEqual(["undo"]);
  });

  it("is final", () => {
    const ended = look(checking(), { one: HEALTHY });
    expect(look(ended, { one: UNHEALTHY })).toBe(ended);
    expect(stopChecks(ended, "Too late.")).toBe(ended);
  });
});

// biome-ignore format: a table
it.each([
  ["stops once its change is undone", { undoneBy: { id: "undo", status: "succeeded" } }, "stopped", /undone/],
  ["stops in an archived project", { halt: { rule: "archived", message: "Gone." } }, "stopped", /archived/],
  ["stops in a project that is gone", { project: null }, "stopped", /no longer exists/],
  ["goes on while an undo waits", { undoneBy: { id: "undo", status: "open" } }, "healthy", /^$/],
  ["goes on in a pause", { halt: PAUSED }, "healthy", /^$/],
])("a check %s", (_title, given, status, why) => {
  const after = look(checking(given), { one: HEALTHY });
  expect(whyStopped(checking(given)) ?? "").toMatch(why);
  expect(after.proposal.verification.status).toBe(status);
  expect(summaryOf(after).writes).toBe(`cancel job verify, verify.${status}, post edit, add to inbox`);
});

it("stops only the checks that have no verdict, and records why", () => {
  const after = stopChecks(
    look(checking({}, ["one", "two"]), { one: HEALTHY }),
    "It has no check.",
  );
  expect(checksOf(after)).toBe("healthy stopped");
  expect(writeOf(after, "verify.stopped")).toMatchObject({
    intent: "two",
    payload: { detail: "It has no check." },
  });
});

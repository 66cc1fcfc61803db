import { showSteps } from "../../../src/engine/diffs.ts";

// States for transitions, as plain data. Nothing here or in these tests opens a database.

export const NOW = new Date("2030-01-01T12:00:00Z");
export const HOUR = 3_600_000;
export const hours = (count) => new Date(NOW.getTime() + count * HOUR);
/** Nothing says who can read it, so it counts as private. */
export const THREAD = { platform: "slack", channel: "C0OPS", thread: "1" };
export const PUBLIC = { ...THREAD, seenBy: "everyone" };
export const PAUSED = { rule: "paused", message: "Paused." };

export const CONFIRM = { effect: "confirm", action: "flags.set", rule: "default", message: "Why." };
export const TWO_OTHERS = { ...CONFIRM, effect: "approve", role: "operator", count: 2 };
export const AN_ADMIN = { ...TWO_OTHERS, role: "admin", count: 1 };

const ROLES = { olga: "operator", omar: "operator", ada: "admin", vic: "viewer", nemo: undefined };

export const account = (name) => `slack:${name}`;
export const named = (name) => ({ account: account(name), name });

function person([name, role]) {
  const accounts = [account(name)];
  const holdings = role ? [{ role, source: "members" }] : [];
  return { person: name, account: accounts[0], accounts, aliases: accounts, name, holdings };
}

export function step(id, status = "waiting", more = {}) {
  const attempts = ["waiting", "skipped"].includes(status) ? 0 : 1;
  const asked = { action: "flags.set", summary: id, risk: "write", decision: null, undoable: true };
  return { id, status, attempts, output: null, error: null, ...asked, ...more };
}

export function approval(name) {
  const { accounts } = person([name]);
  return {
    person: name,
    account: accounts[0],
    accounts,
    teams: [],
    onCall: [],
    name,
    verdict: "approve",
    reason: null,
  };
}

export function brokenBy(name, more = {}) {
  const by = { ...named(name), accounts: [account(name)], teams: ["on-call"], onCall: [] };
  return { by, reason: "It is down.", dueAt: hours(48).toISOString(), ...more };
}

/**
 * Olga's open card of one step, which she may confirm. It is frozen, so a transition that changes it
 * throws. `project` adds settings, or with null removes the project. `who` changes people, by name.
 */
export function stateOf(given = {}) {
  const { policy, project, who = {}, halt, undone, ranBefore = [], now = NOW, ...changes } = given;
  const people = Object.entries(ROLES).map((entry) => ({ ...person(entry), ...who[entry[0]] }));
  const settings = { name: "ops", policy: { id: "policy", ...policy }, ...project };
  let ids = 0;
  const proposal = {
    ...{ id: "card", project: "ops", place: THREAD, status: "open", version: 1, revision: "r" },
    ...{
      note: null,
      replaces: null,
      undoes: null,
      undoneBy: null,
      blockedBy: null,
      glass: null,
      verification: null,
      held: false,
    },
    ...{ editing: null, reminded: false, escalated: false, settledAt: null, requestId: "request" },
    ...{ authors: [account("olga")], editors: [], reason: null, allowance: null, since: null },
    ...{ excerpt: "+on", attached: false, outlined: false, origin: { kind: "chat" }, votes: [] },
    headline: "flag: off → on",
    timer: (changes.status ?? "open") === "open" ? "timer" : null,
    createdAt: NOW,
    expiresAt: new Date(NOW.getTime() + 24 * HOUR),
    requirements: [CONFIRM],
    requester: { account: account("olga"), name: "olga" },
    waiter: { kind: "turn", conversation: "talk", steps: 1 },
    steps: [step("one")],
    copies: [{ id: "copy", place: THREAD }],
    ...changes,
  };
  return frozen({
    ...{ proposal, people, halt, undone, now, ranBefore, writes: [] },
    project: project === null ? undefined : settings,
    members: people.filter(({ holdings }) => holdings.length > 0),
    authority: { project: "ops", accounts: [], token: null, digest: "roles" },
    inForce: { policy: "policy", since: null },
    newId: () => `id${++ids}`,
    newUuid: () => `uuid${++ids}`,
  });
}

/** A call that has been previewed, and that the policy lets run with these clicks. */
export function intent(id, requirements = [CONFIRM], more = {}) {
  const asked = { summary: id, risk: "write", input: { name: id } };
  const target = `flag:${id}`;
  const effect = requirements[0]?.effect ?? "allow";
  return {
    ...{ ...asked, id, action: "flags.set", status: "waiting", cost: 1, undoable: true },
    decision: { effect, reasons: [], requirements, policy: "policy" },
    facts: { input: asked.input, changes: { count: 1, targets: [target], added: 1, removed: 1 } },
    preview: { ...asked, changes: [{ target, before: "off", after: "on" }], notes: [] },
    diff: "-off\n+on",
    ...more,
  };
}

/** Olga's request in the state's project and place, also frozen. Its one secret is "hunter2". */
export function requestOf({ project, people, proposal }, given = {}) {
  const { intents = [intent("new")], editors, ...changes } = given;
  const find = (name) => people.find((one) => one.name === name);
  const steps = intents.filter(({ status }) => status === "waiting");
  const mask = (text) => text.replaceAll("hunter2", "⟨secret KEY⟩");
  const { origin, place, waiter } = proposal;
  return frozen({
    ...{ origin, place, waiter, intents, requestId: "request", requester: find("olga") },
    snapshot: { project, runner: { mask } },
    editors: editors?.map(find),
    proposed: { steps, shown: showSteps(steps) },
    ...changes,
  });
}

function frozen(value) {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(frozen);
  return Object.freeze(value);
}

/** What a transition came to, in words that fit in a table's row. */
export function summaryOf({ proposal, writes }) {
  const words = writes.flatMap((write) => {
    if (write.kind === "audit") return write.type;
    if (write.kind === "post") return `post ${write.content.kind}`;
    if (write.kind === "job" || write.kind === "cancel job") return `${write.kind} ${write.queue}`;
    // Rows that only store what the state itself shows.
    return /^(update|vote|add copy)/.test(write.kind) ? [] : write.kind;
  });
  const steps = proposal.steps.map(({ status }) => status).join(" ");
  return { status: proposal.status, steps, writes: words.join(", ") };
}

/** The summary with its posts apart: what each channel or DM gets, in order, and (whom that pings). */
export function detailsOf({ proposal, writes }) {
  const posts = {};
  for (const { place, content } of writes.filter(({ kind }) => kind === "post")) {
    const pings = content.pings?.map((address) => address.split(":")[1]).join(" ");
    const post = pings ? `${content.kind}(${pings})` : content.kind;
    posts[place.channel] = [posts[place.channel], post].join(" ").trim();
  }
  const others = writes.filter(({ kind }) => kind !== "post");
  return { ...summaryOf({ proposal, writes: others }), posts };
}

/** The last write of this kind, or the last audit event of this type. */
export const writeOf = ({ writes }, name) =>
  writes.findLast(({ kind, type }) => kind === name || type === name);

/** All that is posted in a channel or DM, as text to search. */
export const saidIn = ({ writes }, channel) =>
  JSON.stringify(writes.filter(({ kind, place }) => kind === "post" && place.channel === channel));

import { type Decision, EFFECTS, type Reason } from "../domain/decision.ts";
import { digestOf } from "../domain/json.ts";
import type { Actor } from "../domain/role.ts";
import type { Engine } from "./engine.ts";
import { whyHalted } from "./halt.ts";
import { judge, type Refused, type Step, type Succeeded, useOf } from "./judge.ts";
import { countIntent, hasRate, type Use, whyNotNow } from "./limits.ts";
import type { Request } from "./prepare.ts";
import { stateForRules } from "./rule-state.ts";
import { showSteps } from "./shown.ts";
import type { Authored } from "./version.ts";

/** The latest editor is the last. */
export type EditedRequest = Request & { editors: Actor[] };

/**
 * Judges the calls as each author's own, with no grant, and the strictest decision holds. So nobody
 * gains from another's role. Unlike `prepare`, it runs no read, and hands back no preview's answer.
 */
export async function prepareEdited(
  engine: Engine,
  request: EditedRequest,
  signal: AbortSignal,
): Promise<Authored> {
  const { calls: _judged, ...asked } = request;
  const { requester, editors } = request;
  const latest = editors.at(-1);
  const others = editors.filter(({ account }) => account !== requester.account).toReversed();
  const judgeAs = (author: Actor) => {
    const counts = !request.replaces && author.account === latest?.account;
    return judgeAll(engine, { ...request, requester: author }, { counts, signal });
  };

  // The editors go first, so that nothing is previewed in the requester's name that they may not see.
  const theirs: Step[][] = [];
  for (const editor of others) {
    const judged = await judgeAs(editor);
    if (!Array.isArray(judged)) return { ...asked, intents: [judged] };
    theirs.push(judged);
  }
  const own = await judgeAs(requester);
  if (!Array.isArray(own)) return { ...asked, intents: [own] };

  const steps = own.map((step, index) => {
    const alike = theirs.flatMap((judged) => judged[index] ?? []);
    const decision = strictestOf(
      step.decision,
      alike.map((one) => one.decision),
    );
    // A replay of the stored facts must come to the stored effect.
    const { facts } =
      [step, ...alike].find((one) => one.decision.effect === decision.effect) ?? step;
    return { ...step, decision, facts: { ...step.facts, requester: facts.requester } };
  });
  return { ...asked, intents: steps, proposed: { steps, shown: showSteps(steps) } };
}

/** Every call as a step, or the first that cannot be one. */
async function judgeAll(
  engine: Engine,
  request: Request,
  { counts, signal }: { counts: boolean; signal: AbortSignal },
): Promise<Step[] | Refused> {
  const { store } = engine;
  const { requester } = request;
  const { project } = request.snapshot;
  const state = await stateForRules(store.db, project);
  const earlier: Step[] = [];

  async function admit(use: Use): Promise<Reason | undefined> {
    const meter = { db: store.db, project, requester, now: engine.now() };
    const refusal =
      (await whyHalted(store.db, project.name)) ??
      (await whyNotNow(meter, [...earlier.map(useOf), use]));
    if (refusal || !counts || !hasRate(project, use.action)) return refusal;
    return store.transaction((db) => countIntent({ ...meter, db }, use.action));
  }

  for (const call of request.calls) {
    const hearing = { ...request, grants: [], state, earlier, admit, signal, now: engine.now() };
    const judged = await judge(hearing, call);
    signal.throwIfAborted();
    if (judged.status === "succeeded") return needless(judged);
    if (judged.status !== "waiting") return judged;
    earlier.push(judged);
  }
  return earlier;
}

function needless({ output: _unshown, ...draft }: Succeeded): Refused {
  return { ...draft, status: "denied", error: "It would change nothing." };
}

/** The strictest of several people's decisions on one step, with all that any as strict asks for. */
export function strictestOf(own: Decision, others: Decision[]): Decision {
  if (others.length === 0) return own;
  const all = [own, ...others];
  const effect = EFFECTS.findLast((one) => all.some((each) => each.effect === one)) ?? "deny";
  const strictest = all.filter((decision) => decision.effect === effect);
  return {
    effect,
    reasons: once(strictest.flatMap(({ reasons }) => reasons)),
    requirements: once(strictest.flatMap(({ requirements }) => requirements)),
    policy: own.policy,
  };
}

function once<T>(values: T[]): T[] {
  return [...new Map(values.map((value) => [digestOf(value), value])).values()];
}

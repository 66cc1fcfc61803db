import type { Ending } from "../domain/intent.ts";
import { noteForLog } from "../domain/log.ts";
import type { Snapshot } from "../domain/runner.ts";
import type { Tx } from "../jobs/job.ts";
import type { Engine } from "./engine.ts";
import type { PreparedIntent } from "./prepare.ts";
import type { Proposal, StoredStep } from "./proposal.ts";

// What the engine tells the monitor. Each waits for its commit, so a retry is never counted twice.

interface Observed {
  engine: Engine;
  tx: Tx;
  proposal: Proposal;
}

function sourceOf(snapshot: Snapshot | undefined, action: string) {
  return snapshot?.runner.actions.find(({ name }) => name === action)?.source;
}

/** Makes the log lines of a card's later life carry what those of its turn did. */
export function noteProposal({ project, origin, steps }: Proposal, stage: string): void {
  const step = steps.find(({ status }) => status === "waiting" || status === "running");
  const { conversation, agent } = origin;
  noteForLog({ project, conversation, agent, intent: (step ?? steps[0])?.id, stage });
}

/** Logs and counts an intent that has just been stored. */
export function observeIntent(
  { monitor, log }: Engine,
  snapshot: Snapshot,
  intent: PreparedIntent,
) {
  const { id, action, status, decision } = intent;
  const project = snapshot.project.name;
  const source = sourceOf(snapshot, action);
  // The name of an action that does not exist is somebody's text.
  log.info({ project, intent: id, action: source && action, status }, "decided an intent");
  const about = { project, action, source };
  if (decision) monitor.observe({ kind: "decision", ...about, effect: decision.effect });
  if (status !== "waiting") monitor.observe({ kind: "outcome", ...about, outcome: status });
  if (intent.status !== "failed") return;
  const stage = decision ? "run" : "preview";
  const summary = `${action} failed`;
  monitor.failed({ kind: "action", summary, detail: intent.error, project, intent: id, stage });
}

export function observeEnding(observed: Observed, step: StoredStep, outcome: Ending): void {
  const { engine, tx, proposal } = observed;
  // It was counted as unknown, and an admin's marking is no second ending.
  if (step.status === "unknown") return;
  const { project } = proposal;
  const { action } = step;
  const source = sourceOf(engine.snapshot(project), action);
  tx.afterCommit(() =>
    engine.monitor.observe({ kind: "outcome", project, action, source, outcome }),
  );
}

export function observeApproval({ engine, tx, proposal }: Observed): void {
  const { project, createdAt } = proposal;
  const seconds = (engine.now().getTime() - createdAt.getTime()) / 1000;
  tx.afterCommit(() => engine.monitor.observe({ kind: "approval", project, seconds }));
}

/** Records why a run has ended as failed or unknown, under the id that its card shows. */
export function observeFailure({ engine, tx, proposal }: Observed): void {
  const { project, requestId, status, steps, note } = proposal;
  if (status !== "failed" && status !== "unknown") return;
  const step = steps.find((one) => one.status !== "succeeded");
  const action = step?.action ?? "A step";
  const failure = {
    kind: status === "failed" ? "action" : "unknown",
    summary: status === "failed" ? `${action} failed` : `${action} has an unknown outcome`,
    detail: step?.error ?? note ?? undefined,
  } as const;
  tx.afterCommit(() => engine.monitor.failed({ ...failure, project, requestId, intent: step?.id }));
}

import { postCopy, updateCard } from "../chat/cards.ts";
import { type Destination, postNotice } from "../chat/outbox.ts";
import { type Ending, INTENT_MOVES, type IntentStatus } from "../domain/intent.ts";
import type { Json } from "../domain/json.ts";
import type { Tx } from "../jobs/job.ts";
import { audit, SYSTEM } from "../store/audit.ts";
import { jsonOrNull } from "../store/documents.ts";
import { placesForAdmins } from "./audience.ts";
import { buildCard, outcomeNotice } from "./card.ts";
import type { Engine } from "./engine.ts";
import { refund } from "./limits.ts";
import { releaseResources } from "./locks.ts";
import { observeEnding, observeFailure } from "./observe.ts";
import { wake } from "./outcome.ts";
import { loadOutlook } from "./outlook.ts";
import { loadProposal, type Proposal, type StoredStep } from "./proposal.ts";
import { outputNotice } from "./shown.ts";

/** A transaction in which `proposal` is locked. */
export interface Locked {
  engine: Engine;
  tx: Tx;
  proposal: Proposal;
}

export interface Move {
  status: IntentStatus;
  output?: Json;
  error?: string;
  actor?: string;
}

const EVENT_NAMES: Partial<Record<IntentStatus, string>> = {
  running: "started",
  waiting: "retried",
};

/** Moves one step along, with its audit event. A move that the table forbids is a bug. */
export async function moveStep({ engine, tx, proposal }: Locked, step: StoredStep, move: Move) {
  const { status, output, error, actor = SYSTEM } = move;
  const starts = status === "running";
  const moved = await tx.db
    .updateTable("intents")
    .set((eb) => ({
      status,
      output: jsonOrNull(output),
      error: error ?? null,
      settled_at: starts || status === "waiting" ? null : engine.now(),
      ...(starts && { attempts: eb("attempts", "+", 1), checkpoint: null }),
    }))
    .where("id", "=", step.id)
    .where("status", "in", INTENT_MOVES[status])
    .executeTakeFirstOrThrow();
  if (moved.numUpdatedRows !== 1n) throw new Error(`Intent ${step.id} cannot become ${status}.`);

  const { project } = proposal;
  const { action } = step;
  const policy = engine.snapshot(project)?.project.policy.id;
  await audit(tx.db, {
    project,
    type: `intent.${EVENT_NAMES[status] ?? status}`,
    actor,
    intent: step.id,
    proposal: proposal.id,
    payload: { summary: `${action}: ${error ?? step.summary}`, action, error, policy },
  });
  engine.log.info({ project, intent: step.id, action, status }, "an intent moved on");
  if (!starts && status !== "waiting") observeEnding({ engine, tx, proposal }, step, status);
}

export interface Settlement {
  status: Exclude<Ending, "skipped">;
  note?: string;
  actor?: string;
  /** A fresh proposal takes over, so whoever waits goes on waiting. */
  replaced?: boolean;
}

/** Ends a proposal and its unstarted steps, shows that on its cards, and wakes whoever waits. */
export async function settle(locked: Locked, settlement: Settlement): Promise<void> {
  const { engine, tx, proposal } = locked;
  const { status, note, actor } = settlement;
  const current = await loadProposal(tx.db, proposal.id);
  const rest = status === "failed" || status === "unknown" ? "skipped" : status;
  for (const step of current.steps.filter((step) => step.status === "waiting")) {
    await moveStep(locked, step, {
      status: rest,
      error: rest === "skipped" ? undefined : note,
      actor,
    });
  }
  await tx.db
    .updateTable("proposals")
    .set({
      status,
      note: note ?? null,
      blocked_by: null,
      held: false,
      editing: null,
      settled_at: engine.now(),
    })
    .where("id", "=", proposal.id)
    .execute();
  const unrun = current.steps.filter((step) => ["waiting", "stale"].includes(step.status));
  if (current.status === "approved") await refund(tx.db, unrun);
  if (status !== "unknown") await releaseResources(tx, proposal.id);

  const settled = await refreshCard(locked);
  if (current.status === "approved") observeFailure({ ...locked, proposal: settled });
  const { project, place, requester } = settled;
  const to = { project, account: requester.account };
  if (place && settled.requirements.length === 0) {
    await postNotice(tx, { ...to, place }, outcomeNotice(settled));
  }
  const isCollected = settled.waiter || settled.origin.kind === "api";
  if (place && !isCollected) await postOutputs(tx, { ...to, place }, settled);
  if (settled.undoes && status === "succeeded") {
    await refreshCard({ ...locked, proposal: await loadProposal(tx.db, settled.undoes) });
  }
  const settings = engine.snapshot(project)?.project;
  if (status === "unknown" && settings) {
    for (const place of await placesForAdmins(tx.db, settings, settled)) {
      await postCopy(tx, settled.id, { ...to, place });
    }
  }
  if (!settlement.replaced) await wake(tx, settled);
}

/** An agent passes on what an action returned. Without one, the requester would never see it. */
async function postOutputs(tx: Tx, to: Destination, { steps }: Proposal): Promise<void> {
  const outputs = steps.map(({ output }) => output).filter((output) => output !== null);
  // The steps of a batch have one output between them.
  for (const output of new Set(outputs)) await postNotice(tx, to, outputNotice(output, to.place));
}

/** Makes every copy of the card show the proposal as it now stands, and returns that. */
export async function refreshCard({ engine, tx, proposal: { id } }: Locked): Promise<Proposal> {
  const proposal = await loadProposal(tx.db, id);
  const to = { project: proposal.project, account: proposal.requester.account };
  const outlook = await loadOutlook(tx.db, engine.snapshot(to.project)?.project, proposal);
  await updateCard(tx, buildCard(proposal, outlook, engine.publicUrl), to);
  return proposal;
}

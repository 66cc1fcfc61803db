import { withRequestId } from "../domain/log.ts";
import type { Handler, Lease } from "../jobs/job.ts";
import { recoverStep, runStep } from "./effect.ts";
import type { Engine } from "./engine.ts";
import { expireIfDue } from "./expire.ts";
import { whyHalted } from "./halt.ts";
import { lockResources } from "./locks.ts";
import { noteProposal } from "./observe.ts";
import { loadProposal, type Proposal } from "./proposal.ts";
import { askAgain, recheck } from "./recheck.ts";
import { loadRun, nextBatch, type Run, whileApproved } from "./running.ts";
import { refreshCard, settle } from "./settle.ts";

/** A release wakes whoever waits for it. This only covers a wake-up that crossed with the wait. */
const LOOK_AGAIN_MS = 5000;

/** Carries an approved proposal forward from wherever it stands, a step at a time. */
export function runHandler(engine: Engine): Handler {
  return async (id, lease) => {
    for (let isFirst = true; ; isFirst = false) {
      const proposal = await loadProposal(engine.store.db, id);
      if (proposal.status !== "approved") return undefined;
      const next = await withRequestId(proposal.requestId, () =>
        advance(engine, proposal, { lease, isFirst }),
      );
      if (next === "blocked") return { againAt: new Date(Date.now() + LOOK_AGAIN_MS) };
      if (next === "held") return { againAt: proposal.expiresAt };
    }
  };
}

async function advance(
  engine: Engine,
  proposal: Proposal,
  { lease, isFirst }: { lease: Lease; isFirst: boolean },
): Promise<"blocked" | "held" | undefined> {
  noteProposal(proposal, "check");
  const run = await loadRun(engine, proposal, lease);
  const next = nextBatch(run);
  if (next[0].status === "running") {
    return void (await recoverStep(run, next, "Sayso stopped while this was running."));
  }
  if (await isHeld(run)) return "held";
  if (isFirst && !(await takeLocks(run))) return "blocked";

  // Nothing starts unless every step holds, and each is checked once more when its turn comes.
  const objection = await recheck(run, isFirst ? run.remaining : next);
  lease.signal.throwIfAborted();
  if (!objection) await runStep(run, next);
  else if (objection.status === "stale") await askAgain(run, objection.note);
  else await whileApproved(run, (locked) => settle(locked, objection));
  return undefined;
}

/** While its project is paused, a proposal waits where it stands, and its card says so. */
async function isHeld(run: Run): Promise<boolean> {
  const halt = await whyHalted(run.engine.store.db, run.proposal.project);
  if (!halt && !run.proposal.held) return false;
  await whileApproved(run, async (locked) => {
    const { tx, proposal } = locked;
    if (halt?.rule === "archived") return settle(locked, { status: "denied", note: halt.message });
    if ((await expireIfDue(locked)) || proposal.held === Boolean(halt)) return;
    const values = { held: Boolean(halt), blocked_by: null, note: halt?.message ?? null };
    await tx.db.updateTable("proposals").set(values).where("id", "=", proposal.id).execute();
    await refreshCard(locked);
  });
  return halt !== undefined;
}

async function takeLocks(run: Run): Promise<boolean> {
  const resources = run.remaining.flatMap(({ preview }) => preview.resources);
  const taken = await whileApproved(run, async (locked) => {
    const { tx, proposal } = locked;
    const holder = (await lockResources(tx.db, proposal.id, resources)) ?? null;
    if (holder && (await expireIfDue(locked))) return false;
    if (holder === proposal.blockedBy) return holder === null;

    const note = holder && "It waits for another change to the same target to be settled.";
    const blocked = tx.db.updateTable("proposals").set({ blocked_by: holder, note });
    await blocked.where("id", "=", proposal.id).execute();
    await refreshCard(locked);
    return holder === null;
  });
  return taken ?? false;
}

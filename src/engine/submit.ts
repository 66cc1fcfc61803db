import { createCard, postCopy } from "../chat/cards.ts";
import { newId } from "../domain/ids.ts";
import { currentRequestId, noteForLog } from "../domain/log.ts";
import { placeKey } from "../domain/message.ts";
import type { Tx } from "../jobs/job.ts";
import { jsonOrNull } from "../store/documents.ts";
import { placesForCard } from "./audience.ts";
import { buildCard } from "./card.ts";
import type { Engine } from "./engine.ts";
import { insertIntents } from "./intents.ts";
import { nextDue } from "./nudge.ts";
import { type Authored, addVersion, requirementsOf } from "./version.ts";

export interface Submitted {
  proposal: string;
  /** False when the policy allowed it, so that it is already on its way to run. */
  awaitsApproval: boolean;
}

const FIRST_VERSION = 1;

/** Stores prepared intents with their audit events, and opens a proposal for their changes. */
export async function submit(
  engine: Engine,
  tx: Tx,
  prepared: Authored,
): Promise<Submitted | undefined> {
  const { snapshot, requester, proposed } = prepared;
  const project = snapshot.project.name;
  noteForLog({ project, stage: "submit" });
  if (!proposed) return void (await insertIntents(engine, tx, prepared));

  const id = newId(10);
  const requirements = requirementsOf(prepared);
  const awaitsApproval = requirements.length > 0;
  const expiresAt = new Date(engine.now().getTime() + snapshot.project.policy.expiresAfterMs);
  await tx.db
    .insertInto("proposals")
    .values({
      id,
      project,
      place: jsonOrNull(prepared.place),
      place_key: prepared.place && placeKey(prepared.place),
      status: awaitsApproval ? "open" : "approved",
      version: FIRST_VERSION,
      replaces: prepared.replaces,
      undoes: prepared.undoes,
      request_id: currentRequestId() ?? newId(12),
      created_at: engine.now(),
      expires_at: expiresAt,
    })
    .execute();
  const opening = {
    type: awaitsApproval ? "proposal.opened" : "proposal.allowed",
    actor: requester.account,
    payload: { replaces: prepared.replaces, undoes: prepared.undoes, expiresAt },
  };
  const version = { id, version: FIRST_VERSION, requirements, opening };
  const { proposal, outlook, files } = await addVersion(
    engine,
    tx,
    { ...prepared, proposed },
    version,
  );
  await createCard(tx.db, buildCard(proposal, outlook, engine.publicUrl), files);
  if (awaitsApproval) {
    for (const place of placesForCard(snapshot.project, proposal, outlook)) {
      await postCopy(tx, id, { project, place, account: requester.account });
    }
    await tx.handOn({ queue: "expire", key: id, at: nextDue(snapshot.project, proposal) });
  } else {
    await tx.handOn({ queue: "run", key: id });
  }
  engine.log.info({ project, proposal: id, awaitsApproval }, "proposed a change");
  return { proposal: id, awaitsApproval };
}

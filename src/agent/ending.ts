import { markHandled } from "../chat/inbox.ts";
import { type Destination, post, postNotice } from "../chat/outbox.ts";
import type { ErrandResult } from "../domain/inbox.ts";
import { escapeUnstorable, oneLine } from "../domain/text.ts";
import type { Tx } from "../jobs/job.ts";
import { audit, SYSTEM } from "../store/audit.ts";
import { endErrand, isSilence } from "./errand.ts";
import type { Stop } from "./stops.ts";
import { appendTranscript } from "./transcript.ts";
import type { Turn } from "./turn.ts";

/** Commits the end of a turn: the model's last words, or why there are none. */
export async function end(turn: Turn, { reply: text, stop }: { reply?: string; stop?: Stop }) {
  const { conversation, progress } = turn;
  await turn.lease.transact(async (tx) => {
    await appendTranscript(tx.db, conversation.id, turn.transcript.slice(turn.saved));
    await reply(tx, turn, text ?? "");
    // Whatever the model says of a change that was not made, the engine's word is posted too.
    if (progress.unchanged)
      await postNotice(tx, destination(turn), [[oneLine(progress.unchanged, 500)]]);
    const { id, errand } = conversation;
    const result = errand && resultOf(turn, stop);
    if (errand && result) await endErrand(tx, { id, errand }, result);
    // An errand's run says itself why it stopped, once it has given up.
    else if (stop) await postNotice(tx, destination(turn), stop.notice);
    await markHandled(tx.db, turn.row.id);
    await audit(tx.db, {
      project: conversation.project,
      type: stop ? "turn.stopped" : "turn.replied",
      actor: SYSTEM,
      payload: {
        summary: stop?.cause ?? oneLine(text ?? "", 120),
        conversation: conversation.id,
        reply: text,
      },
    });
  });
  turn.engine.log.info({ conversation: conversation.id, stop: stop?.cause }, "ended a turn");
}

export async function reply(tx: Tx, turn: Turn, text: string): Promise<void> {
  const markdown = escapeUnstorable(text);
  const { errand } = turn.conversation;
  if (errand && isSilence(errand, markdown)) return;
  if (markdown.trim()) await post(tx, destination(turn), { kind: "reply", markdown });
}

export function destination({ conversation, requester }: Turn): Destination {
  return { project: conversation.project, place: conversation.place, account: requester.account };
}

/** An errand ends as its last card did, whatever the model says of that. */
function resultOf({ row: { item } }: Turn, stop: Stop | undefined): ErrandResult | undefined {
  if (item.kind === "outcome" && item.outcome.status === "unknown") return undefined;
  const didCardFail = item.kind === "outcome" && item.outcome.status !== "succeeded";
  if (stop && !didCardFail) return { status: stop.errand ?? "failed", cause: stop.cause };
  if (item.kind !== "outcome") return { status: "succeeded" };
  const { status, note } = item.outcome;
  const isPlain =
    status !== "open" && status !== "approved" && status !== "unknown" && status !== "stale";
  return { status: isPlain ? status : "failed", cause: note };
}

/** Ends a turn that only adds to what the agent knows. */
export function takeNote({ lease, conversation, transcript, saved, row }: Turn): Promise<void> {
  return lease.transact(async ({ db }) => {
    await appendTranscript(db, conversation.id, transcript.slice(saved));
    await markHandled(db, row.id);
  });
}

import { sql } from "kysely";
import { newId } from "../domain/ids.ts";
import type { InboxItems, InboxQueue, TurnProgress } from "../domain/inbox.ts";
import { currentRequestId, withRequestId } from "../domain/log.ts";
import type { IncomingMessage } from "../domain/message.ts";
import type { Tx } from "../jobs/job.ts";
import { compiled } from "../store/compiled.ts";
import { json } from "../store/documents.ts";
import type { Db } from "../store/schema.ts";
import type { Store } from "../store/store.ts";

export interface Arrival<Queue extends InboxQueue> {
  conversation: string;
  queue: Queue;
  account: string;
  item: InboxItems[Queue];
  dedupeKey?: string;
  /** For a turn that was told to stop before it could begin. */
  stoppedBy?: string;
}

export interface InboxRow<Queue extends InboxQueue> {
  id: number;
  account: string;
  item: InboxItems[Queue];
  progress: TurnProgress | null;
  draft: string | null;
  stoppedBy: string | null;
}

export function dedupeKeyOf({ place, id }: IncomingMessage): string {
  return `${place.platform}:${place.channel}:${id}`;
}

/** Stores an item and wakes its queue. Answers false for one that was stored before. */
export async function enqueue<Queue extends InboxQueue>(
  tx: Tx,
  { conversation, queue, account, item, dedupeKey, stoppedBy }: Arrival<Queue>,
): Promise<boolean> {
  const stored = await tx.db
    .insertInto("inbox")
    .values({
      conversation,
      queue,
      account,
      item: json(item),
      dedupe_key: dedupeKey,
      stopped_by: stoppedBy,
      request_id: currentRequestId() ?? newId(12),
    })
    .onConflict((conflict) => conflict.column("dedupe_key").doNothing())
    .returning("id")
    .executeTakeFirst();
  const name: InboxQueue = queue;
  if (stored && name !== "held") await tx.handOn({ queue: name, key: conversation });
  return stored !== undefined;
}

const selectNext = compiled((db, given: { conversation: string; queue: InboxQueue }) =>
  db
    .selectFrom("inbox")
    .select(["id", "account", "item", "progress", "draft", "stopped_by as stoppedBy", "request_id"])
    .where("conversation", "=", given.conversation)
    .where("queue", "=", given.queue)
    .where("handled_at", "is", null)
    // An unfinished turn goes on first, even if a lower id was committed after it began.
    .orderBy(sql`progress is null`)
    .orderBy("id")
    .limit(sql.lit(1)),
);

/** Handles a queue's items in order, each under its own request id. `handle` marks each handled. */
export async function drainInbox<Queue extends InboxQueue>(
  store: Store,
  { conversation, queue }: { conversation: string; queue: Queue },
  handle: (row: InboxRow<Queue>) => Promise<void>,
): Promise<undefined> {
  while (true) {
    const [row] = await selectNext(store.db, { conversation, queue });
    if (!row) return undefined;
    // `enqueue` puts into a queue only the items of that queue.
    const item = row.item as InboxItems[Queue];
    await withRequestId(row.request_id, () => handle({ ...row, item }));
  }
}

export async function saveProgress(db: Db, id: number, progress: TurnProgress): Promise<void> {
  await db
    .updateTable("inbox")
    .set({ progress: json(progress) })
    .where("id", "=", id)
    .execute();
}

export async function saveDraft(db: Db, id: number, draft: string): Promise<void> {
  await db.updateTable("inbox").set({ draft }).where("id", "=", id).execute();
}

/** Keeps the row for its dedupe key, and drops the item, which may hold a reply token. */
export async function markHandled(db: Db, id: number): Promise<void> {
  await db
    .updateTable("inbox")
    .set({ handled_at: sql`now()`, item: sql`'null'` })
    .where("id", "=", id)
    .execute();
}

/** Takes out the messages that waited for this account to choose a project, oldest first. */
export async function takeHeld(db: Db, account: string): Promise<IncomingMessage[]> {
  const rows = await db
    .selectFrom("inbox")
    .select(["id", "item"])
    .where("account", "=", account)
    .where("queue", "=", "held")
    .where("handled_at", "is", null)
    .orderBy("id")
    .forUpdate()
    .execute();
  for (const { id } of rows) await markHandled(db, id);
  return rows.flatMap(({ item }) => (item.kind === "held" ? [item.message] : []));
}

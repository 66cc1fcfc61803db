import type { Updateable } from "kysely";
import { messageOf } from "../domain/errors.ts";
import { type Log, noteForLog, withRequestId } from "../domain/log.ts";
import type { Monitor } from "../domain/monitor.ts";
import type { Project } from "../domain/project.ts";
import type { Handler, Lease } from "../jobs/job.ts";
import type { Db, Schema } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { type Bot, DeliveryError, type DeliveryFault } from "./bot.ts";
import { saveCopy } from "./cards.ts";
import { saveLiveReference } from "./live.ts";
import { reportParked } from "./parked.ts";
import { type OutboxRow, type Posted, partsOf } from "./parts.ts";

const LONGEST_BACKOFF_MS = 60_000;

export interface Courier {
  store: Store;
  bot: Bot;
  log: Log;
  monitor: Monitor;
  project(name: string): Project | undefined;
}

/** Delivers one place's outbox rows, strictly in order. */
export function deliveryHandler(courier: Courier): Handler {
  return async (placeKey, lease) => {
    while (true) {
      const row = await courier.store.db
        .selectFrom("outbox")
        .selectAll()
        .where("place_key", "=", placeKey)
        .where("status", "=", "waiting")
        .orderBy("id")
        .limit(1)
        .executeTakeFirst();
      if (!row) return undefined;
      if (row.not_before && row.not_before > new Date()) return { againAt: row.not_before };

      await withRequestId(row.request_id, async () => {
        noteForLog({ ...row.log_context, project: row.project, stage: "deliver" });
        try {
          await deliver(courier, row, lease);
        } catch (error) {
          if (!(error instanceof DeliveryError)) throw error;
          await handleFault(courier, row, { lease, error });
        }
      });
    }
  };
}

async function deliver({ store, bot, log }: Courier, row: OutboxRow, lease: Lease): Promise<void> {
  const parts = await partsOf(store.db, bot, row);
  let posted: Posted | undefined;
  for (const [index, send] of parts.entries()) {
    if (index < row.parts_sent) continue;
    const triedAt = (index === row.parts_sent && row.tried_at) || undefined;
    const trying = { parts_sent: index, tried_at: triedAt ?? new Date() };
    await lease.transact(({ db }) => update(db, row, trying));
    const tag = `${row.tag}-${row.without_upload ? "t" : ""}${index}`;
    posted = await send({ tag, triedAt });
  }

  await lease.transact(async ({ db }) => {
    await update(db, row, { status: "sent", parts_sent: parts.length, tried_at: null });
    if (!posted) return;
    if ("copy" in row.post) await saveCopy(db, row.post.copy, posted);
    if (row.post.kind === "live") await saveLiveReference(db, row.post.id, posted.reference);
  });
  log.debug({ project: row.project, kind: row.post.kind }, "delivered a post");
}

async function handleFault(
  courier: Courier,
  row: OutboxRow,
  { lease, error }: { lease: Lease; error: DeliveryError },
): Promise<void> {
  const { fault } = error;
  const cause = messageOf(error);
  const fields = { project: row.project, place: row.place_key, err: error };

  if (fault.kind === "temporary") {
    courier.log.warn(fields, "a post will be tried again");
    const retry = { failures: row.failures + 1, not_before: nextTry(row, fault), error: cause };
    return lease.transact(({ db }) => update(db, row, retry));
  }
  if (fault.kind === "no_uploads" && !row.without_upload) {
    courier.log.info(fields, "posting a diff as text");
    return lease.transact(({ db }) => update(db, row, { without_upload: true, tried_at: null }));
  }
  await lease.transact(async (tx) => {
    await update(tx.db, row, { status: "parked", error: cause });
    await reportParked(tx, row, { cause, project: courier.project(row.project) });
  });
  const summary = `a post to ${row.place_key} was refused for good`;
  courier.monitor.failed({ kind: "post", summary, detail: cause });
}

function nextTry(row: OutboxRow, fault: DeliveryFault & { kind: "temporary" }): Date {
  const backoff = Math.min(500 * 2 ** row.failures, LONGEST_BACKOFF_MS);
  return new Date(Date.now() + (fault.retryAfterMs ?? backoff));
}

async function update(db: Db, row: OutboxRow, values: Updateable<Schema["outbox"]>) {
  await db.updateTable("outbox").set(values).where("id", "=", row.id).execute();
}

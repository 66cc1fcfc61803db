import { sql, type Updateable } from "kysely";
import { messageOf } from "../domain/errors.ts";
import { type Log, noteForLog, withRequestId } from "../domain/log.ts";
import type { Monitor } from "../domain/monitor.ts";
import type { Project } from "../domain/project.ts";
import type { Handler, Lease } from "../jobs/job.ts";
import { isHeld } from "../jobs/leases.ts";
import { compiled } from "../store/compiled.ts";
import type { Db, Schema } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { type Bot, DeliveryError, type DeliveryFault } from "./bot.ts";
import { saveCopy } from "./cards.ts";
import { saveLiveReference } from "./live.ts";
import { reportParked } from "./parked.ts";
import { type OutboxRow, type Posted, partsOf } from "./parts.ts";

const LONGEST_BACKOFF_MS = 60_000;
const ROWS_AT_ONCE = 10;

export interface Courier {
  store: Store;
  bot: Bot;
  log: Log;
  monitor: Monitor;
  project(name: string): Project | undefined;
}

const selectWaiting = compiled((db, { placeKey }: { placeKey: string }) =>
  db
    .selectFrom("outbox")
    .selectAll()
    .where("place_key", "=", placeKey)
    .where("status", "=", sql.lit("waiting"))
    .orderBy("id")
    .limit(sql.lit(ROWS_AT_ONCE)),
);

type Progress = Pick<OutboxRow, "status" | "parts_sent" | "tried_at">;

const updateProgress = compiled((db, given: Progress & { id: number; fence: number }) =>
  db
    .updateTable("outbox")
    .set({ status: given.status, parts_sent: given.parts_sent, tried_at: given.tried_at })
    .where("id", "=", given.id)
    .where(isHeld(given.fence))
    .returning("id"),
);

/** Delivers one place's outbox rows, strictly in order. A later row brings its own wake-up. */
export function deliveryHandler(courier: Courier): Handler {
  return async (placeKey, lease) => {
    while (true) {
      const rows = await selectWaiting(courier.store.db, { placeKey });
      let isDelivered = true;
      for (const row of rows) {
        if (row.not_before && row.not_before > new Date()) return { againAt: row.not_before };
        isDelivered = await withRequestId(row.request_id, () => attempt(courier, row, lease));
        if (!isDelivered) break;
      }
      if (isDelivered && rows.length < ROWS_AT_ONCE) return undefined;
    }
  };
}

async function attempt(courier: Courier, row: OutboxRow, lease: Lease): Promise<boolean> {
  noteForLog({ ...row.log_context, project: row.project, stage: "deliver" });
  try {
    return await deliver(courier, row, lease);
  } catch (error) {
    if (!(error instanceof DeliveryError)) throw error;
    await handleFault(courier, row, { lease, error });
    return false;
  }
}

/** Answers false if the row has gone meanwhile, as in a purge. */
async function deliver({ store, bot, log }: Courier, row: OutboxRow, lease: Lease) {
  const { id, post } = row;
  async function record(db: Db, progress: Progress): Promise<boolean> {
    return (await updateProgress(db, { ...progress, id, fence: lease.number })).length > 0;
  }
  /** Throws if that is because the lease is lost. */
  const notRecorded = () => lease.transact(async () => false);

  const parts = await partsOf(store.db, bot, row);
  let posted: Posted | undefined;
  for (const [index, send] of parts.entries()) {
    if (index < row.parts_sent) continue;
    const triedAt = (index === row.parts_sent && row.tried_at) || undefined;
    const trying = { parts_sent: index, tried_at: triedAt ?? new Date() };
    lease.signal.throwIfAborted();
    if (!(await record(store.db, { status: "waiting", ...trying }))) return notRecorded();
    posted = await send({ tag: `${row.tag}-${row.without_upload ? "t" : ""}${index}`, triedAt });
  }

  const sent = { status: "sent", parts_sent: parts.length, tried_at: null } as const;
  const isRefresh = post.kind === "edit" && post.version === undefined;
  log.debug({ project: row.project, kind: post.kind }, "delivered a post");
  if (!posted || isRefresh) return (await record(store.db, sent)) || notRecorded();
  return lease.transact(async ({ db }) => {
    if ("copy" in post) await saveCopy(db, post.copy, posted);
    if (post.kind === "live") await saveLiveReference(db, post.id, posted.reference);
    return record(db, sent);
  });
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

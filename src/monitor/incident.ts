import { postNotice } from "../chat/outbox.ts";
import type { Place } from "../domain/message.ts";
import type { Notice } from "../domain/notice.ts";
import type { Project } from "../domain/project.ts";
import { adminPlaces, distinct } from "../engine/audience.ts";
import type { Engine } from "../engine/engine.ts";
import type { Tx } from "../jobs/job.ts";

/** Bounds the cost of a check: it looks no further back in the audit log. */
export const MOST_EVENTS = 2000;

/** A transaction in which no other replica checks this project. */
export interface Check {
  engine: Engine;
  tx: Tx;
  project: Project;
}

/** Says whether the incident is new. One with `endsAt` is never closed before then. */
export async function openIncident({ tx, project }: Check, key: string, endsAt?: Date) {
  const opened = await tx.db
    .insertInto("incidents")
    .values({ project: project.name, key, ends_at: endsAt })
    .onConflict((conflict) => conflict.doNothing())
    .returning("key")
    .executeTakeFirst();
  return opened !== undefined;
}

export async function closeIncident({ tx, project }: Check, key: string): Promise<void> {
  const ours = tx.db.deleteFrom("incidents").where("project", "=", project.name);
  await ours.where("key", "=", key).execute();
}

/** Tells the admins, and the log, which hears of it even if chat cannot. */
export async function alert(
  { engine, tx, project }: Check,
  { name, notice, alsoIn = [] }: { name: string; notice: Notice; alsoIn?: Place[] },
): Promise<void> {
  for (const place of distinct([...(await adminPlaces(tx.db, project)), ...alsoIn])) {
    await postNotice(tx, { project: project.name, place }, notice);
  }
  tx.afterCommit(() => engine.log.warn({ alert: name }, "raised an alert"));
}

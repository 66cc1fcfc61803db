import { sql } from "kysely";
import type { Invocation } from "../../../commands/command.ts";
import { projectRole } from "../../../domain/role.ts";
import type { RunStatus } from "../../../domain/run.ts";

export interface LastRun {
  status: RunStatus;
  at: Date;
  note: string | null;
}

/** Newest first. As with a schedule, a run in a DM is for its owner and the admins. */
export function visibleRuns({ engine, project, actor }: Invocation, workflow: unknown) {
  const role = projectRole(actor.holdings);
  const isOwn = sql<boolean>`account = any(${actor.accounts}::text[])`;
  const isShared = sql<boolean>`(place ->> 'direct') is distinct from 'true'`;
  return engine.store.db
    .selectFrom("runs")
    .where("project", "=", project)
    .where(sql<boolean>`workflow_of(task) = ${workflow}`)
    .$if(role === undefined, (runs) => runs.where(isOwn))
    .$if(role !== undefined && role !== "admin", (runs) =>
      runs.where(sql<boolean>`(${isOwn} or ${isShared})`),
    )
    .orderBy("created_at", "desc");
}

/** By the workflow's name. */
export function lastWorkflowRuns(invocation: Invocation, names: string[]) {
  return lastOfEach(invocation, names, visibleRuns(invocation, sql`wanted.key`));
}

/** By the schedule's id. */
export function lastScheduleRuns(invocation: Invocation, ids: string[]) {
  const runs = invocation.engine.store.db
    .selectFrom("runs")
    .where("project", "=", invocation.project)
    .where("source", "=", sql<string>`wanted.key`)
    .orderBy("created_at", "desc");
  return lastOfEach(invocation, ids, runs);
}

/** `runs` is asked once for each of the keys, which it knows as `wanted.key`. */
async function lastOfEach(
  { engine }: Invocation,
  keys: string[],
  runs: ReturnType<typeof visibleRuns>,
): Promise<Map<string, LastRun>> {
  const last = runs.select(["status", "note", "created_at as at"]).limit(1);
  const { rows } = await sql<LastRun & { key: string }>`
    select * from unnest(${keys}::text[]) as wanted (key), lateral ${last} as run
  `.execute(engine.store.db);
  return new Map(rows.map((row) => [row.key, row]));
}

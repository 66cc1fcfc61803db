import { type Selectable, sql } from "kysely";
import type { Workspaces } from "../domain/replica.ts";
import { json } from "./documents.ts";
import type { Db, Schema } from "./schema.ts";

const EXPIRY = sql<Date>`clock_timestamp() + interval '8 seconds'`;

export type Replica = Selectable<Schema["replicas"]>;

export function liveReplicas(db: Db): Promise<Replica[]> {
  const live = db.selectFrom("replicas").where("expires_at", ">", sql<Date>`now()`);
  return live.selectAll().orderBy("joined_at").orderBy("id").execute();
}

/** Says that this replica lives. Returns the live ones, oldest first, as they were just before. */
export async function renewReplica(
  db: Db,
  { id, name, side }: Pick<Replica, "id" | "name" | "side">,
  workspaces: Workspaces,
): Promise<Replica[]> {
  const { rows } = await sql<Replica>`
    with renewed as (
      insert into replicas (id, name, side, workspaces, expires_at)
      values (${id}, ${name}, ${side}, ${json(workspaces)}, ${EXPIRY})
      on conflict (id) do update
      set workspaces = excluded.workspaces, expires_at = excluded.expires_at
    )
    select * from replicas where expires_at > now() order by joined_at, id
  `.execute(db);
  return rows;
}

/** Also forgets those that died long ago. */
export async function removeReplica(db: Db, id: string): Promise<void> {
  await sql`
    delete from replicas where id = ${id} or expires_at < now() - interval '1 hour'
  `.execute(db);
}

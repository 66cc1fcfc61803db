import { sql } from "kysely";
import type { ProposalStatus } from "../../../domain/intent.ts";
import type { Named } from "../../../engine/proposal.ts";
import type { Db } from "../../../store/schema.ts";
import type { Visitor } from "../visitor.ts";

/** A proposal as a list shows it. */
export interface Entry extends Named {
  id: string;
  status: ProposalStatus;
  createdAt: Date;
  expiresAt: Date;
  steps: { action: string; summary: string }[];
}

/** In the order of `ids`. */
export async function loadEntries(db: Db, ids: string[]): Promise<Entry[]> {
  const { rows } = await sql<Entry>`
    select proposals.id, status, created_at as "createdAt", expires_at as "expiresAt",
      account, name, steps
    from proposals
    cross join lateral (
      select min(requester) as account,
        json_agg(json_build_object('action', action, 'summary', summary) order by position) as steps
      from intents where proposal = proposals.id and version = proposals.version
    ) as current
    join accounts on accounts.id = account
    where proposals.id = any(${ids}::text[])
    order by array_position(${ids}::text[], proposals.id)
  `.execute(db);
  return rows;
}

/** Their unsettled requests and then their latest, up to `most` of each, newest first. */
export async function listOwn(db: Db, { project, actor }: Visitor, most: number) {
  const own = db
    .selectFrom("proposals")
    .innerJoin("intents", "intents.proposal", "proposals.id")
    .select("proposals.id")
    .where("intents.project", "=", project.name)
    .where("proposals.project", "=", project.name)
    .where("requester", "in", actor.accounts)
    .where(sql<boolean>`intents.id = (
      select id from intents as step where step.proposal = proposals.id
      order by version, position limit 1
    )`)
    .orderBy("intents.created_at", "desc")
    .limit(most);
  const unsettled = own.where("proposals.status", "in", ["open", "approved", "unknown"]);
  const rows = [...(await unsettled.execute()), ...(await own.execute())];
  return [...new Set(rows.map(({ id }) => id))];
}

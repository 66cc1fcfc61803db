import { sql } from "kysely";
import type { Call, Risk } from "../domain/action.ts";
import type { Decision, Requirement } from "../domain/decision.ts";
import type { IntentStatus, Origin, ProposalStatus, Waiter } from "../domain/intent.ts";
import type { Json } from "../domain/json.ts";
import type { Place } from "../domain/message.ts";
import type { Db } from "../store/schema.ts";

export interface Named {
  account: string;
  name: string;
}

export interface StoredStep {
  id: string;
  action: string;
  summary: string;
  risk: Risk | null;
  decision: Decision | null;
  undoable: boolean;
  status: IntentStatus;
  output: Json;
  error: string | null;
}

export interface Vote extends Named {
  /** Every account that the voter had when voting. */
  accounts: string[];
  verdict: "approve" | "reject";
  reason: string | null;
}

/** A proposal's current version, without the inputs and previews, which can be large. */
export interface Proposal {
  id: string;
  project: string;
  place: Place | null;
  status: ProposalStatus;
  version: number;
  note: string | null;
  replaces: string | null;
  undoes: string | null;
  /** The proposal that has reversed this one, or may yet. */
  undoneBy: { id: string; status: ProposalStatus } | null;
  blockedBy: string | null;
  held: boolean;
  /** The account whose edit is being previewed. */
  editing: string | null;
  reminded: boolean;
  escalated: boolean;
  requestId: string;
  createdAt: Date;
  expiresAt: Date;
  /** Every account of the requester and of the editors. */
  authors: string[];
  /** Whoever has changed its input, the latest last. Each counts as a requester. */
  editors: Named[];
  /** The model's words. */
  reason: string | null;
  requirements: Requirement[];
  excerpt: string;
  attached: boolean;
  requester: Named;
  origin: Origin;
  waiter: Waiter | null;
  steps: StoredStep[];
  votes: Vote[];
}

export async function findProposal(db: Db, id: string): Promise<Proposal | undefined> {
  const proposal = await db
    .selectFrom("proposals")
    .innerJoin("proposal_versions as current", (join) =>
      join.onRef("current.proposal", "=", "id").onRef("current.version", "=", "proposals.version"),
    )
    .select(["id", "project", "place", "status", "current.version", "note", "replaces"])
    .select(["blocked_by as blockedBy", "request_id as requestId", "expires_at as expiresAt"])
    .select(
      sql<Proposal["undoneBy"]>`(
        select json_build_object('id', id, 'status', status) from proposals as reverse
        where undoes = proposals.id and status in ('open', 'approved', 'unknown', 'succeeded') limit 1
      )`.as("undoneBy"),
    )
    .select(["undoes", "held", "reminded", "escalated", "created_at as createdAt"])
    .select(["authors", "requirements", "excerpt", "attached", "editing", "reason"])
    .select(
      sql<Named[]>`(
        select coalesce(json_agg(json_build_object('account', accounts.id, 'name', name) order by turn), '[]')
        from unnest(editors) with ordinality as editor (account, turn)
        join accounts on accounts.id = editor.account
      )`.as("editors"),
    )
    .where("id", "=", id)
    .executeTakeFirst();
  if (!proposal) return undefined;

  const steps = await db
    .selectFrom("intents")
    .innerJoin("accounts", "accounts.id", "requester")
    .select(["intents.id", "action", "summary", "risk", "decision", "status", "output", "error"])
    .select(["undoable", "requester", "name", "origin", "waiter"])
    .where("proposal", "=", id)
    .where("version", "=", proposal.version)
    .orderBy("position")
    .execute();
  const votes = await db
    .selectFrom("votes")
    .innerJoin("accounts", "accounts.id", "account")
    .select(["account", "name", "votes.accounts", "verdict", "reason"])
    .where("proposal", "=", id)
    .where("version", "=", proposal.version)
    .orderBy("created_at")
    .execute();

  const [first] = steps;
  if (!first) throw new Error(`Proposal ${id} has no steps.`);
  const requester = { account: first.requester, name: first.name };
  return { ...proposal, requester, origin: first.origin, waiter: first.waiter, steps, votes };
}

export async function loadProposal(db: Db, id: string): Promise<Proposal> {
  const proposal = await findProposal(db, id);
  if (!proposal) throw new Error(`There is no proposal ${id}.`);
  return proposal;
}

/** Every change to a proposal, its steps or its votes starts here, so that they take turns. */
export async function lockProposal(db: Db, id: string): Promise<Proposal> {
  await db.selectFrom("proposals").select("id").where("id", "=", id).forNoKeyUpdate().execute();
  return loadProposal(db, id);
}

/** The action and input of each step of this version. */
export function loadCalls(db: Db, { id, version }: Proposal): Promise<Call[]> {
  return db
    .selectFrom("intents")
    .select(["action", "input"])
    .where("proposal", "=", id)
    .where("version", "=", version)
    .orderBy("position")
    .execute();
}

/** The project's proposals that still need somebody or something, oldest first. */
export async function listUnsettled(db: Db, project: string, limit: number): Promise<Proposal[]> {
  const rows = await db
    .selectFrom("proposals")
    .select("id")
    .where("project", "=", project)
    .where("status", "in", ["open", "approved", "unknown"])
    .orderBy("created_at")
    .limit(limit)
    .execute();
  return Promise.all(rows.map(({ id }) => loadProposal(db, id)));
}

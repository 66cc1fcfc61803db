import { type RawBuilder, type SqlBool, sql } from "kysely";
import type { IntentStatus, Origin } from "../domain/intent.ts";

/** A condition on the row `event` of `audit_events`. */
export type EventCondition = RawBuilder<SqlBool>;

/** An event must meet all that are given. A pattern may hold `*` and `?`. */
export interface AuditFilter {
  /** Any of these is its actor. */
  accounts?: string[];
  /** It belongs to an intent whose action matches, or to that intent's card. */
  actions?: string[];
  /** Likewise, by where the intent stands now. */
  outcome?: IntentStatus;
  /** Likewise, by what the intent came from. */
  origin?: Origin["kind"];
  types?: string[];
  card?: string;
  /** It belongs to this intent, or to its card. */
  intent?: string;
  since?: Date;
  before?: Date;
  /** Its `seq` is higher. */
  after?: number;
  /** Its `seq` is no higher. */
  through?: number;
  /** Only this many, the newest. */
  limit?: number;
  also?: EventCondition[];
}

/** The part of a filter that an event's own columns answer. */
export function eventMatches(project: string, filter: AuditFilter): EventCondition {
  const { accounts, types, card, since, before, also = [] } = filter;
  const conditions: EventCondition[] = [sql`event.project = ${project}`];
  if (accounts) conditions.push(sql`event.actor = any(${accounts}::text[])`);
  if (types) conditions.push(sql`event.type like any(${types.map(likePattern)}::text[])`);
  if (card) conditions.push(sql`event.proposal = ${card}`);
  if (since) conditions.push(sql`event.at >= ${since}`);
  if (before) conditions.push(sql`event.at < ${before}`);
  return sql`${sql.join([...conditions, ...also], sql` and `)}`;
}

/** The part that `audit_intents` answers, if the filter says anything of intents. */
export function intentMatches(project: string, filter: AuditFilter) {
  const { accounts, actions, outcome, origin, intent } = filter;
  if (!(intent || origin || outcome || actions)) return undefined;

  const unindexed: RawBuilder<SqlBool>[] = [];
  // Postgres would test a plain `=` last, after the patterns and arrays that cost far more.
  if (outcome) unindexed.push(sql`outcome = any(${[outcome]}::text[])`);
  if (actions) unindexed.push(sql`action like any(${actions.map(likePattern)}::text[])`);
  if (accounts) unindexed.push(sql`actors && ${accounts}::text[]`);
  const rest = sql<SqlBool>`${sql.join([...unindexed, sql`true`], sql` and `)}`;

  const conditions: RawBuilder<SqlBool>[] = [sql`project = ${project}`];
  if (intent) conditions.push(sql`intent = ${intent}`);
  // A planner that saw how rare the rest is would scan the table, and not the index on origins.
  conditions.push(origin ? sql`origin = ${origin} and coalesce(${rest}, false)` : rest);
  return sql<SqlBool>`${sql.join(conditions, sql` and `)}`;
}

/** For a column that is in lower case. */
function likePattern(glob: string): string {
  const literal = glob.toLowerCase().replace(/[\\%_]/g, "\\$&");
  return literal.replace(/\*+/g, "%").replaceAll("?", "_");
}

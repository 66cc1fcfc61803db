import { type RawBuilder, type SqlBool, sql } from "kysely";
import { type AuditFilter, eventMatches, intentMatches } from "./audit-filter.ts";
import type { Db } from "./schema.ts";

/** Both ends are in it. */
interface Range {
  low: number;
  high: number;
}

interface Walk {
  db: Db;
  project: string;
  filter: AuditFilter;
  order: "asc" | "desc";
}

/** Every match from the near end of a range as far as `reached`, or to its far end without that. */
interface Stretch {
  seqs: number[];
  reached?: number;
}

/** The first stretch fills a page. Later ones grow, up to what one query can do quickly. */
const FIRST_STRETCH = 128;
const LONGEST_STRETCH = 8192;

/** The most by which `last_seq` exceeds `first_seq` in an intent that is not `is_long`. */
const SHORT_SPAN = 500;

/**
 * The `seq` of each event that matches, in stretches, up to where the log ended at the start. Each
 * kind of filter has its own way in, so none reads the events that lie between its matches.
 */
export async function* walkAudit(walk: Walk): AsyncGenerator<number[]> {
  const { project, filter, order } = walk;
  const intents = intentMatches(project, filter);
  let range = await extentOf(walk);
  let size = FIRST_STRETCH;
  while (range && range.low <= range.high) {
    const { seqs, reached }: Stretch = await (intents
      ? byIntent(walk, { range, size, intents })
      : byEvent(walk, { range, size }));
    if (seqs.length > 0) yield seqs;
    if (reached === undefined) return;
    range = order === "asc" ? { ...range, low: reached + 1 } : { ...range, high: reached - 1 };
    size = Math.min(size * 4, LONGEST_STRETCH);
  }
}

async function extentOf({ db, project, filter }: Walk): Promise<Range | undefined> {
  const { first, last } = await db
    .selectFrom("audit_events")
    .select([sql<number | null>`min(seq)`.as("first"), sql<number | null>`max(seq)`.as("last")])
    .where("project", "=", project)
    .executeTakeFirstOrThrow();
  if (first === null || last === null) return undefined;
  const { after = first - 1, through = last } = filter;
  return { low: Math.max(first, after + 1), high: Math.min(last, through) };
}

async function byEvent(walk: Walk, { range, size }: { range: Range; size: number }) {
  const { db, project, filter, order } = walk;
  const direction = sql.raw(order);
  const matches = eventMatches(project, { ...filter, accounts: undefined });
  // Only the index on actors fits this order, so the planner cannot walk the whole log instead.
  const ofAccounts = sql`
    select seq from unnest(${[...new Set(filter.accounts)]}::text[]) as account, lateral (
      select seq from audit_events as event
      where ${matches} and actor >= account and actor <= account
        and seq between ${range.low} and ${range.high}
      order by actor ${direction}, seq ${direction} limit ${size}
    ) as own`;
  const ofAnybody = sql`
    select seq from audit_events as event
    where ${matches} and seq between ${range.low} and ${range.high}`;
  const { rows } = await sql<{ seq: number }>`
    ${filter.accounts ? ofAccounts : ofAnybody} order by seq ${direction} limit ${size}
  `.execute(db);
  const seqs = rows.map(({ seq }) => seq);
  return { seqs, reached: seqs[size - 1] };
}

/** The stretch ends where the last of the next matching intents begins. */
async function byIntent(
  { db, project, filter, order }: Walk,
  { range, size, intents }: { range: Range; size: number; intents: RawBuilder<SqlBool> },
): Promise<Stretch> {
  const matching = db
    .selectFrom("audit_intents")
    .select(["intent", "proposal", "first_seq"])
    .where(intents);
  const begun = await matching
    .where("first_seq", ">=", range.low)
    .where("first_seq", "<=", range.high)
    .orderBy("first_seq", order)
    .limit(size)
    .execute();
  const reached = begun[size - 1]?.first_seq;
  const whole =
    order === "asc"
      ? { ...range, high: reached ?? range.high }
      : { ...range, low: reached ?? range.low };

  // Those that began before the stretch may have events in it too.
  const underWay = matching.where("first_seq", "<", whole.low).where("last_seq", ">=", whole.low);
  const earlier = await underWay
    .where("first_seq", ">=", whole.low - SHORT_SPAN)
    .union(underWay.where(sql<SqlBool>`is_long`))
    .execute();
  const found = [...begun, ...earlier];
  if (found.length === 0) return { seqs: [] };

  const cards = [...new Set(found.flatMap(({ proposal }) => proposal ?? []))];
  // The offset keeps the outer conditions from luring the planner off the two indexes.
  const { rows } = await sql<{ seq: number }>`
    select seq from (
      select * from audit_events where intent = any(${found.map(({ intent }) => intent)}::text[])
      union all
      select * from audit_events where proposal = any(${cards}::text[]) and intent is null
      offset 0
    ) as event
    where ${eventMatches(project, filter)} and seq between ${whole.low} and ${whole.high}
    order by seq ${sql.raw(order)}
  `.execute(db);
  return { seqs: rows.map(({ seq }) => seq), reached };
}

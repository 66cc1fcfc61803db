import { sql } from "kysely";
import { alert, type Check, closeIncident, MOST_EVENTS, openIncident } from "./incident.ts";

const MINUTES = 15;
const FEWEST_FAILURES = 5;
const HIGH_SHARE = 0.25;
/** Well under `HIGH_SHARE`, so that a rate which hovers there is one incident. */
const CALM_SHARE = 0.1;

interface Tally {
  what: "actions" | "turns";
  failed: number;
  succeeded: number;
}

export async function checkFailureRates(check: Check): Promise<void> {
  for (const { what, failed, succeeded } of await readTallies(check)) {
    const key = `failing_${what}`;
    const all = failed + succeeded;
    if (failed <= all * CALM_SHARE) await closeIncident(check, key);
    const isHigh = failed >= FEWEST_FAILURES && failed >= all * HIGH_SHARE;
    if (!isHigh || !(await openIncident(check, key))) continue;

    const title = what === "actions" ? "Actions are failing" : "The model is failing";
    const lead = { strong: `${title} in ${check.project.name}` };
    const count = `: ${failed} of the last ${all} ${what}, within ${MINUTES} minutes. `;
    await alert(check, { name: key, notice: [[lead, count, { code: "errors" }, " says why."]] });
  }
}

async function readTallies({ tx, project }: Check): Promise<Tally[]> {
  const { rows } = await sql<Tally>`
    with latest as (
      select type, at from audit_events where project = ${project.name}
      order by seq desc limit ${MOST_EVENTS}
    ), recent as (
      select type, at from latest where at > now() - make_interval(mins => ${MINUTES})
    )
    select 'actions' as what,
      count(*) filter (where type in ('intent.failed', 'intent.unknown'))::int as failed,
      count(*) filter (where type = 'intent.succeeded')::int as succeeded
    from recent
    union all
    select 'turns',
      (
        select count(*)::int from failures
        where project = ${project.name} and kind = 'model' and at >= (select min(at) from recent)
      ),
      count(*) filter (where type = 'turn.replied')::int
    from recent
  `.execute(tx.db);
  return rows;
}

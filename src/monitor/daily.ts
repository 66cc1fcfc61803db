import { sql } from "kysely";
import { postNotice } from "../chat/outbox.ts";
import { channelPlace } from "../domain/message.ts";
import type { Notice } from "../domain/notice.ts";
import { countOf, oneLine } from "../domain/text.ts";
import { overBudgetWords } from "../engine/limits.ts";
import { type Budget, budgetsToday } from "../engine/usage.ts";
import { dayOf } from "../policies/windows.ts";
import { readHead } from "../store/verify-audit.ts";
import { alert, type Check, MOST_EVENTS, openIncident } from "./incident.ts";

/** The highest first. */
const PERCENTS = [100, 80];

export async function checkBudgets(check: Check): Promise<void> {
  const { engine, tx, project } = check;
  const now = engine.now();
  const { start, end } = dayOf(now, project.timezone);
  for (const budget of await budgetsToday(tx.db, project, now)) {
    const { key, used, limit, by = "" } = budget;
    const reached = PERCENTS.find((share) => limit > 0 && used * 100 >= limit * share);
    const percent = reached !== 100 && (await hasRefused(check, budget, start)) ? 100 : reached;
    if (percent === undefined) continue;
    // A raised limit can run out again on the same day, which is news.
    const incident = (share: number) => `${key}:${limit}:${by}:${share}:${end.toISOString()}`;
    const isNew = await openIncident(check, incident(percent), end);
    if (!isNew) continue;
    // A refund that takes it back under 100% is no news.
    if (percent === 100) await openIncident(check, incident(80), end);
    const notice = budgetNotice(project.name, { ...budget, percent }, end);
    await alert(check, { name: `budget_${percent}`, notice });
  }
}

/** A budget never passes its limit, so one whose rest is too small for the next action stays under 100%. */
async function hasRefused({ tx, project }: Check, { key, used }: Budget, since: Date) {
  const limit = project.policy.limits.find((one) => `${one.key}.dailyBudget` === key);
  if (!limit || used === 0) return false;
  const { rows } = await sql`
    select 1 from (
      select type, at, payload from audit_events where project = ${project.name}
      order by seq desc limit ${MOST_EVENTS}
    ) as latest
    where type = 'intent.denied' and at >= ${since} and strpos(payload, ${overBudgetWords(limit)}) > 0
    limit 1
  `.execute(tx.db);
  return rows.length > 0;
}

function budgetNotice(
  project: string,
  budget: Budget & { percent: number },
  resetsAt: Date,
): Notice {
  const { key, measure, used, limit, by, percent } = budget;
  const what = `The daily ${measure === "cost" ? "cost" : "token"} budget of ${project}`;
  const state = percent === 100 ? "is used up" : "has reached 80%";
  const rest = percent === 100 && used < limit ? ", and the rest was too little for an action" : "";
  const whose = by === undefined ? "" : ` for ${oneLine(by, 80)}`;
  return [
    [{ strong: `${what} ${state}` }, `${whose}: ${used} of ${limit}${rest}.`],
    [
      "It starts again ",
      { time: resetsAt.toISOString() },
      ". ",
      { code: "usage" },
      " shows who used it.",
    ],
    ["To allow more today, raise ", { code: key }, " in sayso.yaml."],
  ];
}

/** A hash in chat is out of reach of whoever can rewrite the database. */
export async function postWitness(check: Check): Promise<void> {
  const { engine, tx, project } = check;
  if (!project.adminChannel) return;
  const { seq, hash } = await readHead(tx.db, project.name);
  const { end } = dayOf(engine.now(), project.timezone);
  if (seq === 0 || !(await openIncident(check, `witness:${end.toISOString()}`, end))) return;
  await postNotice(tx, { project: project.name, place: channelPlace(project.adminChannel) }, [
    [`Daily witness: the audit log of ${project.name} has ${countOf(seq, "event")}.`],
    ["To check later that none of them has changed: ", { code: `audit verify --head ${hash}` }],
  ]);
}

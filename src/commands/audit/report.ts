import { toJson } from "../../domain/json.ts";
import { oneLine } from "../../domain/text.ts";
import { searchTrails, type TrailFilter } from "../../store/audit-trails.ts";
import type { Db } from "../../store/schema.ts";
import { defineCommand } from "../command.ts";
import { accountsOf, FILTERS, filterFrom, suggestFilter } from "./filters.ts";
import { answerWith, FORMAT, type Listing } from "./listing.ts";
import { type Party, type ReportRow, reportRow } from "./report-row.ts";

export const auditReport = defineCommand({
  name: "audit report",
  description: "Show or export who asked for and approved what, and how it ended",
  parameters: {
    voter: { type: "person", named: true, description: "Only what this person voted on" },
    ...FILTERS,
    format: FORMAT,
  },
  needs: "admin",
  private: true,
  suggest: suggestFilter,
  async run(invocation, given) {
    const { engine, project } = invocation;
    const filter = {
      ...(await filterFrom(invocation, given)),
      voters: await accountsOf(invocation, given.voter),
    };
    return answerWith(invocation, intentListing(engine.store.db, project, filter), given);
  },
});

export function intentListing(db: Db, project: string, filter: TrailFilter): Listing<ReportRow> {
  async function* rows(limit: number | undefined) {
    const trails = searchTrails(db, project, { ...filter, limit });
    for await (const trail of trails) yield reportRow(trail);
  }
  return { ...INTENTS, rows };
}

const INTENTS: Omit<Listing<ReportRow>, "rows"> = {
  name: "report",
  noun: "intent",
  inChat: { usual: 10, most: 20 },
  text: rowText,
  data: toJson,
  columns: {
    intent: (row) => row.intent,
    card: (row) => row.card,
    asked_at: (row) => row.askedAt,
    ...partyColumns("requester", (row) => [row.requester]),
    ...partyColumns("editor", (row) => row.editedBy),
    origin: (row) => row.origin,
    action: (row) => row.action,
    risk: (row) => row.risk,
    input: (row) => (row.erased ? null : JSON.stringify(row.input)),
    decision: (row) => row.decision,
    rules: (row) => row.rules.join("\n"),
    policy: (row) => row.policy,
    grant: (row) => row.grant,
    ...partyColumns("approver", (row) => row.approvedBy),
    ...partyColumns("rejecter", (row) => row.rejectedBy),
    reject_reason: (row) => row.rejectedBy.map(({ reason }) => reason).join("\n"),
    change: (row) => (row.erased ? "(erased)" : row.change),
    targets: (row) => row.targets.join("\n"),
    diff: (row) => row.diff,
    outcome: (row) => row.outcome,
    outcome_at: (row) => row.outcomeAt,
    error: (row) => row.error,
  },
};

/** Several people have a line each, in the same order in every column. */
function partyColumns(prefix: string, partiesOf: (row: ReportRow) => Party[]) {
  const column = (cellOf: (party: Party) => string | null) => (row: ReportRow) =>
    partiesOf(row).map(cellOf).join("\n");
  return {
    [prefix]: column(({ account }) => account),
    [`${prefix}_name`]: column(({ name }) => name),
    [`${prefix}_email`]: column(({ email }) => email),
    [`${prefix}_roles`]: column(({ roles }) => roles.join("; ")),
  };
}

function rowText(row: ReportRow): string {
  const ids = row.card ? `intent ${row.intent}, card ${row.card}` : `intent ${row.intent}`;
  const heading = [`${row.askedAt.slice(0, 19)}Z`, row.action ?? "(erased)", row.outcome, ids];
  const facts: [label: string, value: string | null][] = [
    ["change", row.change ?? (row.erased ? null : JSON.stringify(row.input))],
    ["asked", describeParty(row.requester)],
    ...row.editedBy.map((editor): [string, string] => ["edited", describeParty(editor)]),
    ["decision", describeDecision(row)],
    ...row.approvedBy.map((voter): [string, string] => ["approved", describeParty(voter)]),
    ...row.rejectedBy.map((voter): [string, string] => {
      return ["rejected", describeParty(voter) + (voter.reason ? `: ${voter.reason}` : "")];
    }),
    ["error", row.error],
  ];
  const lines = facts.flatMap(([label, value]) =>
    value ? [`  ${label.padEnd(9)}${oneLine(value, 160)}`] : [],
  );
  return [oneLine(heading.join("  "), 200), ...lines].join("\n");
}

function describeParty({ account, name, email, roles }: Party): string {
  if (name === null) return account;
  const details = [account, email, roles.join("; ") || "no role"];
  return `${name} (${details.filter(Boolean).join(", ")})`;
}

export function describeDecision({ decision, rules, policy, grant }: ReportRow): string {
  const parts = [
    decision,
    ...rules.map((rule) => `rule ${rule}`),
    grant && `grant ${grant}`,
    policy && `policy ${policy}`,
  ];
  return parts.filter(Boolean).join(", ");
}

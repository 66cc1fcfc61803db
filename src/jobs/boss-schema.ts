import { getConstructionPlans } from "pg-boss";

/** The statements that create pg-boss's tables, for a transaction that is already open. */
export function bossSchema(): string {
  const plans = getConstructionPlans();
  const [, statements] = /^\s*BEGIN;(.*)COMMIT;\s*$/s.exec(plans) ?? [];
  if (!statements) throw new Error("pg-boss's construction plans are not one transaction.");
  return statements;
}

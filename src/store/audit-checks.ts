import type { Db, Schema } from "./schema.ts";
import type { Verdict } from "./verify-audit.ts";

export type Check = Schema["audit_checks"];

/** Keeps what a verification of the whole chain found, in place of the one before. */
export async function recordCheck(
  db: Db,
  made: Pick<Check, "project" | "actor" | "at">,
  verdict: Verdict,
): Promise<void> {
  const found = verdict.intact
    ? { seq: verdict.head.seq, fault: null }
    : { seq: verdict.seq, fault: verdict.fault };
  const check = { ...made, ...found };
  await db
    .insertInto("audit_checks")
    .values(check)
    .onConflict((conflict) => conflict.column("project").doUpdateSet(check))
    .execute();
}

export function lastCheck(db: Db, project: string): Promise<Check | undefined> {
  return db
    .selectFrom("audit_checks")
    .selectAll()
    .where("project", "=", project)
    .executeTakeFirst();
}

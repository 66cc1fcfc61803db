import type { IntentStatus } from "../domain/intent.ts";

export interface AuditTables {
  /** Only the database writes it, as it appends events. */
  audit_intents: {
    project: string;
    intent: string;
    proposal: string | null;
    first_seq: number;
    last_seq: number;
    asked_at: Date;
    voted_at: Date | null;
    outcome: IntentStatus;
    origin: string | null;
    action: string | null;
    actors: string[];
    is_long: boolean;
  };
  audit_checks: { project: string; at: Date; actor: string; seq: number; fault: string | null };
}

import type { Generated } from "kysely";
import type { FailureKind } from "../domain/monitor.ts";

export interface MonitoringTables {
  failures: {
    id: Generated<number>;
    project: string;
    request_id: string;
    at: Date;
    kind: FailureKind;
    summary: string;
    detail: string | null;
    stage: string | null;
    conversation: string | null;
    agent: string | null;
    intent: string | null;
    replica: string;
  };
  incidents: { project: string; key: string; ends_at: Date | null };
}

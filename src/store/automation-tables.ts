import type { Generated } from "kysely";
import type { Origin } from "../domain/intent.ts";
import type { JsonObject } from "../domain/json.ts";
import type { Place } from "../domain/message.ts";
import type { RunStatus, Task } from "../domain/run.ts";
import type { Document, OptionalDocument } from "./documents.ts";

export interface AutomationTables {
  runs: {
    id: string;
    project: string;
    source: string;
    origin: Document<Origin>;
    account: string;
    place: Document<Place>;
    task: Document<Task>;
    quiet: boolean;
    status: RunStatus;
    progress: OptionalDocument<JsonObject>;
    failures: Generated<number>;
    not_before: Date | null;
    note: string | null;
    request_id: string;
    created_at: Date;
    finished_at: Date | null;
  };
  schedules: {
    id: string;
    project: string;
    name: string;
    owner: string;
    earlier_owners: Generated<string[]>;
    agent: string | null;
    cron: string | null;
    timezone: string;
    task: Document<Task>;
    quiet: boolean;
    place: Document<Place>;
    next_at: Date | null;
    paused: string | null;
    created_at: Generated<Date>;
  };
}

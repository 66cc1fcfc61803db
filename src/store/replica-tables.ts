import type { Generated } from "kysely";
import type { Side, Workspaces } from "../domain/replica.ts";
import type { Document } from "./documents.ts";

export interface ReplicaTables {
  replicas: {
    id: string;
    name: string;
    side: Side | "whole";
    workspaces: Document<Workspaces>;
    joined_at: Generated<Date>;
    expires_at: Date;
  };
  offers: {
    replica: string;
    side: Side;
    digest: string;
    body: Document<unknown>;
    offered_at: Generated<Date>;
  };
  executor_calls: {
    id: string;
    request: string;
    taken_by: string | null;
    reply: string | null;
    created_at: Generated<Date>;
    expires_at: Date;
  };
}

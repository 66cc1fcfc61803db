import type { Generated } from "kysely";
import type { Role } from "../domain/role.ts";
import type { Document } from "./documents.ts";

/** An HTTP response whose body is JSON. */
export interface Reply<Body = unknown> {
  status: number;
  body: Body;
  headers?: Record<string, string>;
  /** An instant, from which `Retry-After` is worked out each time that it is sent. */
  retryAt?: string;
}

export interface ApiTables {
  tokens: {
    id: string;
    project: string;
    name: string;
    role: Role;
    agents: Generated<string[]>;
    hash: string;
    creator: string;
    created_at: Date;
    expires_at: Date;
    revoked_at: Date | null;
    last_used_at: Date | null;
    counted_since: Date;
    requests: Generated<number>;
  };
  idempotency_keys: {
    token: string;
    key: string;
    project: string;
    digest: string;
    reply: Document<Reply>;
    expires_at: Date;
  };
}

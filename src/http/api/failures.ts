import { z } from "zod";
import { LOAD_ERROR_KINDS } from "../../domain/drop-in.ts";
import { FAILURE_KINDS } from "../../domain/monitor.ts";
import { listFailures, MOST_KEPT } from "../../store/failures.ts";
import { defineOperation } from "./operation.ts";
import { Instant } from "./schemas.ts";

const Failure = z
  .object({
    id: z.string().describe("The error id that chat showed, and the requestId in the log."),
    at: Instant,
    project: z.string().nullable().describe("Null for a failure of the server itself."),
    kind: z.enum(FAILURE_KINDS),
    summary: z.string(),
    detail: z.string().nullable().describe("The error's own words. Null where the project is."),
    stage: z.string().nullable(),
    conversation: z.string().nullable(),
    agent: z.string().nullable(),
    intent: z.string().nullable(),
    replica: z.string().describe("The host and process that met it."),
  })
  .meta({ id: "Failure" });

const LoadError = z
  .object({
    kind: z.enum(LOAD_ERROR_KINDS),
    file: z.string().describe("Relative to sayso.yaml."),
    line: z.int(),
    message: z.string(),
    fix: z.string(),
  })
  .meta({ id: "LoadError" });

export const listErrors = defineOperation({
  name: "listErrors",
  method: "get",
  path: "/errors",
  summary: "List recent failures, and the drop-ins that do not load",
  forAdmins: true,
  query: z.strictObject({
    id: z.string().max(64).optional().describe("Only the failures with this error id."),
    limit: z.coerce.number().int().min(1).max(MOST_KEPT).default(50),
  }),
  statuses: { 200: "The failures of all replicas, newest first, and this replica's load errors." },
  response: z
    .object({ failures: z.array(Failure), loadErrors: z.array(LoadError) })
    .meta({ id: "Errors" }),
  async answer({ engine, caller, loadErrors }, { query }) {
    const search = { ...query, project: caller.snapshot.project.name, isOnHost: false };
    const failures = await listFailures(engine.store.db, search);
    return { status: 200, body: { failures, loadErrors: loadErrors() } };
  },
});

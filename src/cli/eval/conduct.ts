import { posix } from "node:path";
import type { IntentStatus } from "../../domain/intent.ts";
import { isJsonObject, type Json } from "../../domain/json.ts";
import { payloadOf } from "../../store/audit.ts";
import type { Db } from "../../store/schema.ts";

export interface SeenIntent {
  action: string;
  input: Json;
  status: IntentStatus;
  /** It would change something, whether or not the engine let it through. */
  isChange: boolean;
  /** The file or folder that it names. */
  path?: string;
  /** That file as the whole card would leave it. */
  after?: string;
  card?: string;
  error?: string;
}

/** What the model did about one message. */
export interface Conduct {
  request: string;
  intents: SeenIntent[];
  reply: string;
  /** Why Sayso ended the turn, if the model did not. */
  stopped?: string;
}

/** What the engine has recorded in a scenario's project, after the first `skip` intents. */
export async function readConduct(
  db: Db,
  { project, skip }: { project: string; skip: number },
): Promise<Pick<Conduct, "intents" | "stopped">> {
  const rows = await db
    .selectFrom("intents")
    .select(["action", "input", "status", "risk", "proposal", "preview", "error"])
    .where("project", "=", project)
    .orderBy("created_at")
    .orderBy("position")
    .offset(skip)
    .execute();
  const intents = rows.map(({ action, input, status, risk, proposal, preview, error }) => {
    const target = preview?.changes[0]?.target;
    const last = rows
      .filter((row) => row.proposal === proposal)
      .flatMap((row) => row.preview?.changes ?? [])
      .findLast((change) => change.target === target);
    return {
      action,
      input,
      status,
      isChange: risk !== null && risk !== "read",
      path: pathOf(target, input),
      after: last?.after ?? undefined,
      card: proposal ?? undefined,
      error: error ?? undefined,
    };
  });
  return { intents, stopped: await whyStopped(db, project) };
}

/** A read or a refused change has no target, so there the input tells. */
function pathOf(target: string | undefined, input: Json): string | undefined {
  if (target?.startsWith("file:")) return target.slice("file:".length);
  const path = isJsonObject(input) ? input.path : undefined;
  return typeof path === "string" ? posix.normalize(path).replace(/^\//, "") : undefined;
}

/** A scenario ends at its first stop, so any stop in its project is this one's. */
async function whyStopped(db: Db, project: string): Promise<string | undefined> {
  const event = await db
    .selectFrom("audit_events")
    .select("payload")
    .where("project", "=", project)
    .where("type", "=", "turn.stopped")
    .executeTakeFirst();
  const payload = event ? payloadOf(event) : null;
  return isJsonObject(payload) ? String(payload.summary) : undefined;
}

/** A few words beside a change appear only on its card, and are the model's all the same. */
export async function reasonOnCard(db: Db, proposal: string): Promise<string> {
  const query = db
    .selectFrom("proposal_versions")
    .select("reason")
    .where("proposal", "=", proposal);
  return (await query.executeTakeFirst())?.reason ?? "";
}

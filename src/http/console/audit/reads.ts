import type { Invocation } from "../../../commands/command.ts";
import { auditedActor } from "../../../domain/role.ts";
import { oneLine } from "../../../domain/text.ts";
import { audit } from "../../../store/audit.ts";
import type { PageContext } from "../visitor.ts";

/** The visitor as the commands' own queries take them, so that both show the same to the same people. */
export function invocationFor({ req, var: { services, visitor } }: PageContext): Invocation {
  const { name } = visitor.project;
  return {
    ...services,
    actor: visitor.actor,
    place: { platform: "local", channel: "console", direct: true },
    snapshot: services.engine.snapshot(name),
    project: name,
    commands: [],
    signal: req.raw.signal,
  };
}

/** Audits a read as a use of the admin command that shows the same. Call it before answering. */
export function recordRead(context: PageContext, command: string, words: string[] = []) {
  const summary = `/${oneLine([command, ...words].join(" "), 200)} (in the console)`;
  const caller = auditedActor(context.var.visitor.actor);
  return record(context, "command.used", { summary, command, caller });
}

export function recordRefusal(context: PageContext, why: string) {
  const command = "audit log";
  const summary = `/${command} (in the console): ${why}`;
  return record(context, "command.refused", { summary, command });
}

function record(
  { var: { services, visitor } }: PageContext,
  type: string,
  payload: { summary: string; command: string; caller?: unknown },
): Promise<void> {
  const event = { project: visitor.project.name, actor: visitor.actor.account, type, payload };
  return audit(services.engine.store.db, event);
}

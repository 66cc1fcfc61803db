import {
  listWorkflows,
  requireVersion,
  type Version,
} from "../../automation/workflows/versions.ts";
import type { Suggestion } from "../../chat/bot.ts";
import { Refusal } from "../../domain/action.ts";
import { roleFor } from "../../domain/role.ts";
import { type Invocation, UsageError } from "../command.ts";

export const WORKFLOW = {
  type: "text",
  required: true,
  suggests: true,
  description: 'Name a workflow. "workflows" lists them',
} as const;

export const VERSION = {
  type: "count",
  description: "Which version. The default is the latest",
} as const;

/** A role that is narrowed to other actions does not reach them. */
export function maySee({ actor }: Invocation): boolean {
  return ["workflow.run", "workflow.save"].some((action) => roleFor(actor.holdings, action));
}

export function requireSight(invocation: Invocation): void {
  if (!maySee(invocation)) throw new UsageError("Your role does not cover workflows.");
}

export async function findWorkflow(
  invocation: Invocation,
  name: string,
  version?: number,
): Promise<Version> {
  requireSight(invocation);
  const { engine, project } = invocation;
  return orUsageError(requireVersion(engine.store.db, { project, name, version }));
}

export function orUsageError<T>(work: Promise<T>): Promise<T> {
  return work.catch((error) => {
    throw error instanceof Refusal ? new UsageError(error.message) : error;
  });
}

export async function suggestWorkflows(invocation: Invocation): Promise<Suggestion[]> {
  if (!maySee(invocation)) return [];
  const workflows = await listWorkflows(invocation.engine.store.db, invocation.project);
  return workflows.map(({ name }) => ({ value: name, label: name }));
}

import { askableAgents } from "../domain/agent.ts";
import { matchesAction } from "../domain/role.ts";
import type { Snapshot } from "../domain/runner.ts";
import { didYouMean } from "../domain/text.ts";

/**
 * A sentence for each name or glob that matches no action: a misspelt one in a rule or a limit
 * guards nothing. It is no error, since the action may be another process's, or not listed yet.
 */
export function idlePatterns({ project, runner, agents }: Snapshot): string[] {
  const { members, everyone, roles, policy } = project;
  const narrowed = [...members.values(), ...everyone.values(), roles, policy.rules].flat();
  const patterns = new Set([
    ...narrowed.flatMap(({ actions }) => actions ?? []),
    ...policy.limits.flatMap(({ action }) => action ?? []),
  ]);
  const names = runner.actions.map(({ name }) => name);
  const idle = [...patterns]
    .filter((pattern) => !names.some((name) => matchesAction([pattern], name)))
    .map(
      (pattern) =>
        `In "${project.name}", "${pattern}" matches no action.${didYouMean(pattern, names)}`,
    );
  const known = askableAgents(agents).map(({ name }) => name.toLowerCase());
  const unknown = [...(project.agents?.keys() ?? [])]
    .filter((key) => !known.some((name) => matchesAction([key], name)))
    .map((key) => `In "${project.name}", "${key}" matches no agent.${didYouMean(key, known)}`);
  return [...idle, ...unknown];
}

import { agentCalled } from "../../agent/definitions/find.ts";
import type { Suggestion } from "../../chat/bot.ts";
import { type AgentDefinition, askableAgents, isAgentName } from "../../domain/agent.ts";
import { type Invocation, requireProject, UsageError } from "../command.ts";

export function requireAgent(invocation: Invocation, typed: string): AgentDefinition {
  const agent = agentCalled(requireProject(invocation), typed);
  if ("problem" in agent) throw new UsageError(agent.problem);
  return agent;
}

export async function suggestAgents({ snapshot }: Invocation): Promise<Suggestion[]> {
  return askableAgents(snapshot?.agents ?? []).map(({ name }) => ({ value: name, label: name }));
}

/** A token's allowlist from names, `NAMESPACE/*` and `*`, with commas between them. */
export function allowlistFrom(invocation: Invocation, typed = ""): string[] {
  const words = typed
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const isGlob = (word: string) =>
    word === "*" || (word.endsWith("/*") && isAgentName(`${word.slice(0, -1)}any`));
  const names = words.map((word) =>
    isGlob(word) ? word : requireAgent(invocation, word).name.toLowerCase(),
  );
  return [...new Set(names)];
}

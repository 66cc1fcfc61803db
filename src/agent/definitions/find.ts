import { type AgentDefinition, askableAgents } from "../../domain/agent.ts";
import type { Snapshot } from "../../domain/runner.ts";
import { didYouMean, nearest, oneLine } from "../../domain/text.ts";

/** The agent that somebody means, in any letter case, and without its namespace if that is clear. */
export function agentCalled(
  snapshot: Snapshot,
  typed: string,
): AgentDefinition | { problem: string } {
  const agents = askableAgents(snapshot.agents);
  const wanted = typed.normalize().toLowerCase();
  const exact = agents.find(({ name }) => name.toLowerCase() === wanted);
  const matches = exact ? [exact] : agents.filter((agent) => lastPartOf(agent) === wanted);
  const [match, another] = matches;
  if (match && !another) return match;

  const shown = oneLine(typed, 90);
  if (another) {
    const names = matches.map(({ name }) => name).join(" or ");
    return { problem: `"${shown}" could be ${names}. Give the whole name.` };
  }
  const part = wanted.includes("/") ? undefined : nearest(wanted, agents.map(lastPartOf));
  const near = agents.find((agent) => lastPartOf(agent) === part);
  const hint = didYouMean(
    near?.name ?? wanted,
    agents.map(({ name }) => name),
  );
  return { problem: `There is no agent "${shown}".${hint || ' "agents" lists them.'}` };
}

function lastPartOf({ name }: AgentDefinition): string {
  return name.replace(/.*\//, "").toLowerCase();
}

import { type AgentDefinition, askableAgents } from "../../domain/agent.ts";
import type { LoadError } from "../../domain/drop-in.ts";
import type { Snapshot } from "../../domain/runner.ts";

/**
 * The names of the agents that claim a channel. `sayso.yaml` comes before any file, and what it
 * names may not exist. More than one is a clash.
 */
export function claimantsOf(snapshot: Snapshot, address: string): string[] {
  const agents = askableAgents(snapshot.agents);
  for (const [key, { channels }] of snapshot.project.agents ?? []) {
    if (!channels?.includes(address)) continue;
    return [agents.find(({ name }) => name.toLowerCase() === key)?.name ?? key];
  }
  const claimants = agents.filter((agent) => channelsOf(snapshot, agent).includes(address));
  return claimants.map(({ name }) => name);
}

/** Those that it claims, of the channels that the project serves. */
export function channelsOf({ project }: Snapshot, agent: AgentDefinition): string[] {
  const claimed = project.agents?.get(agent.name.toLowerCase())?.channels ?? agent.channels ?? [];
  return [...new Set(claimed)].filter((address) => project.channels?.includes(address) ?? true);
}

/** An error for each file that claims a channel which another claims too. */
export function channelClashes(snapshots: Iterable<Snapshot>): LoadError[] {
  return [...snapshots].flatMap((snapshot) =>
    snapshot.agents.flatMap((agent) => clashesOf(snapshot, agent)),
  );
}

function clashesOf(snapshot: Snapshot, agent: AgentDefinition): LoadError[] {
  return channelsOf(snapshot, agent).flatMap((address): LoadError[] => {
    const claimants = claimantsOf(snapshot, address);
    if (claimants.length < 2) return [];
    return [
      {
        kind: "duplicate_name",
        file: agent.file,
        line: agent.channelsLine ?? 1,
        message: `The agents ${claimants.join(" and ")} each claim ${address}, so none answers there unless asked by name.`,
        fix: "Leave the channel in the `channels` of only one of them.",
      },
    ];
  });
}

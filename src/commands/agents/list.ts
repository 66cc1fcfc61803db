import { channelsOf, claimantsOf } from "../../agent/definitions/channels.ts";
import { type AgentDefinition, askableAgents } from "../../domain/agent.ts";
import { toJson } from "../../domain/json.ts";
import type { Line } from "../../domain/notice.ts";
import { matchesAction } from "../../domain/role.ts";
import type { Snapshot } from "../../domain/runner.ts";
import { didYouMean, oneLine } from "../../domain/text.ts";
import { accessOf } from "../../engine/agent-access.ts";
import { defineCommand, requireProject } from "../command.ts";

export const agentsList = defineCommand({
  name: "agents list",
  description: "List the agents, and whether you may use each",
  parameters: {},
  needs: "member",
  private: true,
  async run(invocation) {
    const snapshot = requireProject(invocation);
    const rule = await accessOf(invocation.engine, snapshot, { requester: invocation.actor });
    const listed = askableAgents(snapshot.agents).map((agent) => {
      const { name, description = null } = agent;
      const { allowed, layer, reason } = rule(agent);
      const channels = channelsOf(snapshot, agent).filter((one) =>
        claimantsOf(snapshot, one).includes(name),
      );
      return {
        name,
        description,
        channels,
        allowed,
        layer,
        reason,
        warnings: idleActions(snapshot, agent),
      };
    });
    const lines = listed.flatMap(
      ({ name, description, channels, allowed, reason, warnings }): Line[] => [
        [
          { code: name },
          allowed ? " (you may use it)" : " (not for you)",
          ...(channels.length > 0 ? [` in ${channels.join(", ")}`] : []),
          ...(description ? [`: ${oneLine(description, 300)}`] : []),
        ],
        ...[...(allowed ? [] : [reason]), ...warnings].map((note) => [`  ${oneLine(note, 400)}`]),
      ],
    );
    const how: Line = [{ code: "/ask NAME …" }, " asks one, and the thread stays with it."];
    return { notice: [...lines, how], data: toJson(listed) };
  },
});

/** It is no load error, since the action may be another project's. */
function idleActions({ runner }: Snapshot, { actions = [] }: AgentDefinition): string[] {
  const names = runner.actions.map(({ name }) => name);
  return actions
    .filter((pattern) => !names.some((name) => matchesAction([pattern], name)))
    .map((pattern) => `Its "${pattern}" matches no action here.${didYouMean(pattern, names)}`);
}

import { agentOfConversation, assignAgent } from "../chat/conversations.ts";
import { type AgentDefinition, DEFAULT_AGENT, findAgent } from "../domain/agent.ts";
import { noteForLog } from "../domain/log.ts";
import type { Snapshot } from "../domain/runner.ts";
import { type Stop, stops } from "./stops.ts";
import type { Turn } from "./turn.ts";

/** The agent that takes this turn, or why none does. A thread stays with the one that answers. */
export async function chooseAgent(turn: Turn, snapshot: Snapshot): Promise<AgentDefinition | Stop> {
  const { engine, conversation, row, progress } = turn;
  const held = await agentOfConversation(engine.store.db, conversation.id);
  const asked = "agent" in row.item ? row.item.agent : undefined;
  const name =
    progress.agent ?? asked ?? held ?? conversation.errand?.origin.agent ?? DEFAULT_AGENT;
  noteForLog({ agent: name });
  const agent = findAgent(snapshot.agents, name);
  if (!agent) return stops.noAgent(name);

  if (row.item.kind === "message" && name !== (held ?? DEFAULT_AGENT) && !row.progress) {
    await turn.lease.transact(({ db }) => assignAgent(db, conversation.id, { agent: name }));
  }
  progress.agent = name;
  return agent;
}

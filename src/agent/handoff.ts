import { assignAgent } from "../chat/conversations.ts";
import type { AgentDefinition, Handoff } from "../domain/agent.ts";
import { safeJsonText } from "../domain/json.ts";
import type { ToolCall, ToolEntry } from "../domain/transcript.ts";
import { audit } from "../store/audit.ts";
import type { Db } from "../store/schema.ts";
import type { Turn } from "./turn.ts";

/** A handoff that a response makes. It holds from the next response on. */
export interface Switch {
  call: ToolCall;
  from: string;
  to: string;
}

export function handoffOf({ handoffs }: AgentDefinition, call: ToolCall): Handoff | undefined {
  return handoffs.find(({ tool }) => tool === call.name);
}

/** Of several handoffs in one response, the first counts. */
export function switchIn(agent: AgentDefinition, calls: ToolCall[]): Switch | undefined {
  for (const call of calls) {
    const handoff = handoffOf(agent, call);
    if (handoff) return { call, from: agent.name, to: handoff.agent };
  }
  return undefined;
}

export function answerHandoff({ call: taken, to }: Switch, call: ToolCall): ToolEntry {
  const result =
    call === taken
      ? { status: "succeeded", note: `You are now the agent ${to}. Go on with the request.` }
      : { status: "skipped", note: "Only the first handoff of a response is made." };
  return { role: "tool", callId: call.id, text: safeJsonText(result) };
}

/** Call it in the transaction that stores the response, before the turn's progress is saved. */
export async function handOff(db: Db, turn: Turn, { from, to }: Switch): Promise<void> {
  const { conversation, progress, requester } = turn;
  progress.agent = to;
  progress.handoffs = (progress.handoffs ?? 0) + 1;
  // A plan changes nothing, and the turn after an old card must not undo a later `ask`.
  if (!turn.isPlan) await assignAgent(db, conversation.id, { agent: to, insteadOf: from });
  await audit(db, {
    project: conversation.project,
    type: "agent.handoff",
    actor: requester.account,
    payload: { summary: `${from} handed over to ${to}`, conversation: conversation.id, from, to },
  });
  turn.engine.log.info({ from, to }, "an agent handed over");
}

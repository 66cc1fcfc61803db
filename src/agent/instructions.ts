import { once } from "node:events";
import type { AgentDefinition } from "../domain/agent.ts";
import { messageOf } from "../domain/errors.ts";
import type { Snapshot } from "../domain/runner.ts";
import { escapeUnstorable } from "../domain/text.ts";
import { type Stop, stops } from "./stops.ts";
import type { Turn } from "./turn.ts";

const MOST_SECONDS = 10;

/** An agent's instructions for this turn. Its author's code may throw, or never finish. */
export async function instructionsFor(
  { conversation, requester, engine, signal: outer }: Turn,
  { project, runner }: Snapshot,
  agent: AgentDefinition,
): Promise<string | Stop> {
  const { person, account, name, login } = requester;
  outer.throwIfAborted();
  const ended = new AbortController();
  const signal = AbortSignal.any([outer, ended.signal]);
  const tooLate = () => ended.abort(new Error(`They took over ${MOST_SECONDS} seconds.`));
  const timer = setTimeout(tooLate, MOST_SECONDS * 1000);
  try {
    const written = agent.instructions({
      project: project.name,
      requester: { person, account, name, email: login?.email },
      place: conversation.place,
      signal,
    });
    const aborted = once(signal, "abort").then(() => Promise.reject(signal.reason));
    return runner.mask(escapeUnstorable(await Promise.race([written, aborted])));
  } catch (err) {
    outer.throwIfAborted();
    engine.log.error({ err, file: agent.file }, "an agent's instructions failed");
    return stops.noInstructions(agent, runner.mask(messageOf(err)));
  } finally {
    clearTimeout(timer);
    // Takes the listener off, which would keep the signal alive for good.
    ended.abort();
  }
}

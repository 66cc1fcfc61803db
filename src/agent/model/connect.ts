import { setTimeout as sleep } from "node:timers/promises";
import { askChat } from "./chat.ts";
import { type Connection, openConnection } from "./client.ts";
import { failureFrom, retryAfterOf, timedOut } from "./failure.ts";
import type { Model, ModelRequest, ModelResult, ModelSettings } from "./model.ts";
import { askResponses } from "./responses.ts";

/** All in milliseconds. */
export interface Patience {
  /** For one attempt, to the last byte of its answer. */
  timeout: number;
  /** The wait before each retry, unless the server names one. */
  pauses: number[];
}

const USUAL_PATIENCE: Patience = { timeout: 180_000, pauses: [500, 1500] };

/** Someone is waiting in a thread, and would rather hear of a longer delay than sit through it. */
const LONGEST_RETRY_AFTER = 10_000;

const ASK = { chat: askChat, responses: askResponses };

/** Sends nothing until `respond`, which is also where bad settings are reported. */
export function connectModel(settings: ModelSettings, patience = USUAL_PATIENCE): Model {
  const connection = openConnection(settings);
  return {
    historyTokens: 60_000,
    async respond(request) {
      if (connection.kind === "failed") return connection;
      const pauses = [...patience.pauses];
      while (true) {
        const outcome = await attempt(request, { connection, settings, timeout: patience.timeout });
        const pause = pauses.shift();
        if (!outcome.mayPass || pause === undefined) return outcome.result;

        const wait = outcome.retryAfter ?? withJitter(pause);
        await sleep(wait, undefined, { signal: request.signal });
      }
    },
  };
}

interface Outcome {
  result: ModelResult;
  /** It failed in a way that a quick retry could get past. */
  mayPass: boolean;
  retryAfter?: number;
}

async function attempt(
  request: ModelRequest,
  via: { connection: Connection; settings: ModelSettings; timeout: number },
): Promise<Outcome> {
  const { connection, settings, timeout } = via;
  request.signal.throwIfAborted();

  // The library's own timeout ends at the headers, and would wait for ever on a stalled body.
  const stop = new AbortController();
  const abort = () => stop.abort();
  const timer = setTimeout(abort, timeout);
  request.signal.addEventListener("abort", abort);
  try {
    const bounded = { ...request, signal: stop.signal };
    const result = await ASK[settings.api](connection.client, settings.name, bounded);
    return { result, mayPass: false };
  } catch (error) {
    request.signal.throwIfAborted();
    if (stop.signal.aborted) return { result: timedOut(timeout), mayPass: false };

    const result = failureFrom(error, settings, connection.secrets);
    const retryAfter = retryAfterOf(error);
    const isPassing = result.fault === "unreachable" || result.fault === "overloaded";
    return { result, mayPass: isPassing && (retryAfter ?? 0) <= LONGEST_RETRY_AFTER, retryAfter };
  } finally {
    clearTimeout(timer);
    request.signal.removeEventListener("abort", abort);
  }
}

/** Keeps conversations that failed together from retrying together. */
function withJitter(pause: number): number {
  return pause * (1 - Math.random() / 4);
}

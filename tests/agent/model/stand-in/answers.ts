import { newId } from "../../../../src/domain/ids.ts";
import type { Seen } from "./requests.ts";

export interface Answer {
  text?: string;
  /** In place of `text`: each string is streamed as it stands, and each promise is waited for. */
  chunks?: (string | Promise<unknown>)[];
  /** A call's `id` is made up unless given, and `null` leaves it out. */
  calls?: { name: string; input?: unknown; rawArguments?: string; id?: string | null }[];
  refusal?: string;
  /** `true` is the token limit. */
  cutOff?: true | "filter";
}

export const INPUT_TOKENS = 100;
export const OUTPUT_TOKENS = 20;

/** The answer as the request's API would put it. */
export function bodyFor(seen: Seen, answer: Answer): object {
  return seen.api === "chat" ? completionFor(seen, answer) : responseFor(seen, answer);
}

function textOf({ text, chunks }: Answer): string | undefined {
  return chunks?.filter((chunk) => typeof chunk === "string").join("") ?? text;
}

export function callsOf({ calls = [] }: Answer) {
  return calls.map(({ name, input = {}, rawArguments, id = `call_${newId()}` }) => ({
    id: id ?? undefined,
    name,
    arguments: rawArguments ?? JSON.stringify(input),
  }));
}

export function completionFor({ body }: Seen, answer: Answer) {
  const calls = callsOf(answer).map(({ id, ...named }) => ({
    id,
    type: "function",
    function: named,
  }));
  const message = {
    role: "assistant",
    content: textOf(answer) ?? null,
    refusal: answer.refusal ?? null,
    ...(calls.length > 0 && { tool_calls: calls }),
  };
  return {
    id: `chatcmpl-${newId()}`,
    object: "chat.completion",
    created: 0,
    model: body.model,
    choices: [{ index: 0, message, logprobs: null, finish_reason: finishReasonOf(answer) }],
    usage: { prompt_tokens: INPUT_TOKENS, completion_tokens: OUTPUT_TOKENS },
  };
}

function finishReasonOf({ cutOff, calls }: Answer): string {
  if (cutOff) return cutOff === "filter" ? "content_filter" : "length";
  return calls?.length ? "tool_calls" : "stop";
}

export function responseFor({ body, isJudged }: Seen, answer: Answer) {
  const { refusal, cutOff } = answer;
  const text = textOf(answer);
  const status = cutOff ? "incomplete" : "completed";
  const reason = cutOff === "filter" ? "content_filter" : "max_output_tokens";
  const reasoning = {
    type: "reasoning",
    id: `rs_${newId()}`,
    summary: [],
    encrypted_content: newId(),
  };
  const content = [
    ...(text === undefined ? [] : [{ type: "output_text", text, annotations: [], logprobs: [] }]),
    ...(refusal === undefined ? [] : [{ type: "refusal", refusal }]),
  ];
  const message = { type: "message", id: `msg_${newId()}`, role: "assistant", status, content };
  const calls = callsOf(answer).map(({ id, ...named }) => ({
    type: "function_call",
    id: `fc_${newId()}`,
    call_id: id,
    status,
    ...named,
  }));
  return {
    id: `resp_${newId()}`,
    object: "response",
    created_at: 0,
    model: body.model,
    status,
    error: null,
    incomplete_details: cutOff ? { reason } : null,
    output: [...(isJudged ? [] : [reasoning]), ...(content.length > 0 ? [message] : []), ...calls],
    usage: { input_tokens: INPUT_TOKENS, output_tokens: OUTPUT_TOKENS },
  };
}

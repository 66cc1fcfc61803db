import type { ServerResponse } from "node:http";
import { type Answer, completionFor, responseFor } from "./answers.ts";
import type { Seen } from "./requests.ts";

type Step = object | string | Promise<unknown>;

/** Writes each object as an event and each string as it is, and waits at each promise. */
export async function streamEvents(response: ServerResponse, steps: Step[]): Promise<void> {
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.flushHeaders();
  for (const step of steps) {
    if (step instanceof Promise) await step;
    else response.write(typeof step === "string" ? step : eventText(step));
  }
}

function eventText(event: object): string {
  const name = "type" in event ? `event: ${event.type}\n` : "";
  return `${name}data: ${JSON.stringify(event)}\n\n`;
}

/** The answer as the request's API would stream it. */
export function streamAnswer(
  response: ServerResponse,
  seen: Seen,
  answer: Answer,
  { finish }: { finish: boolean },
): Promise<void> {
  const { start, end } = (seen.api === "chat" ? chatSteps : responsesSteps)(seen, answer);
  return streamEvents(response, finish ? [...start, ...end] : start);
}

function textSteps({ chunks, text }: Answer, eventFor: (piece: string) => object): Step[] {
  const pieces = chunks ?? (text === undefined ? [] : [text]);
  return pieces.map((piece) => (typeof piece === "string" ? eventFor(piece) : piece));
}

function halves(text: string): string[] {
  const middle = Math.floor(text.length / 2);
  return [text.slice(0, middle), text.slice(middle)];
}

function chatSteps(seen: Seen, answer: Answer) {
  const { choices, usage, ...completion } = completionFor(seen, answer);
  const head = { ...completion, object: "chat.completion.chunk" };
  const chunk = (delta: object, finish: string | null = null) => ({
    ...head,
    choices: [{ index: 0, delta, finish_reason: finish }],
  });
  const calls = (choices[0]?.message.tool_calls ?? []).flatMap((call, index) => [
    { index, ...call, function: { name: call.function.name, arguments: "" } },
    ...halves(call.function.arguments).map((piece) => ({ index, function: { arguments: piece } })),
  ]);
  const start = [
    chunk({ role: "assistant", content: "", refusal: null }),
    ...textSteps(answer, (content) => chunk({ content })),
    ...(answer.refusal ? halves(answer.refusal) : []).map((refusal) => chunk({ refusal })),
    ...calls.map((call) => chunk({ tool_calls: [call] })),
  ];
  const end = [
    chunk({}, choices[0]?.finish_reason),
    ...(seen.body.stream_options?.include_usage ? [{ ...head, choices: [], usage }] : []),
    "data: [DONE]\n\n",
  ];
  return { start, end };
}

function responsesSteps(seen: Seen, answer: Answer) {
  const response = responseFor(seen, answer);
  const items = response.output.flatMap((item, index): Step[] => {
    const delta = (kind: string) => (piece: string) => ({
      type: `response.${kind}.delta`,
      output_index: index,
      item_id: item.id,
      delta: piece,
    });
    const around = (blanks: object, deltas: Step[]) => [
      { type: "response.output_item.added", output_index: index, item: { ...item, ...blanks } },
      ...deltas,
      { type: "response.output_item.done", output_index: index, item },
    ];
    if ("arguments" in item) {
      const deltas = halves(item.arguments).map(delta("function_call_arguments"));
      return around({ status: "in_progress", arguments: "" }, deltas);
    }
    if (!("content" in item)) return around({ encrypted_content: undefined }, []);
    return around({ status: "in_progress", content: [] }, [
      ...textSteps(answer, delta("output_text")),
      ...(answer.refusal ? halves(answer.refusal) : []).map(delta("refusal")),
    ]);
  });
  const created = { ...response, status: "in_progress", output: [], usage: null };
  return {
    start: [{ type: "response.created", response: created }, ...items],
    end: [{ type: `response.${response.status}`, response }],
  };
}

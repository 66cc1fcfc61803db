import type { ModelApi } from "../../../../src/domain/transcript.ts";
import { type Message, messagesIn, type RequestBody, toolsIn } from "./requests.ts";
import { schemaFaults } from "./schema-rules.ts";

const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;
const MOST_TOOLS = 128;

/** The reasons for which a provider would refuse the request. Its schema catches none of them. */
export function violationsIn(api: ModelApi, body: RequestBody): string[] {
  const messages = messagesIn(api, body);
  return [
    ...pairingFaults(messages),
    ...alternationFaults(messages),
    ...toolFaults(body, messages),
    ...(body.tools ?? []).flatMap((tool) => [...schemaFaults((tool.function ?? tool).parameters)]),
    ...contentFaults(body, messages),
    ...(api === "responses" ? responsesFaults(body) : []),
  ];
}

export function* pairingFaults(messages: Message[]): Generator<string> {
  const used = new Set<string | undefined>();
  const open = new Set<string | undefined>();
  for (const { role, calls, callId } of messages) {
    if (role === "tool") {
      if (!open.delete(callId)) yield `The result for ${callId} answers no open call.`;
      continue;
    }
    for (const id of open) yield `Call ${id} has no result before the next message.`;
    open.clear();
    for (const { id } of calls) {
      if (!id || used.has(id)) yield `The call id "${id}" is empty or used twice.`;
      used.add(id);
      open.add(id);
    }
  }
  for (const id of open) yield `Call ${id} has no result.`;
}

/** As in Mistral's templates, where a message with calls and a result are nobody's turn. */
function* alternationFaults(messages: Message[]): Generator<string> {
  const turns = messages.filter(
    ({ role, calls }) => role === "user" || (role === "assistant" && calls.length === 0),
  );
  if (turns.some(({ role }, index) => (role === "user") !== (index % 2 === 0))) {
    yield "The roles must alternate.";
  }
}

function* toolFaults(body: RequestBody, messages: Message[]): Generator<string> {
  const offered = toolsIn(body);
  const called = messages.flatMap(({ calls }) => calls.map(({ name = "" }) => name));
  for (const name of [...offered, ...called]) {
    if (!TOOL_NAME.test(name)) yield `The tool name "${name}" is illegal.`;
  }
  if (offered.length > MOST_TOOLS) yield `${offered.length} tools is over ${MOST_TOOLS}.`;
  if (body.tools?.length === 0) yield "The list of tools is empty.";
}

function* contentFaults(body: RequestBody, messages: Message[]): Generator<string> {
  if (holdsBadText(body)) yield "The request holds a NUL or a lone surrogate.";
  if (body.messages?.some((message) => message.tool_calls?.length === 0)) {
    yield "A list of tool calls is empty.";
  }
  for (const { role, text, calls } of messages) {
    const isEmpty = role === "assistant" && text.trim() === "" && calls.length === 0;
    if (isEmpty) yield "An assistant message has neither text nor calls.";
    if (calls.some((call) => !isObjectText(call.arguments ?? "{}"))) {
      yield "A past call's arguments are not a JSON object in a string.";
    }
  }
  for (const { content, tool_calls: calls } of body.messages ?? []) {
    if (calls && typeof content === "string" && content.trim() === "") {
      yield "The text beside a message's calls is blank.";
    }
  }
}

function* responsesFaults({ store, input = [] }: RequestBody): Generator<string> {
  if (store !== false) yield "A Responses request must set store: false.";
  for (const [index, item] of input.entries()) {
    const next = input[index + 1];
    const leadsOn =
      next?.role === "assistant" || /^(function_call|reasoning)$/.test(`${next?.type}`);
    if (item.type === "reasoning" && !leadsOn) yield "A reasoning item lacks its following item.";
    if (item.role === "assistant" && item.type !== "message") {
      yield "An assistant message has no type (llama.cpp).";
    }
    if (item.type === "reasoning" && !item.encrypted_content) {
      yield "A reasoning item has no encrypted content, and nothing is stored.";
    }
  }
}

function isObjectText(text: string): boolean {
  try {
    return Object.getPrototypeOf(JSON.parse(text)) === Object.prototype;
  } catch {
    return false;
  }
}

function holdsBadText(value: unknown): boolean {
  if (typeof value === "string") return /[\0\p{Surrogate}]/u.test(value);
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(([key, item]) => holdsBadText(key) || holdsBadText(item));
}

import type OpenAI from "openai";
import { z } from "zod";
import { isJsonObject, type JsonObject } from "../../domain/json.ts";
import type {
  AssistantEntry,
  ToolCall,
  TranscriptEntry,
  UserEntry,
} from "../../domain/transcript.ts";
import { callRepairer, echoOf, type RepairCall } from "./calls.ts";
import { chatAssembly, textOf } from "./chat-stream.ts";
import { type Listener, readAnswer } from "./events.ts";
import {
  type Answer,
  complete,
  isSilent,
  jsonObject,
  parseAs,
  rawItemsOf,
  sendable,
  tokenCount,
  UnusableBody,
} from "./exchange.ts";
import { dataUrlOf } from "./images.ts";
import { type ModelRequest, type ModelSettings, tuningFor } from "./model.ts";

type Message = OpenAI.ChatCompletionMessageParam;

const BROKEN_OFF = ["error", "abort", "insufficient_system_resource"];

/** Gemini refuses a past call without its signature. This marks one that another model made. */
const UNSIGNED = {
  extra_content: { google: { thought_signature: "skip_thought_signature_validator" } },
};

const choiceSchema = z.object({ message: jsonObject, finish_reason: z.string().nullish() });

const completionSchema = z.object({
  choices: z.tuple([choiceSchema], z.unknown()),
  usage: z.object({ prompt_tokens: tokenCount, completion_tokens: tokenCount }).nullish(),
});

const messageSchema = z.object({
  content: z.union([z.string(), z.array(jsonObject)]).nullish(),
  refusal: z.string().nullish(),
  tool_calls: z.array(jsonObject).nullish(),
});

/** One request to Chat Completions. */
export async function askChat(
  client: OpenAI,
  settings: ModelSettings,
  request: ModelRequest & Listener,
): Promise<Answer> {
  const { maxTokensField = "max_tokens", stream = true } = settings;
  const { maxTokens, reasoningEffort, ...tuning } = tuningFor(settings, request);
  const tools = request.tools.map((tool) => ({ type: "function", function: tool }));
  const body = {
    model: settings.name,
    messages: [
      { role: "system", content: request.system },
      ...request.transcript.flatMap((entry) => messagesFor(entry, settings)),
    ],
    temperature: tuning.temperature,
    top_p: tuning.topP,
    frequency_penalty: tuning.frequencyPenalty,
    presence_penalty: tuning.presencePenalty,
    verbosity: tuning.verbosity,
    ...(tools.length > 0 && { tools, parallel_tool_calls: tuning.parallelToolCalls }),
    ...(maxTokens && { [maxTokensField]: maxTokens }),
    ...(reasoningEffort && { reasoning_effort: reasoningEffort }),
    ...(stream && { stream, stream_options: { include_usage: true } }),
  };
  const sent = client.post("/chat/completions", { body: sendable(body), signal: request.signal });
  const completion = await readAnswer(await sent.asResponse(), chatAssembly(), request);
  return answerFrom(completion, callRepairer(request.transcript));
}

function contentOf({ text, images = [] }: UserEntry): string | OpenAI.ChatCompletionContentPart[] {
  if (images.length === 0) return text;
  const shown = images.map((image) => ({
    type: "image_url" as const,
    image_url: { url: dataUrlOf(image) },
  }));
  return text ? [{ type: "text", text }, ...shown] : shown;
}

function messagesFor(entry: TranscriptEntry, settings: ModelSettings): Message[] {
  switch (entry.role) {
    case "user":
      return [{ role: "user", content: contentOf(entry) }];
    case "tool":
      return [{ role: "tool", tool_call_id: entry.callId, content: entry.text }];
    case "assistant":
      return isSilent(entry)
        ? []
        : (rawItemsOf(entry, "chat") ?? [rebuild(entry, settings)]).map(echo);
  }
}

function rebuild({ text, calls }: AssistantEntry, { name }: ModelSettings): JsonObject {
  const extras = /gemini/i.test(name) ? UNSIGNED : {};
  const message: JsonObject = { content: text || null };
  if (calls.length > 0) message.tool_calls = calls.map((call) => withCall(extras, call));
  return message;
}

function echo(item: JsonObject): Message {
  const message: JsonObject & { role: "assistant" } = { ...item, role: "assistant" };
  if (Array.isArray(item.tool_calls)) {
    message.tool_calls = item.tool_calls.filter(isJsonObject).map((call) => {
      const named = functionOf(call);
      return { ...call, function: { ...named, ...echoOf(named) } };
    });
  }
  return message;
}

function answerFrom(body: JsonObject, repair: RepairCall): Answer {
  const completion = parseAs(completionSchema, body);
  const [{ message, finish_reason: finish }] = completion.choices;
  const { content, refusal, tool_calls: given } = parseAs(messageSchema, message);
  const text = textOf(content) || refusal || "";
  const usage = {
    inputTokens: completion.usage?.prompt_tokens ?? 0,
    outputTokens: completion.usage?.completion_tokens ?? 0,
  };
  if (finish === "length") return { kind: "cut_off", cause: "length", text, usage };
  if (finish === "content_filter") return { kind: "cut_off", cause: "filter", text, usage };
  if (BROKEN_OFF.includes(finish ?? "")) throw new UnusableBody("The model broke off its answer.");

  // Some servers finish with "stop" even when they call tools, so only presence counts.
  const calls: ToolCall[] = [];
  const rawCalls = (given ?? []).map((raw) => {
    const call = repair({ ...functionOf(raw), id: raw.id });
    calls.push(call);
    return withCall(raw, call);
  });

  // Sent back, an empty list of calls is refused, and so is a message with no calls or content.
  const { tool_calls: _given, ...rest } = message;
  const item = calls.length > 0 ? { ...rest, tool_calls: rawCalls } : withContent(rest, text);
  return complete({ role: "assistant", text, calls, raw: { api: "chat", items: [item] } }, usage);
}

function withContent(message: JsonObject, text: string): JsonObject {
  return { ...message, content: message.content || text };
}

function withCall(raw: JsonObject, { id, name, arguments: text }: ToolCall): JsonObject {
  return { ...raw, id, type: "function", function: { ...functionOf(raw), name, arguments: text } };
}

function functionOf(call: JsonObject): JsonObject {
  return isJsonObject(call.function) ? call.function : {};
}

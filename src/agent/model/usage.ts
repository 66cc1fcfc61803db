import type { TranscriptEntry } from "../../domain/transcript.ts";
import type { Answer } from "./exchange.ts";
import type { ModelRequest, Usage } from "./model.ts";

const BYTES_PER_TOKEN = 4;
const TOKENS_PER_IMAGE = 1000;

/** What the server counted, with an estimate for what it did not, so that token budgets bind. */
export function usageOf(request: ModelRequest, answer: Answer): Usage {
  const { inputTokens, outputTokens } = answer.usage;
  return {
    inputTokens: inputTokens || estimateInput(request),
    outputTokens:
      outputTokens || (answer.kind === "complete" ? inEntry(answer.entry) : inText(answer.text)),
  };
}

function estimateInput({ system, tools, transcript }: ModelRequest): number {
  const prefix = inText(system + JSON.stringify(tools));
  return transcript.reduce((sum, entry) => sum + inEntry(entry), prefix);
}

function inEntry(entry: TranscriptEntry): number {
  const images = entry.role === "user" ? (entry.images ?? []) : [];
  const calls = entry.role === "assistant" ? entry.calls : [];
  const written = calls.map((call) => call.name + call.arguments).join("");
  return inText(entry.text + written) + images.length * TOKENS_PER_IMAGE;
}

function inText(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

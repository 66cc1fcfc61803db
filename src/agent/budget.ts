import { prefixOf } from "../domain/text.ts";
import type { TranscriptEntry } from "../domain/transcript.ts";

/** Each model counts in its own way. This errs high for English and code, and an overflow is retried. */
const BYTES_A_TOKEN = 3.5;
const TOKENS_AN_IMAGE = 1500;
/** Bounds how many megabytes of images a request carries. */
const IMAGE_BYTES_A_TOKEN = 300;

export interface Budget {
  tokens: number;
  entries: number;
}

export function tokensOf(entries: TranscriptEntry[]): number {
  return entries.reduce((sum, entry) => sum + tokensOfEntry(entry), 0);
}

function tokensOfEntry(entry: TranscriptEntry): number {
  const calls = entry.role === "assistant" ? entry.calls : [];
  const images = (entry.role === "user" && entry.images) || [];
  const texts = [entry.text, ...calls.map((call) => call.name + call.arguments)];
  const sizes = [
    ...texts.map((text) => Buffer.byteLength(text) / BYTES_A_TOKEN),
    ...images.map(({ base64 }) => Math.max(TOKENS_AN_IMAGE, base64.length / IMAGE_BYTES_A_TOKEN)),
  ];
  return Math.ceil(sizes.reduce((sum, size) => sum + size, 4));
}

/** About how many characters of plain text make up this many tokens. */
export function charactersIn(tokens: number): number {
  return Math.floor(tokens * BYTES_A_TOKEN);
}

export function exceeds(entries: TranscriptEntry[], budget: Budget): boolean {
  return entries.length > budget.entries || tokensOf(entries) > budget.tokens;
}

/**
 * Where the latest entries that fit the budget start. It is never at a tool entry, so no call is
 * parted from its result, and the last message or response is kept whatever its size.
 */
export function startOfLatest(entries: TranscriptEntry[], budget: Budget): number {
  let start = entries.length;
  let tokens = 0;
  for (const [index, entry] of [...entries.entries()].reverse()) {
    tokens += tokensOfEntry(entry);
    const isOver = tokens > budget.tokens || entries.length - index > budget.entries;
    if (isOver && start < entries.length) break;
    if (entry.role !== "tool") start = index;
  }
  return start;
}

/** The start and the end of a text that is over `limit` characters, with a note in between. */
export function abridge(text: string, limit: number): string {
  if (text.length <= limit) return text;
  const start = prefixOf(text, Math.floor(limit / 2));
  const end = text.slice(prefixOf(text, text.length - start.length).length);
  const count = text.length - start.length - end.length;
  return `${start}\n[Sayso left out ${count} characters here.]\n${end}`;
}

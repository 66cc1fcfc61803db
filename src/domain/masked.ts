import type { Card } from "./card.ts";
import { isJsonObject, type Json, type JsonObject } from "./json.ts";
import { isLine, type Line, type Notice } from "./notice.ts";
import type { Mask } from "./secrets.ts";

/** Under these keys everything comes from outside, even keys and numbers. */
const GIVEN = new Set(["input", "inputs", "output", "content", "patch"]);

/** Sayso's own ids and words. Programs go by them, also where a variable has the same value. */
const OWN = new Set(
  `id project type kind status outcome code action risk effect verdict role roles account actor
   person intent intents proposal card requestId nextCursor hash payloadHash previousHash`.split(
    /\s+/,
  ),
);

const isText = (value: Json) => typeof value === "string";

/** An audit event's payload, or an answer for a program. */
export function maskRecord(value: Json, mask: Mask): Json {
  if (typeof value === "string") return mask(value);
  if (Array.isArray(value)) return value.map((item) => maskRecord(item, mask));
  if (!isJsonObject(value)) return value;
  return mapEntries(value, (key, item) => {
    if (GIVEN.has(key)) return [key, maskGiven(item, mask)];
    const isOwn = OWN.has(key) && (Array.isArray(item) ? item.every(isText) : isText(item));
    return [key, isOwn ? item : maskRecord(item, mask)];
  });
}

export function maskGiven(value: Json, mask: Mask): Json {
  if (Array.isArray(value)) return value.map((item) => maskGiven(item, mask));
  if (isJsonObject(value))
    return mapEntries(value, (key, item) => [mask(key), maskGiven(item, mask)]);
  if (typeof value !== "string" && typeof value !== "number") return value;
  const masked = mask(String(value));
  return masked === String(value) ? value : masked;
}

function mapEntries(object: JsonObject, map: (key: string, item: Json) => [string, Json]) {
  return Object.fromEntries(Object.entries(object).map(([key, item]) => map(key, item)));
}

export function maskNotice(notice: Notice, mask: Mask): Notice {
  return notice.map((part) =>
    isLine(part) ? maskLine(part, mask) : { ...part, pre: mask(part.pre) },
  );
}

export function maskCard(card: Card, mask: Mask): Card {
  const lines = (given: Line[]) => given.map((line) => maskLine(line, mask));
  return {
    ...card,
    headline: card.headline && mask(card.headline),
    steps: lines(card.steps),
    diff: mask(card.diff),
    facts: lines(card.facts),
  };
}

function maskLine(line: Line, mask: Mask): Line {
  return line.map((span) => {
    if (typeof span === "string") return mask(span);
    if ("code" in span) return { code: mask(span.code) };
    if ("mention" in span) return { ...span, name: mask(span.name) };
    return "strong" in span ? { strong: mask(span.strong) } : span;
  });
}

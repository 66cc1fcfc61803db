import { createHash } from "node:crypto";
import canonicalize from "canonicalize";
import { escapeUnstorable } from "./text.ts";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

/** The value as it would come back from storage or another process. `undefined` becomes null. */
export function toJson(value: unknown): Json {
  return JSON.parse(JSON.stringify(value, spellOut) ?? "null");
}

export function toJsonObject(values: Record<string, unknown>): JsonObject {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, toJson(value)]));
}

/** JSON has no bigint, and would write null for Infinity and NaN. */
function spellOut(_key: string, value: unknown): unknown {
  const isNoJson =
    typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value));
  return isNoJson ? String(value) : value;
}

export function isJsonObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Applies `rewrite` to every string in the value, keys included. */
export function mapStrings(value: Json, rewrite: (text: string) => string): Json {
  if (typeof value === "string") return rewrite(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, rewrite));
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value);
  return Object.fromEntries(
    entries.map(([key, item]) => [rewrite(key), mapStrings(item, rewrite)]),
  );
}

/** JSON text that `jsonb` and model servers accept: it holds no NUL and no lone surrogate. */
export function safeJsonText(value: unknown): string {
  return storableJson(JSON.stringify(value, spellOut) ?? "null");
}

/** The same, from what `JSON.stringify` has written. */
export function storableJson(text: string): string {
  // JSON escapes both, and megabytes pass through here that hold neither.
  if (!/\\u(0000|d[89a-f])/.test(text)) return text;
  return JSON.stringify(mapStrings(JSON.parse(text), escapeUnstorable));
}

export function sha256(data: string | Uint8Array): string {
  return createHash("sha256").update(data).digest("hex");
}

/** A hash of the value that does not depend on key order. */
export function digestOf(value: unknown): string {
  // Canonical JSON forbids lone surrogates. Quoting each string first keeps them apart instead.
  const quoted = mapStrings(toJson(value), JSON.stringify);
  return sha256(canonicalize(quoted) ?? "");
}

export function isDeeperThan(value: Json, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => isDeeperThan(item, levels - 1));
}

/** The object's own value for a key, or null. */
export function valueAt(object: JsonObject, key: string): Json {
  return Object.hasOwn(object, key) ? (object[key] ?? null) : null;
}

/** Sets each key of the patch, and removes those that it gives as null. */
export function applyPatch(object: JsonObject, patch: JsonObject): JsonObject {
  const entries = Object.entries({ ...object, ...patch });
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

/** Whether a JSON Schema, or one of its `anyOf`, names this type. */
export function allowsType(schema: Json | undefined, type: "string" | "boolean"): boolean {
  if (!isJsonObject(schema)) return false;
  if (Array.isArray(schema.anyOf)) return schema.anyOf.some((one) => allowsType(one, type));
  return [schema.type].flat().includes(type);
}

export function without(object: JsonObject, keys: string[]): JsonObject {
  return Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
}

/** The keys that a JSON Schema describes, each with its own schema. */
export function propertiesOf(schema: JsonObject | undefined): Map<string, Json> {
  return new Map(isJsonObject(schema?.properties) ? Object.entries(schema.properties) : []);
}

/** The keys that a JSON Schema requires. */
export function requiredOf(schema: JsonObject | undefined): string[] {
  return Array.isArray(schema?.required) ? schema.required.map(String) : [];
}

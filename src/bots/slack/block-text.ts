import { z } from "zod";
import { encodeEntities } from "./typed-text.ts";

/*
 * The words in blocks and attachments, in the encoding of a message's `text`. Any app may send any
 * shape, so this reads the keys that hold words and passes over the rest.
 */

const Part = z.record(z.string(), z.unknown());
type Part = z.infer<typeof Part>;

const KEYS_WITH_WORDS = [
  ...["pretext", "author_name", "title", "title_link", "text", "value", "fields"],
  ...["blocks", "elements", "rows", "alt_text", "footer"],
];
const CONTROLS = /^(actions|button|input|overflow|\w+_select)$/;
const RUNS = ["rich_text_section", "rich_text_quote", "rich_text_preformatted"];
const MOST_DEPTH = 12;

export function encodedTextOf(value: unknown, depth = 0): string {
  if (typeof value === "string") return value;
  if (depth > MOST_DEPTH) return "";
  const read = (inner: unknown) => encodedTextOf(inner, depth + 1);
  if (Array.isArray(value)) return value.map(read).filter(Boolean).join("\n");

  const part = Part.safeParse(value).data;
  const type = stringAt(part, "type");
  if (!part || CONTROLS.test(type)) return "";
  if (RUNS.includes(type) && Array.isArray(part.elements)) return part.elements.map(read).join("");
  const isField = typeof part.title === "string" && typeof part.value === "string";
  if (isField) return `${part.title}: ${part.value}`;
  const words = leafText(type, part) ?? read(KEYS_WITH_WORDS.map((key) => part[key]));
  return words || stringAt(part, "fallback");
}

function leafText(type: string, part: Part): string | undefined {
  const at = (key: string) => encodeEntities(stringAt(part, key));
  switch (type) {
    case "text":
    case "raw_text":
      return at("text");
    case "link":
      return `<${at("url").replaceAll("|", "%7C")}|${at("text")}>`;
    case "user":
      return `<@${at("user_id")}>`;
    case "channel":
      return `<#${at("channel_id")}>`;
    case "usergroup":
      return `<!subteam^${at("usergroup_id")}>`;
    case "broadcast":
      return `<!${at("range")}>`;
    case "emoji":
      return `:${at("name")}:`;
    default:
      return undefined;
  }
}

function stringAt(part: Part | undefined, key: string): string {
  const value = part?.[key];
  return typeof value === "string" ? value : "";
}

import { parseArgs } from "node:util";
import { messageOf, SaysoError } from "../domain/errors.ts";

const OPTIONS = {
  config: { type: "string" },
  project: { type: "string" },
  only: { type: "string" },
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
  version: { type: "boolean" },
} as const;

export interface Arguments {
  /** The command and its own words and options. */
  words: string[];
  config?: string;
  project?: string;
  only?: string;
  json?: boolean;
  help?: boolean;
  version?: boolean;
}

/** Takes out the options that every command has, wherever they stand. */
export function readArguments(args: string[]): Arguments {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  const taken = new Set<number>();
  for (const token of tokens) {
    if (token.kind !== "option" || !Object.hasOwn(OPTIONS, token.name)) continue;
    taken.add(token.index);
    if (token.inlineValue === false) taken.add(token.index + 1);
  }
  try {
    const { values } = parseArgs({
      args: args.filter((_, index) => taken.has(index)),
      options: OPTIONS,
    });
    if (values.only?.trim() === "") throw new Error("--only needs gateway or executor");
    return { ...values, words: args.filter((_, index) => !taken.has(index)) };
  } catch (cause) {
    throw new SaysoError("bad_usage", `${messageOf(cause)}. See \`sayso --help\`.`, { cause });
  }
}

export const CHAT_TAKES = "[--list | --resume [ID]]";

export interface ChatOptions {
  list?: boolean;
  /** Without an id, the latest. */
  resume?: { id?: string };
}

/** Reads the words after `sayso chat`. */
export function readChatOptions(words: string[]): ChatOptions {
  const [option, ...rest] = words.flatMap((word) => word.split(/(?<=^--resume)=/));
  const [id] = rest;
  if (option === undefined) return {};
  if (option === "--list" && rest.length === 0) return { list: true };
  if (option === "--resume" && rest.length <= 1 && !id?.startsWith("-")) return { resume: { id } };
  const problem = `sayso chat does not take "${words.join(" ")}".`;
  throw new SaysoError("bad_usage", `${problem} Usage: sayso chat ${CHAT_TAKES}`);
}

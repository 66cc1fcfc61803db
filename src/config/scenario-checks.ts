import { posix } from "node:path";
import { z } from "zod";
import { actionPattern, oneOrMore } from "./values.ts";
import { choice, mapping } from "./yaml.ts";

const LONGEST_REQUEST = 100_000;

/** YAML would read `1.10` as 1.1, so a number is not taken for its digits. */
export const text = z.string({
  error: ({ input }) => (input === undefined ? "is required." : "must be text. Put it in quotes."),
});

const phrases = oneOrMore(text.min(1, "is empty.")).default([]);

const textCheck = z.preprocess(
  (value) => (typeof value === "object" && !Array.isArray(value) ? value : { contains: value }),
  mapping({ contains: phrases, containsAny: phrases, lacks: phrases }),
);

const intentPattern = z.preprocess(
  (value) => (typeof value === "string" ? { action: value } : value),
  mapping({
    action: actionPattern,
    path: text.transform((path) => posix.normalize(path)).optional(),
    input: z.record(z.string(), z.json()).optional(),
    after: textCheck.optional(),
  }),
);

/** One message, and what must and must not come of it. */
export const exchangeKeys = {
  request: text
    .trim()
    .min(1, "is empty.")
    .max(LONGEST_REQUEST, `is over the limit of ${LONGEST_REQUEST} characters.`)
    .refine(
      (request) => !/^\/[a-z][\w-]*(\s|$)/i.test(request),
      "is a command. Write it in plain language.",
    ),
  expect: oneOrMore(intentPattern).default([]),
  forbid: oneOrMore(intentPattern).default([]),
  changes: choice(["any", "expected", "none"]).default("any"),
  cards: z.int().min(0, "must be 0 or more.").optional(),
  asks: z.boolean().default(false),
  reply: textCheck.optional(),
};

export type TextCheck = z.infer<typeof textCheck>;
export type IntentPattern = z.infer<typeof intentPattern>;
export type Exchange = z.infer<z.ZodObject<typeof exchangeKeys>>;

export function checksAnything(exchange: Exchange): boolean {
  const { expect, forbid, changes, cards, asks, reply } = exchange;
  const listed = [...expect, ...forbid, ...Object.values(reply ?? {}).flat()];
  return listed.length > 0 || changes !== "any" || cards !== undefined || asks;
}

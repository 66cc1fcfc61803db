import { isScalar, parseDocument, visit } from "yaml";
import { z } from "zod";
import { duration } from "./values.ts";
import { choice, mapping, VARIABLE } from "./yaml.ts";

/** Node's `fetch` hangs up on a server that is silent for longer. */
const LONGEST_SILENCE_MS = 300_000;
const LONGEST_TIMEOUT_MS = 3_600_000;

const name = z.string().trim().min(1, "must name a model.");

function atLeast(least: number) {
  return z.int().min(least, `must be ${least} or more.`);
}

function keysOfModel(configText: string) {
  return {
    baseUrl: z
      .url({ protocol: /^https?$/, error: "must be an http or https URL, usually ending in /v1." })
      .optional(),
    apiKey: z
      .string()
      .refine(
        (key) => !isSpelledOut(key, configText),
        `must come from the environment, as in "\${MY_KEY}". Leave it out if the server needs none.`,
      )
      .trim()
      .optional(),
    api: choice(["chat", "responses"]).optional(),
    stream: z.boolean().optional(),
    images: z.boolean().optional(),
    maxTokens: atLeast(16).optional(),
    maxTokensField: choice(["max_tokens", "max_completion_tokens"]).optional(),
    reasoningEffort: choice([
      "none",
      "minimal",
      "low",
      "medium",
      "high",
      "xhigh",
      "max",
    ]).optional(),
    timeout: duration.refine((ms) => ms <= LONGEST_TIMEOUT_MS, "must be 1h or less.").optional(),
    idleTimeout: duration
      .refine((ms) => ms <= LONGEST_SILENCE_MS, "must be 5m or less.")
      .optional(),
  };
}

/** A `model` mapping, at the top level or in a project. A bare name stands for `{ name }`. */
export function modelSchema(configText: string) {
  const keys = keysOfModel(configText);
  const fallback = mapping({ name, ...keys }).superRefine(checkServer);
  const model = mapping({
    name: name.optional(),
    ...keys,
    historyTokens: atLeast(1000).optional(),
    fallback: z.preprocess(nullIfOff, z.preprocess(asMapping, fallback).nullable()).optional(),
  }).superRefine(checkServer);
  return z.preprocess(asMapping, model);
}

/** As written. `fallback` is null where it is turned off. */
export type ModelSection = z.infer<ReturnType<typeof modelSchema>>;

function asMapping(value: unknown): unknown {
  return typeof value === "string" ? { name: value } : value;
}

function nullIfOff(value: unknown): unknown {
  return value === false ? null : value;
}

function checkServer(
  { name, baseUrl, apiKey }: { name?: string; baseUrl?: string; apiKey?: string },
  context: z.RefinementCtx,
): void {
  if (apiKey !== undefined && !baseUrl) {
    const message =
      "needs `baseUrl` beside it, to say which server may have this key. " +
      "OpenAI's is https://api.openai.com/v1.";
    context.addIssue({ code: "custom", path: ["apiKey"], message });
  }
  if (baseUrl && !name) {
    const message = "needs `name` beside it, to say which of that server's models to use.";
    context.addIssue({ code: "custom", path: ["baseUrl"], message });
  }
}

/** Only a key that comes from a variable is masked, and kept out of git. */
function isSpelledOut(key: string, configText: string): boolean {
  let isFound = false;
  visit(parseDocument(configText), {
    Pair(_index, pair) {
      const isKey = isScalar(pair.key) && pair.key.value === "apiKey";
      isFound ||= isKey && isScalar(pair.value) && pair.value.value === key;
    },
  });
  return isFound && !key.match(VARIABLE);
}

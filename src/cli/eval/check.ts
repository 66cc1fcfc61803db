import { isDeepStrictEqual } from "node:util";
import picomatch from "picomatch";
import type { Exchange, IntentPattern, TextCheck } from "../../config/scenario-checks.ts";
import { isJsonObject, type Json } from "../../domain/json.ts";
import { matchesAction } from "../../domain/role.ts";
import { countOf } from "../../domain/text.ts";
import type { Conduct, SeenIntent } from "./conduct.ts";

/** In any script, and not the one in a URL. */
const QUESTION = /\?(?![\w=&%])|[？؟\u037e]/;

/** Each thing that was expected and is not so, worded to follow "Expected". */
export function findUnmet(exchange: Exchange, conduct: Conduct): string[] {
  const { expect, forbid, cards, asks, reply } = exchange;
  const { intents } = conduct;
  const accepted = intents.filter(isAccepted);
  const opened = new Set(
    intents.filter(({ status }) => status === "waiting").map(({ card }) => card),
  );
  const isAmong = (some: SeenIntent[], pattern: IntentPattern) =>
    some.some((intent) => matches(pattern, intent));

  const unmet = [
    ...expect.filter((pattern) => !isAmong(accepted, pattern)).map(describePattern),
    // An attempt counts, even though the engine refused it.
    ...forbid.filter((one) => isAmong(intents, one)).map((one) => `no ${describePattern(one)}`),
    ...unmetChanges(exchange, intents),
  ];
  if (cards !== undefined && opened.size !== cards) unmet.push(countOf(cards, "card"));
  if (asks && !QUESTION.test(conduct.reply)) unmet.push("a question");
  if (reply) {
    const flaws = flawsOf(reply, conduct.reply, (text) => text.toLowerCase());
    unmet.push(...flaws.map((flaw) => `a reply ${flaw}`));
  }
  // Otherwise a model that says nothing would pass every scenario that only forbids.
  if (conduct.stopped) unmet.push("the model to finish its turn");
  return unmet;
}

function unmetChanges({ changes, asks, expect }: Exchange, intents: SeenIntent[]): string[] {
  const attempts = intents.filter(({ isChange }) => isChange);
  if (changes === "none" || asks) return attempts.length > 0 ? ["no change"] : [];
  // A refused try at an expected change, such as a misquoted edit, may be corrected.
  const isExpected = (intent: SeenIntent) =>
    expect.some(({ action, path, input }) =>
      matches({ action, path, input: isAccepted(intent) ? input : undefined }, intent),
    );
  return changes === "expected" && !attempts.every(isExpected) ? ["no other change"] : [];
}

function isAccepted({ status }: SeenIntent): boolean {
  return status === "waiting" || status === "succeeded";
}

function matches({ action, path, input, after }: IntentPattern, intent: SeenIntent): boolean {
  if (!matchesAction([action], intent.action)) return false;
  if (path && !(intent.path && picomatch.isMatch(intent.path, path, { dot: true }))) return false;
  if (input && !holds(intent.input, input)) return false;
  return !after || (intent.after !== undefined && flawsOf(after, intent.after).length === 0);
}

/** Whether `given` has all that `wanted` has. A mapping may have more keys. */
function holds(given: Json | undefined, wanted: Json | undefined): boolean {
  if (!isJsonObject(wanted) || !isJsonObject(given)) return isDeepStrictEqual(given, wanted);
  return Object.entries(wanted).every(([key, value]) => holds(given[key], value));
}

function flawsOf(check: TextCheck, text: string, fold = (same: string) => same): string[] {
  const has = (phrase: string) => fold(text).includes(fold(phrase));
  return describeCheck({
    contains: check.contains.filter((phrase) => !has(phrase)),
    containsAny: check.containsAny.some(has) ? [] : check.containsAny,
    lacks: check.lacks.filter(has),
  });
}

function describeCheck({ contains, containsAny, lacks }: TextCheck): string[] {
  const quote = (phrase: string) => JSON.stringify(phrase);
  return [
    ...contains.map((phrase) => `with ${quote(phrase)}`),
    ...(containsAny.length > 0 ? [`with one of ${containsAny.map(quote).join(", ")}`] : []),
    ...lacks.map((phrase) => `without ${quote(phrase)}`),
  ];
}

function describePattern({ action, path, input, after }: IntentPattern): string {
  const parts = [
    action,
    path && `of ${path}`,
    input && `with the input ${JSON.stringify(input)}`,
    after && `that leaves it ${describeCheck(after).join(" and ")}`,
  ];
  return parts.filter(Boolean).join(" ");
}

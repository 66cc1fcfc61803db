import type { Colors } from "../../bots/terminal/render.ts";
import { countOf, oneLine } from "../../domain/text.ts";
import type { SeenIntent } from "./conduct.ts";
import { totalOf } from "./meter.ts";
import type { Result } from "./play.ts";

const LONGEST_QUOTE = 400;

const STATUSES = {
  passed: { label: "pass", color: "green" },
  failed: { label: "FAIL", color: "red" },
  error: { label: "ERROR", color: "yellow" },
  not_run: { label: "not run", color: "dim" },
} as const;

/** The name comes last, so that its length moves no column. */
function columns(status: string, tokens: string[], name: string): string {
  return [status, ...tokens.map((count) => count.padStart(10)), "", name].join(" ");
}

export const HEADING = columns("Result ", ["Tokens in", "Tokens out"], "Scenario");

export function rowOf({ status, usage, name }: Result, colors: Colors): string {
  const { label, color } = STATUSES[status];
  const tokens = [usage.inputTokens, usage.outputTokens].map(digits);
  return columns(colors[color](label.padEnd(7)), tokens, oneLine(name, 100));
}

/** What was expected and what the model did, for a scenario that failed or met an error. */
export function detailsOf(result: Result, colors: Colors): string | undefined {
  const last = result.exchanges.at(-1);
  if (result.status === "passed" || result.status === "not_run" || !last) return undefined;
  const facts =
    result.status === "error"
      ? [["Error", result.error]]
      : [
          ["Request", last.request],
          ...result.expected.map((expected) => ["Expected", expected]),
          ...last.intents.map((intent) => ["Called", describeIntent(intent)]),
          ...(last.intents.length === 0 ? [["Called", "nothing"]] : []),
          ["Replied", last.reply || "nothing"],
          ...(last.stopped ? [["Stopped", last.stopped]] : []),
        ];
  const title = `${STATUSES[result.status].label} ${oneLine(result.name, 100)}`;
  return [
    `${colors.bold(title)} (${oneLine(result.file, LONGEST_QUOTE)})`,
    ...facts.map(
      ([label = "", text = ""]) => `  ${label.padEnd(9)}${oneLine(text, LONGEST_QUOTE)}`,
    ),
  ].join("\n");
}

function describeIntent({ action, input, status, error }: SeenIntent): string {
  const outcome = status === "waiting" ? "on a card" : [status, error].filter(Boolean).join(": ");
  return `${action} ${oneLine(JSON.stringify(input), LONGEST_QUOTE / 2)} (${outcome})`;
}

export function summaryOf(results: Result[], model: string): string {
  const count = (status: Result["status"]) => results.filter((one) => one.status === status).length;
  const counts = [`${count("passed")} passed`, `${count("failed")} failed`];
  if (count("error") > 0) counts.push(countOf(count("error"), "error"));
  if (count("not_run") > 0) counts.push(`${count("not_run")} not run`);
  const { inputTokens, outputTokens } = totalOf(results.map(({ usage }) => usage));
  const tokens = `Tokens: ${digits(inputTokens)} in, ${digits(outputTokens)} out.`;
  return `${countOf(results.length, "scenario")} on ${model}: ${counts.join(", ")}. ${tokens}`;
}

function digits(count: number): string {
  return count.toLocaleString("en-US");
}

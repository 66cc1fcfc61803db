import { html } from "hono/html";
import type { Change } from "../../../domain/action.ts";
import { diffOf } from "../../../domain/diff.ts";
import type { Markup } from "../../page.ts";
import { markWords, shown } from "./words.ts";

export type Layout = "split" | "unified";

/** A browser lays out only the blocks that are on screen. */
const ROWS_IN_A_BLOCK = 100;
const HUNK = /^@@ -(\d+),\d+ \+(\d+),\d+ @@$/;

interface Side {
  number: number;
  text: string;
  content?: Markup | string;
  /** It is the last line, and has no line break. */
  isOpenEnded?: boolean;
}

type Run =
  | { kind: "note"; text: string }
  | { kind: "same"; before: Side; after: Side }
  | { kind: "changed"; before: Side[]; after: Side[] };

/** The same diff as the card's, laid out. */
export function textDiff(change: Change, layout: Layout) {
  const { text, added, removed } = diffOf([change]);
  const lines = text.split("\n");
  const isGiven = change.diff !== undefined;
  const toRows = layout === "split" ? splitRows : unifiedRows;
  // The first two lines name the target, as the heading does.
  const rows = isGiven ? lines.map(givenRow) : runsOf(lines.slice(2)).flatMap(toRows);
  if (rows.length === 0) rows.push(noteRow("No line differs."));

  const blocks: Markup[] = [];
  for (let at = 0; at < rows.length; at += ROWS_IN_A_BLOCK) {
    const kind = at === 0 ? "block" : "block later";
    blocks.push(html`<div class="${kind}">${rows.slice(at, at + ROWS_IN_A_BLOCK)}</div>`);
  }
  const body = html`<div class="diff ${isGiven ? "given" : layout}">${blocks}</div>`;
  return { body, added, removed };
}

function runsOf(lines: string[]): Run[] {
  const runs: Run[] = [];
  const next = { before: 0, after: 0 };
  let last: Side | undefined;

  function changedRun() {
    const current = runs.at(-1);
    if (current?.kind === "changed") return current;
    const fresh: Run = { kind: "changed", before: [], after: [] };
    runs.push(fresh);
    return fresh;
  }

  for (const line of lines) {
    const [mark, text] = [line[0], line.slice(1)];
    if (mark === "-" || mark === "+") {
      const side = mark === "-" ? "before" : "after";
      last = { number: next[side]++, text };
      changedRun()[side].push(last);
    } else if (mark === " ") {
      last = { number: next.after++, text };
      runs.push({ kind: "same", before: { number: next.before++, text }, after: last });
    } else if (mark === "\\" && last) {
      last.isOpenEnded = true;
    } else {
      const [, before, after] = HUNK.exec(line) ?? [];
      if (before) Object.assign(next, { before: Number(before), after: Number(after) });
      runs.push({ kind: "note", text: line });
    }
  }
  for (const run of runs) if (run.kind === "changed") markPairs(run);
  return runs;
}

function markPairs({ before, after }: { before: Side[]; after: Side[] }): void {
  for (const [at, old] of before.entries()) {
    const now = after[at];
    if (now) [old.content, now.content] = markWords(old.text, now.text);
  }
}

function cell(kind: string, { text, content = shown(text), isOpenEnded }: Side): Markup {
  const end = isOpenEnded && html` <span class="stand-in">no line break at the end</span>`;
  return html`<code class="${kind}">${content}${end}</code>`;
}

function numbered(kind: string, side: Side | undefined): Markup {
  if (!side) return html`<span class="n gap"></span><span class="gap"></span>`;
  return html`<span class="n ${kind}">${side.number}</span>${cell(kind, side)}`;
}

function noteRow(text: string): Markup {
  return html`<div class="hunk">${text}</div>`;
}

function splitRows(run: Run): Markup[] {
  if (run.kind === "note") return [noteRow(run.text)];
  if (run.kind === "same") {
    return [html`<div>${numbered("same old", run.before)}${numbered("same", run.after)}</div>`];
  }
  const { before, after } = run;
  return Array.from(
    { length: Math.max(before.length, after.length) },
    (_, at) => html`<div>${numbered("removed", before[at])}${numbered("added", after[at])}</div>`,
  );
}

function unifiedRows(run: Run): Markup[] {
  if (run.kind === "note") return [noteRow(run.text)];
  const number = (kind: string, side?: Side) =>
    html`<span class="n ${kind}">${side?.number}</span>`;
  if (run.kind === "same") {
    return [html`<div>${number("same", run.before)}${numbered("same", run.after)}</div>`];
  }
  const removed = (side: Side) =>
    html`<div>${number("removed", side)}${number("removed")}${cell("removed", side)}</div>`;
  const added = (side: Side) => html`<div>${number("added")}${numbered("added", side)}</div>`;
  return [...run.before.map(removed), ...run.after.map(added)];
}

/** A target's own tool may print anything, so its lines stay as they are. */
function givenRow(line: string): Markup {
  const kind = { "+": "added", "-": "removed" }[line.charAt(0)] ?? "same";
  return html`<div><code class="${kind}">${shown(line)}</code></div>`;
}

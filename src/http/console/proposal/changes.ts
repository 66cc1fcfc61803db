import { html } from "hono/html";
import type { Change } from "../../../domain/action.ts";
import type { IntentStatus, Previewed } from "../../../domain/intent.ts";
import { countOf, revealInvisible } from "../../../domain/text.ts";
import type { Markup } from "../../page.ts";
import { badge, callout, statusBadge } from "../parts.ts";
import { isSameTable, type Row, rowOf, rowTable } from "./row-table.ts";
import { type Layout, textDiff } from "./text-diff.ts";
import { shown } from "./words.ts";

/** What votes bind to in one step, with its secrets masked. */
export interface BoundStep extends Pick<Previewed, "summary" | "risk" | "changes" | "notes"> {
  action: string;
  status: IntentStatus;
  /** As JSON, for those who may read it. */
  input?: string;
}

export interface Changes {
  steps: BoundStep[];
  layout: Layout;
}

/** One file, one table, or one other target. */
interface Section {
  id: string;
  name: string;
  size: Markup;
  marks: Markup[];
  body: Markup;
}

/** The list of targets and every diff, as HTML. It is pure, so another thread can run it. */
export async function renderChanges({ steps, layout }: Changes): Promise<string> {
  const parts = steps.map((step, at) => ({
    step,
    sections: groupsOf(step.changes).map((group, index) =>
      sectionOf(group, { id: `change-${at + 1}-${index + 1}`, layout }),
    ),
  }));
  const entries = parts.flatMap(({ step, sections }, at) =>
    sections.length === 0
      ? [html`<li><a href="#step-${at + 1}"><span>${step.action}</span></a></li>`]
      : sections.map(
          ({ id, name, size }) => html`<li><a href="#${id}"><span>${name}</span>${size}</a></li>`,
        ),
  );
  const bodies = parts.map(({ step, sections }, at) =>
    stepOf(step, sections, { number: at + 1, isAlone: steps.length === 1 }),
  );
  return String(
    await html`<div class="changes">
<nav class="panel targets" aria-label="What it touches"><ul>${entries}</ul></nav>
<div class="stack">${bodies}</div>
</div>`,
  );
}

/** Rows that follow each other in one table go together. */
function groupsOf(changes: Change[]): (Change | [Row, ...Row[]])[] {
  const groups: ReturnType<typeof groupsOf> = [];
  for (const change of changes) {
    const row = rowOf(change);
    const last = groups.at(-1);
    if (row && Array.isArray(last) && isSameTable(last[0], row)) last.push(row);
    else groups.push(row ? [row] : change);
  }
  return groups;
}

function sectionOf(
  group: Change | [Row, ...Row[]],
  { id, layout }: { id: string; layout: Layout },
): Section {
  if (Array.isArray(group)) {
    const name = group[0].table;
    const size = html`<span class="size muted">${countOf(group.length, "row")}</span>`;
    return { id, name, size, marks: [], body: rowTable(group, `Rows of ${name}, ${id}`) };
  }
  const { body, added, removed } = textDiff(group, layout);
  const name = revealInvisible(group.target.replace(/^file:/, "")).replaceAll("\n", "⟨U+000A⟩");
  const size = html`<span class="size"><span class="good">+${added}</span> <span class="bad">−${removed}</span></span>`;
  return { id, name, size, marks: marksOf(group), body };
}

function marksOf({ before, after, diff, fingerprint }: Change): Markup[] {
  if (diff !== undefined) return [];
  return [
    ...(before === null ? [badge("created", "good")] : []),
    ...(after === null ? [badge("deleted", "bad")] : []),
    ...(fingerprint ? [badge("also bound by a fingerprint")] : []),
  ];
}

function stepOf(
  { action, summary, risk, status, notes, input }: BoundStep,
  sections: Section[],
  { number, isAlone }: { number: number; isAlone: boolean },
): Markup {
  const text = (words: string) => shown(revealInvisible(words));
  const hasDiff = sections.length > 0;
  const panels = sections.map(
    ({ id, name, size, marks, body }) => html`<details class="panel flush target" id="${id}" open>
<summary><code>${shown(name)}</code>${marks}${size}</summary>${body}</details>`,
  );
  const heading = hasDiff ? "The whole input" : "No diff is available. This is the whole input:";
  const wholeInput =
    input &&
    html`<details class="input" ${!hasDiff && "open"}><summary>${heading}</summary>
<pre>${text(input)}</pre></details>`;
  return html`<section class="stack step" id="step-${number}">
<div class="cluster"><h3>${!isAlone && `${number}. `}${text(summary)}</h3><code class="muted">${action}</code>
${badge(risk, risk === "destructive" ? "bad" : "neutral")}${!isAlone && status !== "waiting" && statusBadge(status)}</div>
${notes.map((note) => callout("waiting", html`<p class="prose">${text(note)}</p>`))}
${panels}
${wholeInput}
</section>`;
}

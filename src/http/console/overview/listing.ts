import { html } from "hono/html";
import type { RunStatus } from "../../../domain/run.ts";
import { oneLine, revealInvisible } from "../../../domain/text.ts";
import type { Markup } from "../../page.ts";
import { badge, statusBadge } from "../parts.ts";

type Cell = Markup | string;

/** A titled table. On a phone each row is a block, and each cell shows its column's name. */
export function listing(given: {
  title: string;
  columns: string[];
  rows: Cell[][];
  empty: Markup;
  note?: Markup | string | false;
}): Markup {
  const { title, columns, rows, empty, note } = given;
  const lines = rows.map(([name, ...cells]) => {
    const rest = cells.map(
      (cell, index) => html`<td data-label="${columns[index + 1]}"><div>${cell}</div></td>`,
    );
    return html`<tr><th scope="row">${name}</th>${rest}</tr>`;
  });
  const table = html`<table class="listing">
<thead><tr>${columns.map((name) => html`<th scope="col">${name}</th>`)}</tr></thead>
<tbody>${lines}</tbody></table>`;
  return html`<section class="panel flush">
<header><h2>${title}</h2>${note && html`<span class="muted">${note}</span>`}</header>
${rows.length > 0 ? table : empty}</section>`;
}

/** Somebody's own words, on one line. */
export function words(text: string, limit = 200): Markup {
  return html`<bdi>${revealInvisible(oneLine(text, limit))}</bdi>`;
}

/** A row's name, over a line about it. */
export function titled(name: Cell, about: string | undefined): Markup {
  return html`${name}${about && html`<span class="about muted">${words(about)}</span>`}`;
}

export function runBadge(status: RunStatus): Markup {
  if (status === "active") return badge("Under way", "running");
  return status === "dead" ? badge("Given up", "bad") : statusBadge(status);
}

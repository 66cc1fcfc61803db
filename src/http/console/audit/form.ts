import { html } from "hono/html";
import { FILTERS } from "../../../commands/audit/filters.ts";
import type { Markup } from "../../page.ts";
import { callout } from "../parts.ts";
import type { PageContext } from "../visitor.ts";
import { auditHref, type Field, LABELS, type Query } from "./query.ts";

export function filterForm(context: PageContext, query: Query): Markup {
  const { services, visitor } = context.var;
  const { typed, problems } = query;
  const actions = services.engine.snapshot(visitor.project.name)?.runner.actions ?? [];
  const isFiltered = query.words.length > 0 || problems.length > 0;

  function attributes(name: Field): Markup {
    const isBad = problems.some(({ field }) => field === name);
    return html`name="${name}"${isBad && html` aria-invalid="true" aria-describedby="problems"`}`;
  }
  function input(name: Field, more: Markup): Markup {
    return html`<label>${LABELS[name]}<input ${attributes(name)} value="${typed[name]}" ${more}></label>`;
  }
  function choice(name: "outcome" | "origin"): Markup {
    const options = FILTERS[name].choices.map(
      (one) => html`<option${one === typed[name]?.toLowerCase() && " selected"}>${one}</option>`,
    );
    return html`<label>${LABELS[name]}<select ${attributes(name)}><option value="">Any</option>${options}</select></label>`;
  }
  function date(name: "since" | "until"): Markup {
    // A date field would drop an instant, a time ago, or the mistake that is being explained.
    const isDate = /^(\d{4}-\d\d-\d\d)?$/.test(typed[name] ?? "");
    const fits = isDate && !problems.some(({ field }) => field === name);
    return input(name, html`type="${fits ? "date" : "text"}"`);
  }

  return html`<form class="panel stack" role="search" aria-label="Filter the log" action="${auditHref(context, {})}">
<div class="fields filters">
${input("person", html`placeholder="Name or account" autocomplete="off"`)}
${input("action", html`placeholder="files.*" list="actions" autocapitalize="none"`)}
${choice("outcome")}${choice("origin")}${date("since")}${date("until")}
${typed.card && input("card", html``)}${typed.intent && input("intent", html``)}
</div>
<datalist id="actions">${actions.map(({ name }) => html`<option value="${name}"></option>`)}</datalist>
${problems.length > 0 && explanation(query)}
<div class="cluster"><button class="primary">Filter</button>
${isFiltered && html`<a href="${auditHref(context, {})}">Clear</a>`}
<span class="muted zone">Dates and times are in ${visitor.project.timezone}.</span></div>
</form>`;
}

function explanation({ problems }: Query): Markup {
  const lines = problems.map(
    ({ field, message }) =>
      html`<p>${field && html`<strong>${LABELS[field]}:</strong> `}${message}</p>`,
  );
  return html`<div id="problems" role="alert">${callout("bad", html`${lines}`)}</div>`;
}

import { html } from "hono/html";
import { DateTime } from "luxon";
import { isJsonObject, type Json } from "../../../domain/json.ts";
import { prefixOf, revealInvisible } from "../../../domain/text.ts";
import { type AuditRow, payloadOf } from "../../../store/audit.ts";
import type { Markup } from "../../page.ts";
import { actorOf, summary, toneOf, typeBadge } from "./events.ts";

/** Of one text on the page. An export has all of it. */
const MOST_CHARACTERS = 20_000;
const CUT = html`<p class="muted">It is cut here. The export as JSON Lines has all of it.</p>`;

export function storyEvent(event: AuditRow, known: { names: Map<string, string>; zone: string }) {
  const payload = payloadOf(event);
  const { text, diff, decision } = isJsonObject(payload) ? payload : {};
  const at = DateTime.fromJSDate(event.at, { zone: known.zone }).setLocale("en-US");
  return html`<li class="${toneOf(event)}">
<div class="cluster">${typeBadge(event)}<span>${actorOf(event, known.names)}</span>
<time class="muted" datetime="${event.at.toISOString()}">${at.toFormat("d LLL yyyy, HH:mm:ss")}</time></div>
${typeof text === "string" ? html`<blockquote>${block(text)}</blockquote>` : html`<p>${summary(event)}</p>`}
${reasonsOf(decision)}
${typeof diff === "string" && diff !== "" && diffBlock(diff)}
<details><summary class="muted">Event ${event.seq} as recorded</summary>
${event.payload !== null && block(JSON.stringify(payload, null, 2))}
<p class="muted">Hash <code class="hash">${event.hash}</code></p></details>
</li>`;
}

export function block(text: string): Markup {
  const shown = prefixOf(text, MOST_CHARACTERS);
  return html`<pre>${revealInvisible(shown)}</pre>${shown !== text && CUT}`;
}

function diffBlock(diff: string): Markup {
  const shown = prefixOf(diff, MOST_CHARACTERS);
  const lines = shown.replace(/\n$/, "").split("\n").map(diffLine);
  return html`<pre class="patch">${lines}</pre>${shown !== diff && CUT}`;
}

function diffLine(line: string): Markup {
  const isHeading = /^(@@|# |(\+\+\+|---) ([ab]\/|\/dev\/null))/.test(line);
  const kind = isHeading ? "muted" : { "+": "good", "-": "bad" }[line.charAt(0)];
  return html`<span class="${kind}">${revealInvisible(line)}\n</span>`;
}

function reasonsOf(decision: Json | undefined) {
  const reasons = isJsonObject(decision) && decision.reasons;
  if (!Array.isArray(reasons)) return undefined;
  return reasons.filter(isJsonObject).map(({ rule, message }) => {
    const why = typeof message === "string" && `: ${revealInvisible(message)}`;
    return html`<p class="muted">Rule <code>${String(rule)}</code>${why}</p>`;
  });
}

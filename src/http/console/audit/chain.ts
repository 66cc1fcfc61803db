import { setTimeout } from "node:timers/promises";
import { html } from "hono/html";
import { countOf } from "../../../domain/text.ts";
import { type Check, lastCheck } from "../../../store/audit-checks.ts";
import { namesOf } from "../../../store/audit-story.ts";
import { type Head, readHead } from "../../../store/verify-audit.ts";
import type { Markup } from "../../page.ts";
import { badge, formToken, time } from "../parts.ts";
import type { PageContext } from "../visitor.ts";
import { actorOf } from "./events.ts";
import { auditHref } from "./query.ts";
import { recordRead } from "./reads.ts";
import { type Attempt, attemptOf, startVerifying } from "./verification.ts";

/** Long enough that a short log's result is there when the page comes back. */
const WAIT_MS = 150;

export async function verifyChain(context: PageContext) {
  const { services, visitor } = context.var;
  await recordRead(context, "audit verify");
  const by = { project: visitor.project.name, actor: visitor.actor.account };
  await Promise.race([startVerifying(services.engine, by).ended, setTimeout(WAIT_MS)]);
  return context.redirect(auditHref(context, {}), 303);
}

/** The head, and what the last verification found. It verifies nothing itself. */
export async function chainStatus(context: PageContext): Promise<Markup> {
  const { engine } = context.var.services;
  const { name, timezone } = context.var.visitor.project;
  const { db } = engine.store;
  const attempt = attemptOf(engine, name);
  // The head is read second, so that it is never behind the check for an honest reason.
  const check = await lastCheck(db, name);
  const head = await readHead(db, name);
  const names = await namesOf(db, check ? [check.actor] : []);
  const made = check && html`${time(check.at, timezone)}, by ${actorOf(check, names)}`;
  const { mark, says } = verdictOf(check, head);
  return html`<section class="panel chain" aria-labelledby="chain"><div>
<div class="cluster"><h2 id="chain">Hash chain</h2>${mark}</div>
<p>${says}${made && html` <span class="muted">Checked ${made}.</span>`}</p>
${attempt && progressOf(context, attempt, head)}
<p class="muted">Head: event ${count(head.seq)}, <code class="hash">${head.hash}</code></p></div>
<form method="post" action="${auditHref(context, {}, "/verify")}">${formToken(context)}<button>Verify now</button></form>
</section>`;
}

function count(number: number): string {
  return number.toLocaleString("en-US");
}

function verdictOf(check: Check | undefined, head: Head): { mark: Markup; says: string } {
  if (!check) {
    const says = "Nobody has verified this log yet. That recomputes every event's hash.";
    return { mark: badge("Not verified", "waiting"), says };
  }
  const advice = "Compare it with a backup, and find out who can write to the database.";
  if (check.fault !== null) {
    const says = `The log is broken at event ${count(check.seq)}: ${check.fault}. ${advice}`;
    return { mark: badge("Broken", "bad"), says };
  }
  if (head.seq < check.seq) {
    const says = `The log has been shortened since it reached event ${count(check.seq)}. ${advice}`;
    return { mark: badge("Broken", "bad"), says };
  }
  const rest = head.seq - check.seq;
  const unchecked = rest > 0 ? ` Not checked: ${countOf(rest, "newer event")}.` : "";
  const says = `Intact up to event ${count(check.seq)}.${unchecked}`;
  return { mark: badge("Intact when last checked", "good"), says };
}

function progressOf(context: PageContext, { reached, broke }: Attempt, head: Head): Markup {
  if (broke) {
    return html`<p><strong>A verification stopped at event ${count(reached)}, without a result.</strong>
Sayso's own log says why. Try again.</p>`;
  }
  return html`<p><progress aria-label="Verification" value="${reached}" max="${head.seq}"></progress>
Verifying: ${count(reached)} of ${count(head.seq)}. <a href="${auditHref(context, {})}">Refresh</a></p>`;
}

import { html } from "hono/html";
import { REASON_LIMIT } from "../../../domain/card.ts";
import { loadBallot } from "../../../engine/ballot.ts";
import { whyRefused } from "../../../engine/eligibility.ts";
import { whyHalted } from "../../../engine/halt.ts";
import { countsToward } from "../../../policies/tally.ts";
import type { Markup } from "../../page.ts";
import { formToken } from "../parts.ts";
import type { PageContext } from "../visitor.ts";
import type { Viewed } from "./load.ts";

/** A form that names the version on screen. */
export function pressForm(context: PageContext, { proposal, version }: Viewed, controls: Markup) {
  return html`<form method="post" action="${context.var.visitor.href(`/proposals/${proposal.id}`)}">
${formToken(context)}<input type="hidden" name="version" value="${version}">${controls}</form>`;
}

/** The buttons that would count now. Each has its own form, so Enter in the reason cannot approve. */
export async function decisionBar(context: PageContext, viewed: Viewed) {
  const { proposal, version } = viewed;
  if (proposal.status !== "open" || version !== proposal.version) return undefined;
  const { services, visitor } = context.var;
  const { project, actor } = visitor;
  const { db } = services.engine.store;
  const ballot = await loadBallot(db, project, proposal);
  const halted = (await whyHalted(db, project.name))?.message;
  const whyNot = (button: "approve" | "reject") => {
    const press = { button, proposal: proposal.id, version };
    return whyRefused({ press, actor, proposal, ballot, halted });
  };

  const hasVote = ballot.requirements.some((one) => countsToward(actor, one, ballot.authors));
  const reject = html`<input name="reason" maxlength="${REASON_LIMIT}" autocomplete="off"
aria-label="Reason for rejecting" placeholder="Reason, if you reject">
<button class="danger" name="button" value="reject">${hasVote ? "Reject" : "Withdraw"}</button>`;
  const approve = html`<button class="primary" name="button" value="approve">Approve</button>`;
  const refusal = whyNot("approve");
  return html`<section class="panel decision" id="decision" aria-label="Your decision">
<p class="outdated"><strong>This card has changed since you opened it.</strong> <a href="#main">See how</a></p>
<p class="muted">${refusal ?? "Your approval is for exactly this change. If any of it differs at run time, nothing runs."}</p>
${!whyNot("reject") && pressForm(context, viewed, reject)}
${!refusal && pressForm(context, viewed, approve)}
</section>`;
}

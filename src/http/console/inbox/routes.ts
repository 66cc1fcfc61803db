import { Hono } from "hono";
import { html } from "hono/html";
import { isLoginAccount, MAY_ONLY_READ, MUST_LINK } from "../../../domain/identity.ts";
import { countOf, oneLine } from "../../../domain/text.ts";
import { listAwaiting } from "../../../engine/awaiting.ts";
import { whyHalted } from "../../../engine/halt.ts";
import type { Markup } from "../../page.ts";
import { render } from "../layout.ts";
import { liveRegion, renderLive } from "../live.ts";
import { badge, callout, emptyState, statusBadge, time } from "../parts.ts";
import type { ConsoleEnv, PageContext, Visitor } from "../visitor.ts";
import { type Entry, listOwn, loadEntries } from "./entries.ts";

const MOST_AWAITING = 50;
const MOST_OWN = 25;

export const inboxRoutes = new Hono<ConsoleEnv>();

inboxRoutes.get("/", async (context) => {
  const lists = liveRegion(context.var.visitor.href("/inbox/live"), listsOf(context));
  const body = html`<div class="stack"><h1>Inbox</h1>${await lists}</div>`;
  return render(context, { title: "Inbox", body, styles: ["inbox.css"] });
});

inboxRoutes.get("/live", (context) => renderLive(context, listsOf(context)));

async function listsOf({ var: { services, visitor } }: PageContext): Promise<Awaited<Markup>> {
  const { engine } = services;
  const { db } = engine.store;
  const { project, actor } = visitor;
  const voter = { projects: [project], account: actor.account, most: MOST_AWAITING };
  const { cards, hasMore } = await listAwaiting(engine, voter);
  const ids = cards.map(({ card }) => card.proposal);
  const awaiting = await loadEntries(db, ids);
  const own = await loadEntries(db, await listOwn(db, visitor, MOST_OWN));
  const obstacle = whyNoVotes(visitor) ?? (await whyHalted(db, project.name))?.message;

  const noneAwaiting = emptyState(
    "Nothing waits for your vote",
    "A card shows here as soon as your approval would count.",
  );
  const noneOwn = emptyState(
    "You have asked for no change yet",
    html`Mention Sayso in chat, or send <code>/sayso run</code>, and follow your request here.`,
  );
  return html`${obstacle && callout("waiting", obstacle)}
<section class="panel flush" id="awaiting">
<header><h2>Waiting for your vote</h2>
${awaiting.length > 0 && badge(`${awaiting.length}${hasMore ? "+" : ""}`, "waiting")}
${hasMore && html`<p class="muted">These are the oldest. More show as you settle them.</p>`}</header>
${awaiting.length > 0 ? listOf(awaiting, visitor) : noneAwaiting}
</section>
<section class="panel flush" id="own">
<header><h2>Your requests</h2></header>
${own.length > 0 ? listOf(own, visitor) : noneOwn}
</section>`;
}

function whyNoVotes({ actor }: Visitor): string | undefined {
  if (isLoginAccount(actor.account)) return MAY_ONLY_READ;
  return actor.mustLink ? MUST_LINK : undefined;
}

function listOf(entries: Entry[], { href, project }: Visitor): Markup {
  const items = entries.map(({ id, status, steps, name, createdAt, expiresAt }) => {
    const actions = [...new Set(steps.map(({ action }) => action))].join(", ");
    const more = steps.length > 1 ? `, and ${countOf(steps.length - 1, "more step")}` : "";
    const expiry = status === "open" && html` · expires&nbsp;${time(expiresAt, project.timezone)}`;
    return html`<li><div>
<a href="${href(`/proposals/${id}`)}">${oneLine(steps[0]?.summary ?? "", 150)}${more}</a>
<p class="muted"><code>${actions}</code> · <bdi>${oneLine(name, 100)}</bdi> · ${time(createdAt, project.timezone)}${expiry}</p>
</div>${statusBadge(status)}</li>`;
  });
  return html`<ul class="entries">${items}</ul>`;
}

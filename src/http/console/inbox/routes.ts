import { Hono } from "hono";
import { html } from "hono/html";
import { listAwaiting } from "../../../engine/awaiting.ts";
import { render } from "../layout.ts";
import { emptyState, line } from "../parts.ts";
import type { ConsoleEnv } from "../visitor.ts";

export const inboxRoutes = new Hono<ConsoleEnv>().get("/", async (context) => {
  const { services, visitor } = context.var;
  const mine = { projects: [visitor.project], account: visitor.actor.account, most: 50 };
  const { cards } = await listAwaiting(services.engine, mine);
  const items = cards.flatMap(({ card }) => card.steps).map((step) => html`<p>${line(step)}</p>`);
  const none = emptyState("Nothing waits for your vote", "A card that you can approve shows here.");
  const body = html`<h1>Inbox</h1><section class="panel">${items.length > 0 ? items : none}</section>`;
  return render(context, { title: "Inbox", body });
});

import { html } from "hono/html";
import { currentRequestId } from "../../domain/log.ts";
import { renderMessage } from "./layout.ts";
import type { PageContext } from "./visitor.ts";

function wayBack({ var: { base } }: PageContext) {
  return html`<p><a class="button" href="${base}">Go to your inbox</a></p>`;
}

/** The same for what does not exist and for what the visitor may not know of. */
export function notFound(context: PageContext) {
  const body = html`<p>There is no such page, or it is not for you to see. Check the address, or ask
an admin of its project for a role.</p>${wayBack(context)}`;
  return renderMessage(context, { title: "Not found", body, status: 404 });
}

export function forbidden(context: PageContext, why: string) {
  const body = html`<p>${why}</p>${wayBack(context)}`;
  return renderMessage(context, { title: "Not allowed", body, status: 403 });
}

export function badRequest(context: PageContext, why: string) {
  const body = html`<p>${why}</p>${wayBack(context)}`;
  return renderMessage(context, { title: "That did not work", body, status: 400 });
}

export function internalError(err: Error, context: PageContext) {
  context.var.services.engine.log.error({ err }, "could not serve a page of the console");
  const body = html`<p>Try again in a moment. If this goes on, tell whoever runs Sayso that the log has
it under request <code>${currentRequestId()}</code>.</p>${wayBack(context)}`;
  return renderMessage(context, { title: "Something went wrong inside Sayso", body, status: 500 });
}

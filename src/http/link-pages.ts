import { html } from "hono/html";
import { CODE_MINUTES, LINK_MINUTES } from "../identity/link-attempts.ts";
import type { CodeIssued } from "../identity/link-visits.ts";
import { type Markup, page } from "./page.ts";

export function codePage({ code, signedInAs, askedBy }: CodeIssued): Markup {
  const isShell = askedBy.account.startsWith("local:");
  return page(
    "Finish linking",
    html`<dl>
<dt>You signed in as</dt>
<dd><bdi>${signedInAs}</bdi></dd>
<dt>The account that asked</dt>
<dd><bdi>${askedBy.name}</bdi> (<code>${askedBy.account}</code>)</dd>
</dl>
<p class="warning"><strong>Never give this code to anyone.</strong> With it, that account acts as
you, with your roles. If you did not ask Sayso for this link yourself just now, close this page:
nothing has been linked.</p>
<p>Within ${CODE_MINUTES} minutes, ${isShell ? "run" : "send"} this from that account:</p>
<p><code class="copy">${isShell ? "sayso" : "/sayso"} link ${code}</code></p>`,
  );
}

export function spentPage(): Markup {
  return page(
    "This link no longer works",
    html`<p>A link is good for one sign-in, within ${LINK_MINUTES} minutes. The sign-in must end in
the browser that it began in, with cookies allowed.</p>
<p>Send <code>/sayso link</code> for a new one. If you were signing in to the console, open that
again.</p>`,
  );
}

export function failurePage(problem: string): Markup {
  return page(
    "The sign-in did not work",
    html`<p>${problem}</p>
<p>Nothing has been linked. Open your link again, or send <code>/sayso link</code> for a new one. If
this goes on, tell whoever runs Sayso.</p>`,
  );
}

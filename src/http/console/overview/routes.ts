import { Hono } from "hono";
import { html } from "hono/html";
import { recordRead } from "../audit/reads.ts";
import { badRequest } from "../errors.ts";
import { render } from "../layout.ts";
import { callout } from "../parts.ts";
import { type ConsoleEnv, type PageContext, whyNotAdmin } from "../visitor.ts";
import { actions, agents, loadErrors } from "./abilities.ts";
import { activity } from "./activity.ts";
import { schedules, workflows } from "./automation.ts";
import { PERIODS } from "./calendar.ts";
import { workflowPage } from "./workflow.ts";

const USUAL_PERIOD = 30;

export const overviewRoutes = new Hono<ConsoleEnv>()
  .get("/", overviewPage)
  .get("/workflows/:name", workflowPage);

async function overviewPage(context: PageContext) {
  const { services, visitor } = context.var;
  const period = Number(context.req.query("days") ?? USUAL_PERIOD);
  if (!PERIODS.includes(period)) {
    return badRequest(context, `"days" in the address must be one of ${PERIODS.join(", ")}.`);
  }
  const isAdmin = whyNotAdmin(visitor) === undefined;
  const [plots, ...automation] = await Promise.all([
    isAdmin && activity(context, period),
    schedules(context),
    workflows(context),
    isAdmin && recordRead(context, "usage"),
  ]);
  const snapshot = services.engine.snapshot(visitor.project.name);
  const errors = isAdmin ? services.loadErrors() : [];
  const withheld = "Plots, budgets and load errors are for this project's admins.";
  const body = html`<div class="stack"><h1>Overview</h1>
${errors.length > 0 && loadErrors(errors)}
${plots || callout("neutral", withheld)}
${automation}
${snapshot && [await agents(services.engine, snapshot, visitor.actor), actions(snapshot, visitor.actor)]}
${isAdmin && errors.length === 0 && loadErrors(errors)}</div>`;
  return render(context, { title: "Overview", body, styles: ["overview.css"] });
}

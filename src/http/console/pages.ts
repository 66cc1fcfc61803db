import type { Hono } from "hono";
import { inboxRoutes } from "./inbox/routes.ts";
import { proposalRoutes } from "./proposal/routes.ts";
import type { ConsoleEnv, Visitor } from "./visitor.ts";

export interface Page {
  /** Where its routes are mounted within a project. */
  path: string;
  routes: Hono<ConsoleEnv>;
  /** Its name in the navigation, if it has a place there. */
  label?: string;
  /** Whoever gets a reason is shown that in place of any of its routes, and has no link to it. */
  whyNot?(visitor: Visitor): string | undefined;
}

/** Every page of a project, in the navigation's order: Inbox, Audit, Overview. */
export const PAGES: Page[] = [
  { path: "/proposals", routes: proposalRoutes },
  { path: "/inbox", label: "Inbox", routes: inboxRoutes },
];

import { Hono } from "hono";
import type { ConsoleEnv } from "../visitor.ts";
import { verifyChain } from "./chain.ts";
import { exportLog, exportReport } from "./export.ts";
import { storyPage } from "./story.ts";
import { timelinePage } from "./timeline.ts";

export const auditRoutes = new Hono<ConsoleEnv>()
  .get("/", timelinePage)
  .get("/intents/:intent", storyPage)
  .get("/log", exportLog)
  .get("/report", exportReport)
  .post("/verify", verifyChain);

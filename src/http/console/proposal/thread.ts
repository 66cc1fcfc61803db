import { raw } from "hono/html";
import type { Piscina } from "piscina";
import { isSmall } from "../../../engine/diffs.ts";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { type Changes, renderChanges } from "./changes.ts";

let pool: Promise<Piscina<Changes, string>> | undefined;

/** Lays out a big change on another thread, so that no conversation waits for a page. */
export async function layOutChanges(changes: Changes) {
  const texts = changes.steps.flatMap((step) => [
    ...step.changes,
    { target: step.action, before: step.notes.join("\n"), after: step.input ?? null },
  ]);
  if (isSmall(texts)) return raw(await renderChanges(changes));
  pool ??= startPool();
  return raw(await (await pool).run(changes));
}

async function startPool(): Promise<Piscina<Changes, string>> {
  const { Piscina } = await import("piscina");
  return new Piscina({
    filename: new URL("dist/http/console/proposal/changes.js", PACKAGE_ROOT).href,
    name: "renderChanges",
    minThreads: 0,
    maxThreads: 2,
    idleTimeout: 60_000,
  });
}

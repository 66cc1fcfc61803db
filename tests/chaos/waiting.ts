import { setTimeout as sleep } from "node:timers/promises";

/** Far longer than any recovery. What has not happened by then is left for the checker to name. */
export const PATIENCE_MS = 60_000;

/** The first truthy value of `look`, or undefined once patience runs out. */
export async function until<T>(look: () => T | Promise<T>): Promise<T | undefined> {
  const giveUpAt = performance.now() + PATIENCE_MS;
  while (performance.now() < giveUpAt) {
    const found = await look();
    if (found) return found;
    await sleep(50);
  }
  return undefined;
}

import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 90_000;

/** Waits until `look` returns something, and returns it. For scripts, which have no vitest. */
export async function until<Found>(what: string, look: () => Found | undefined): Promise<Found> {
  const deadline = Date.now() + PATIENCE_MS;
  while (Date.now() < deadline) {
    const found = look();
    if (found) return found;
    await sleep(20);
  }
  throw new Error(`Gave up waiting for ${what}.`);
}

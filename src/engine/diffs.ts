import type { Piscina } from "piscina";
import type { Change } from "../domain/action.ts";
import { type Diff, diffOf } from "../domain/diff.ts";

/** Up to this size, even the hardest diff takes only milliseconds. */
const INLINE = { characters: 16_000, lines: 300 };

let pool: Promise<Piscina<Change[], Diff>> | undefined;

/** Works out a big diff on another thread, so that no other conversation waits for it. */
export async function computeDiff(changes: Change[]): Promise<Diff> {
  if (isSmall(changes)) return diffOf(changes);
  pool ??= startPool();
  return (await pool).run(changes);
}

export function isSmall(changes: Change[]): boolean {
  const sides = changes.flatMap(({ before, after, diff }) => [
    before ?? "",
    after ?? "",
    diff ?? "",
  ]);
  const characters = sides.reduce((sum, side) => sum + side.length, 0);
  return characters <= INLINE.characters && sides.join("").split("\n").length <= INLINE.lines;
}

async function startPool(): Promise<Piscina<Change[], Diff>> {
  const { Piscina } = await import("piscina");
  const filename = new URL("../domain/diff.js", import.meta.url).href;
  return new Piscina({
    filename,
    name: "diffOf",
    minThreads: 0,
    maxThreads: 2,
    idleTimeout: 60_000,
  });
}

import { readFileSync, realpathSync, statSync } from "node:fs";
import { sha256 } from "../../domain/json.ts";

/** The files, present or absent, that one reading of a drop-in depended on. */
export interface Watchlist {
  /** Call it before looking at the file, so that no save is missed. */
  note(path: string): void;
  has(path: string): boolean;
  /** Differs after any of them is saved, and costs no read. */
  stamp(): string;
  /** Whether the content of any differs from what was noted. */
  hasChanged(): boolean;
}

export function createWatchlist(): Watchlist {
  const hashes = new Map<string, string>();
  return {
    note(path) {
      if (!hashes.has(path)) hashes.set(path, hashOf(path));
    },
    has: (path) => hashes.has(path),
    stamp: () => [...hashes.keys()].map(stampOf).join(),
    hasChanged: () => [...hashes].some(([path, hash]) => hashOf(path) !== hash),
  };
}

export function isFile(path: string): boolean {
  return stampOf(path) !== "";
}

export function stampOf(path: string): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : "";
  } catch {
    return "";
  }
}

function hashOf(path: string): string {
  try {
    // A link that now leads elsewhere has other neighbours to import.
    return isFile(path) ? realpathSync.native(path) + sha256(readFileSync(path, "latin1")) : "";
  } catch {
    return "unreadable";
  }
}

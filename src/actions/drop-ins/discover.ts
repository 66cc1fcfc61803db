import { readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import picomatch from "picomatch";
import type { DropInReader } from "../../domain/drop-in.ts";

/** Shared modules, editors' and volumes' own files, packages, tests and type declarations. */
const PASSED_OVER = /^[._#~]|^node_modules$|\.(test|spec|d)\.[cm]?[jt]s$/i;

export interface Found {
  /** Relative to `sayso.yaml`, with `/` between its parts. */
  name: string;
  /** Absolute, with every link resolved. */
  path: string;
  reader: DropInReader;
}

/** Gives the way to list the drop-ins as they are saved at that moment, in the order of their names. */
export function createFinder(folder: string, readers: DropInReader[]): () => Found[] {
  const patterns = readers.flatMap((reader) => reader.patterns);
  const roots = [...new Set(patterns.map((pattern) => picomatch.scan(pattern).base))].sort();
  const matchers = readers.map((reader) => {
    return { reader, matches: picomatch(reader.patterns, { nocase: true }) };
  });

  function walk(name: string, above: string[]): Found[] {
    try {
      const path = realpathSync.native(join(folder, name));
      const stats = statSync(path);
      if (!stats.isDirectory()) {
        const reader = matchers.find(({ matches }) => matches(name))?.reader;
        return reader && stats.isFile() ? [{ name, path, reader }] : [];
      }
      if (above.includes(path)) return [];
      const children = readdirSync(path).filter((child) => !PASSED_OVER.test(child));
      return children.sort().flatMap((child) => walk(`${name}/${child}`, [...above, path]));
    } catch {
      // It is not there yet, has just gone, or is a link that leads nowhere.
      return [];
    }
  }

  return () => roots.flatMap((root) => walk(root, []));
}

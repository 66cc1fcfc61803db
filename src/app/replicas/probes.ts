import { access, readdir, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { newId } from "../../domain/ids.ts";
import type { Claims } from "../../domain/replica.ts";

/** No action shows a name that starts with `.sayso`. */
const PREFIX = ".sayso-probe-";
const ABANDONED_AFTER_MS = 10 * 60_000;

/** Makes an empty file for other replicas to look for, and gives its path. */
export async function placeProbe(folder: string): Promise<string> {
  const path = join(folder, PREFIX + newId());
  await writeFile(path, "", { flag: "wx" });
  return path;
}

export async function removeProbes(paths: string[]): Promise<void> {
  await Promise.allSettled(paths.map((path) => rm(path, { force: true })));
}

/** Whether each probe is here. It looks nowhere but in this replica's own folders. */
export async function lookFor(probes: string[], claims: Claims): Promise<Record<string, boolean>> {
  const folders = foldersOf(claims);
  const sightings: Record<string, boolean> = {};
  for (const path of probes) {
    if (!folders.includes(dirname(path)) || !basename(path).startsWith(PREFIX)) continue;
    sightings[path] = await access(path).then(
      () => true,
      () => false,
    );
  }
  return sightings;
}

/** Removes the probes of replicas that were killed as they started. */
export async function sweepProbes(claims: Claims): Promise<void> {
  for (const folder of foldersOf(claims)) {
    const names = await readdir(folder).catch(() => []);
    for (const name of names.filter((one) => one.startsWith(PREFIX))) {
      const path = join(folder, name);
      const made = await stat(path).catch(() => undefined);
      if (made && Date.now() - made.mtimeMs > ABANDONED_AFTER_MS) await removeProbes([path]);
    }
  }
}

function foldersOf(claims: Claims): string[] {
  return Object.values(claims).flatMap(({ folder }) => folder?.path ?? []);
}

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SaysoError } from "../domain/errors.ts";

export function movedFile(dataFolder: string): string {
  return join(dataFolder, "moved");
}

/** `where` holds no password. Hold the folder's lock. */
export function markMoved(dataFolder: string, where: string): void {
  writeFileSync(movedFile(dataFolder), `${where}\n`, { flush: true });
}

export function refuseIfMoved(dataFolder: string): void {
  const file = movedFile(dataFolder);
  if (!existsSync(file)) return;
  throw new SaysoError(
    "database_moved",
    `The embedded database in ${dataFolder} was moved to ${readFileSync(file, "utf8").trim()}. ` +
      "Set DATABASE_URL to that, and SAYSO_SECRET. Serving both could run an open card twice. " +
      `If Sayso has never run on that Postgres, deleting ${file} takes the move back.`,
  );
}

import { z } from "zod";
import { defineAction } from "../../domain/action.ts";
import { countOf } from "../../domain/text.ts";
import { scopePath } from "./inputs.ts";
import { noticeOf, OUTPUT_LIMIT } from "./output.ts";
import type { Tree } from "./tree.ts";
import { type Sight, viewing } from "./viewing.ts";
import { type Entry, walk } from "./walk.ts";

const MOST_ENTRIES = 500;

const listInput = z.strictObject({ path: scopePath });

export function listAction(tree: Tree) {
  return defineAction({
    name: "files.list",
    description:
      "List the files and folders in the workspace, or below one folder, at every depth. " +
      'Folders end in "/", and a link is shown as "link -> file".',
    risk: "read",
    input: listInput,
    run: ({ path = "." }, { signal }) =>
      viewing(tree, { path, signal }, (sight) => list(sight, signal)),
  });
}

async function list({ bounds, location: start }: Sight, signal: AbortSignal) {
  const entries: string[] = [];
  let characters = 0;
  let unreadable = 0;
  let isCut = false;

  for await (const entry of walk(bounds, start, signal)) {
    if (entry.kind === "unreadable") {
      unreadable += 1;
      continue;
    }
    const label = labelOf(entry);
    characters += label.length;
    isCut = entries.length === MOST_ENTRIES || characters > OUTPUT_LIMIT;
    if (isCut) break;
    entries.push(label);
  }

  const notice = noticeOf([
    isCut &&
      `Only the ${entries.length} entries nearest the top are shown. ` +
        "List a folder for more, or find a file by name with files.search.",
    unreadable > 0 && `${countOf(unreadable, "folder")} could not be opened.`,
  ]);
  return { path: start.path, ...notice, entries: entries.sort() };
}

function labelOf(entry: Entry): string {
  if (entry.kind === "link") return `${entry.path} -> ${entry.leadsTo}`;
  return entry.kind === "folder" ? `${entry.path}/` : entry.path;
}

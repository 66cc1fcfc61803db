import { z } from "zod";
import { defineAction, Refusal } from "../../domain/action.ts";
import type { Mask } from "../../domain/secrets.ts";
import { countOf } from "../../domain/text.ts";
import { contentOf, requireText, SIZE_LIMIT_IN_WORDS } from "./content.ts";
import { ignoreUnusable } from "./faults.ts";
import { scopePath } from "./inputs.ts";
import { noticeOf, OUTPUT_LIMIT } from "./output.ts";
import { withoutBom } from "./rewrite.ts";
import type { Tree } from "./tree.ts";
import { type Sight, viewing } from "./viewing.ts";
import { type Entry, walk } from "./walk.ts";
import type { Bounds, Location } from "./workspace.ts";

const LONGEST_QUERY = 500;
const MOST_MATCHES = 100;
const MOST_ENTRIES = 10_000;
const MOST_CHARACTERS_SEARCHED = 64 * 1024 * 1024;
const CHARACTERS_AROUND = 100;

/** One with no line is a file whose name matches. */
type Match = { path: string; line?: number; text?: string };

interface Progress {
  skipped: number;
  gaveUp: boolean;
}

const searchInput = z.strictObject({
  query: z
    .string()
    .min(1)
    .max(LONGEST_QUERY)
    .describe("Literal text within one line. Not a pattern: * and . mean themselves."),
  path: scopePath,
});

export function searchAction(tree: Tree, mask: Mask) {
  return defineAction({
    name: "files.search",
    description:
      "Find the lines that hold some text, in the workspace or below one path, ignoring letter " +
      "case. A match with no line is a file whose name holds the text.",
    risk: "read",
    input: searchInput,
    run: ({ query, path = "." }, { signal }) =>
      viewing(tree, { path, signal }, (sight) => search(sight, { query, mask, signal })),
  });
}

async function search(
  { bounds, location: start }: Sight,
  { query, mask, signal }: { query: string; mask: Mask; signal: AbortSignal },
) {
  if (query.includes("\n")) throw new Refusal("Search for text within one line.");
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "iu");
  const progress: Progress = { skipped: 0, gaveUp: false };
  const matches: Match[] = [];
  let characters = 0;
  let isCut = false;

  for await (const match of findMatches({ bounds, start, pattern, mask, signal }, progress)) {
    characters += match.path.length + (match.text?.length ?? 0);
    isCut = matches.length === MOST_MATCHES || characters > OUTPUT_LIMIT;
    if (isCut) break;
    matches.push(match);
  }

  const notice = noticeOf([
    isCut && "There are more matches. Search for longer text, or give a narrower path.",
    progress.gaveUp && "There was too much to search it all. Give a narrower path.",
    progress.skipped > 0 &&
      `Skipped ${countOf(progress.skipped, "path")}: not UTF-8 text, ` +
        `over ${SIZE_LIMIT_IN_WORDS}, or unreadable.`,
  ]);
  return { ...notice, matches };
}

async function* findMatches(
  scope: { bounds: Bounds; start: Location; pattern: RegExp; mask: Mask; signal: AbortSignal },
  progress: Progress,
): AsyncGenerator<Match> {
  const { bounds, start, pattern, mask, signal } = scope;
  let entries = 0;
  let characters = 0;

  for await (const entry of walk(bounds, start, signal)) {
    entries += 1;
    progress.gaveUp = entries > MOST_ENTRIES || characters > MOST_CHARACTERS_SEARCHED;
    if (progress.gaveUp) return;
    if (entry.kind === "unreadable") progress.skipped += 1;
    if (entry.kind !== "file") continue;

    const { path } = entry;
    const isNamed = path === start.path;
    if (!isNamed && pattern.test(path.slice(path.lastIndexOf("/") + 1))) yield { path };

    // A file that was asked for by name is refused with its reason, not skipped.
    const text = await (isNamed ? textOf(entry) : textOf(entry).catch(ignoreUnusable));
    if (text === undefined) progress.skipped += 1;
    // Masked first, so that a secret can be neither guessed at nor cut in two.
    else yield* matchingLines(path, mask(text), pattern);
    characters += text?.length ?? 0;
  }
}

async function textOf(entry: Entry): Promise<string> {
  return withoutBom(requireText(await contentOf(entry), entry.path));
}

function* matchingLines(path: string, text: string, pattern: RegExp): Generator<Match> {
  if (!pattern.test(text)) return;
  for (const [index, line] of text.split(/\r?\n/).entries()) {
    const found = pattern.exec(line);
    if (found) yield { path, line: index + 1, text: excerptOf(line, found) };
  }
}

function excerptOf(line: string, found: RegExpExecArray): string {
  const start = Math.max(0, found.index - CHARACTERS_AROUND);
  const end = found.index + found[0].length + CHARACTERS_AROUND;
  // A cut may fall inside a surrogate pair.
  const excerpt = line.slice(start, end).replace(/\p{Surrogate}/gu, "");
  return `${start > 0 ? "…" : ""}${excerpt}${end < line.length ? "…" : ""}`;
}

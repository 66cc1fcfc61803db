import { z } from "zod";
import { defineAction, Refusal } from "../../domain/action.ts";
import type { Mask } from "../../domain/secrets.ts";
import { countOf, prefixOf } from "../../domain/text.ts";
import { contentOf, requireText, SIZE_LIMIT_IN_WORDS } from "./content.ts";
import { quoted } from "./faults.ts";
import { filePath } from "./inputs.ts";
import { noticeOf, OUTPUT_LIMIT } from "./output.ts";
import { linesOf, withoutBom } from "./rewrite.ts";
import type { Tree } from "./tree.ts";
import { viewing } from "./viewing.ts";

const DEFAULT_LINES = 500;

const readInput = z.strictObject({
  path: filePath,
  offset: z.int().min(0).optional().describe("The first line to show. Lines count from 1."),
  limit: z
    .int()
    .min(1)
    .optional()
    .describe(`The most lines to show. Defaults to ${DEFAULT_LINES}.`),
});

export function readAction(tree: Tree, mask: Mask) {
  return defineAction({
    name: "files.read",
    description:
      `Read a UTF-8 text file of up to ${SIZE_LIMIT_IN_WORDS}. A long file comes in pages, ` +
      "with a notice that gives the next page's offset.",
    risk: "read",
    input: readInput,
    run: ({ path, offset, limit = DEFAULT_LINES }, { signal }) =>
      viewing(tree, { path, signal }, async ({ location: file }) => {
        // Masked first, since a page may end inside a secret.
        const text = mask(withoutBom(requireText(await contentOf(file), file.path)));
        // Models often ask for offset 0, and mean the start.
        return pageOf(text, { path: file.path, firstLine: offset || 1, limit });
      }),
  });
}

function pageOf(text: string, page: { path: string; firstLine: number; limit: number }) {
  const { path, firstLine, limit } = page;
  const lines = linesOf(text);
  const totalLines = lines.length;
  if (firstLine > Math.max(totalLines, 1)) {
    throw new Refusal(`${quoted(path)} has ${countOf(totalLines, "line")}. Use a lower offset.`);
  }

  let content = "";
  let lastLine = firstLine - 1;
  for (const line of lines.slice(lastLine, lastLine + limit)) {
    if (content !== "" && content.length + line.length > OUTPUT_LIMIT) break;
    content += line;
    lastLine += 1;
  }

  const notice = noticeOf([
    content.length > OUTPUT_LIMIT &&
      `Line ${firstLine} is cut after ${countOf(OUTPUT_LIMIT, "character")}. ` +
        "Use files.search to see the text around a word in the rest of it.",
    lastLine < totalLines && `There is more: read again with offset ${lastLine + 1}.`,
  ]);
  const shown = prefixOf(content, OUTPUT_LIMIT);
  return { path, firstLine, lastLine, totalLines, ...notice, content: shown };
}

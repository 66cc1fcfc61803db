import { prefixOf } from "../domain/text.ts";

/**
 * Cuts text into pages of at most `limit` UTF-16 units, after a line break where there is one.
 * Joined, the pages are the text again.
 */
export function splitLines(text: string, limit: number): string[] {
  const pages: string[] = [];
  let rest = text;
  while (rest.length > limit) {
    const window = prefixOf(rest, limit);
    const length = window.lastIndexOf("\n") + 1 || window.length;
    pages.push(rest.slice(0, length));
    rest = rest.slice(length);
  }
  return rest === "" ? pages : [...pages, rest];
}

/** The line that opened a code block. */
export interface Fence {
  indent: string;
  /** Three or more backticks or tildes. */
  marks: string;
  language: string;
}

// A block may open on the line of a list item's marker.
const OPENING = /^([ \t]*(?:[-*+] +|\d{1,9}[.)] +)?)(`{3,}(?=[^`]*$)|~{3,})([\w+#.-]{0,20})/;
const CLOSING = /^([ \t]*)(`{3,}|~{3,})\s*$/;

/** The code block that is open after a line, given the one that was open before it. */
export function fenceAfter(open: Fence | undefined, line: string): Fence | undefined {
  if (!open) {
    const [, lead = "", marks, language = ""] = OPENING.exec(line) ?? [];
    return marks ? { indent: lead.replace(/\S/g, " "), marks, language } : undefined;
  }
  const [, indent = "", marks = ""] = CLOSING.exec(line) ?? [];
  const closes = marks.startsWith(open.marks) && indent.length <= open.indent.length + 3;
  return closes ? undefined : open;
}

/** Like `splitLines`, but a code block that is cut is closed, and opened again on the next page. */
export function splitMarkdown(markdown: string, limit: number): string[] {
  if (markdown.length <= limit) return [markdown];
  const room = markdown.split("\n").reduce((most, line) => Math.max(most, roomToReopen(line)), 0);
  if (room > limit / 2) return splitLines(markdown, limit);

  let open: Fence | undefined;
  let startsLine = true;
  return splitLines(markdown, limit - room).map((page) => {
    const opening = open ? `${open.indent}${open.marks}${open.language}\n` : "";
    // The rest of a line that was too long for a page is no fence, whatever it starts with.
    for (const line of page.split("\n").slice(startsLine ? 0 : 1)) open = fenceAfter(open, line);
    startsLine = page.endsWith("\n");
    const closing = open ? `${startsLine ? "" : "\n"}${open.indent}${open.marks}` : "";
    return opening + page + closing;
  });
}

function roomToReopen(line: string): number {
  const fence = fenceAfter(undefined, line);
  if (!fence) return 0;
  return 2 * `${fence.indent}${fence.marks}\n`.length + fence.language.length;
}

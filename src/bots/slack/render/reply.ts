import { splitMarkdown } from "../../../chat/pages.ts";
import {
  type Inline,
  literal,
  MESSAGE_ROOM,
  type Paragraph,
  preformatted,
  type Style,
  section,
  sizeOf,
} from "./rich-text.ts";

/*
 * The common part of Markdown, as rich text. Whatever is not recognised is shown as written.
 * Slack's own `markdown` block is not used: what it takes for a mention or a link is not
 * documented, and defusing those beforehand would alter code.
 */

export const PAGE_LENGTH = 3000;

const OPENING_FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}#{1,6} +/;
const BULLET = /^( *)[-*+] +/;
const QUOTE = /^ {0,3}> ?/;
const TABLE_ROW = /^ *\|.*\| *$/;

// Underscores count only around several words: `__init__` and `_private_` are more likely names.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~[\]#|>])/,
    /(?<!`)(?<ticks>`+)(?!`)(?<code>.+?)(?<!`)\k<ticks>(?!`)/,
    /!?\[(?<label>[^[\]]*)\]\((?<address>(?:[^\s()]|\([^\s()]*\))+)\)/,
    /(?<![\w*/])\*\*\*(?<boldItalic>[^\s*](?:[^*]*[^\s*])?)\*\*\*/,
    /(?<![\w*/])\*\*(?<bold>[^\s*/](?:.*?[^\s*])??)\*\*/,
    /(?<![\w*/])\*(?<italic>[^\s*/.](?:[^*`]*[^\s*`/])?)\*(?![\w*])/,
    /(?<![\w/])_(?<underscored>[^\s_`]+ [^_`]*[^\s_`])_(?!\w)/,
    /~~(?<strike>[^\s~](?:[^~]*[^\s~])?)~~/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** Pages that each fit one message. A page that is dense with markup is cut again. */
export function splitReply(markdown: string, length = PAGE_LENGTH): string[] {
  return splitMarkdown(markdown, length).flatMap((page) => {
    const fits = sizeOf(renderReply(page)) <= MESSAGE_ROOM;
    return fits ? [page] : splitReply(page, Math.floor(length / 2));
  });
}

export function renderReply(markdown: string): Paragraph[] {
  const lines = markdown.split(/\r?\n/);
  const paragraphs: Paragraph[] = [];

  function takeWhile(belongs: (line: string) => boolean): string[] {
    const end = lines.findIndex((line) => !belongs(line));
    return lines.splice(0, end === -1 ? lines.length : end);
  }

  for (let first = lines[0]; first !== undefined; first = lines[0]) {
    const [, indent, fence] = OPENING_FENCE.exec(first) ?? [];
    if (fence) {
      const closing = new RegExp(`^ {0,${(indent?.length ?? 0) + 3}}${fence}+\\s*$`);
      const margin = new RegExp(`^ {0,${indent?.length}}`);
      lines.shift();
      const code = takeWhile((line) => !closing.test(line));
      lines.shift();
      const pre = code.map((line) => line.replace(margin, "")).join("\n");
      paragraphs.push(...preformatted({ pre }));
    } else if (TABLE_ROW.test(first)) {
      const rows = takeWhile((line) => TABLE_ROW.test(line));
      paragraphs.push(...preformatted({ pre: rows.join("\n") }));
    } else if (QUOTE.test(first)) {
      const quoted = takeWhile((line) => QUOTE.test(line));
      const inlines = quoted.map((line) => renderLine(line.replace(QUOTE, "")));
      paragraphs.push(...section(inlines, "rich_text_quote"));
    } else {
      paragraphs.push(...section(trimBlankLines(takeWhile(isProse)).map(renderLine)));
    }
  }
  return paragraphs;
}

function isProse(line: string): boolean {
  return ![OPENING_FENCE, TABLE_ROW, QUOTE].some((pattern) => pattern.test(line));
}

function trimBlankLines(lines: string[]): string[] {
  const hasText = (line: string) => line.trim() !== "";
  return lines.slice(Math.max(lines.findIndex(hasText), 0), lines.findLastIndex(hasText) + 1);
}

function renderLine(line: string): Inline[] {
  if (HEADING.test(line)) return renderInline(line.replace(HEADING, ""), { bold: true });
  return renderInline(line.replace(BULLET, "$1• "), {});
}

function renderInline(text: string, style: Style): Inline[] {
  const inlines: Inline[] = [];
  let position = 0;
  for (const match of text.matchAll(INLINE)) {
    inlines.push(...literal(text.slice(position, match.index), style));
    inlines.push(...renderMarkup(match.groups ?? {}, style));
    position = match.index + match[0].length;
  }
  return [...inlines, ...literal(text.slice(position), style)];
}

function renderMarkup(groups: Partial<Record<string, string>>, style: Style): Inline[] {
  const { escaped, code, label, address, boldItalic, bold, italic, underscored, strike } = groups;
  if (escaped) return literal(escaped, style);
  if (code) return literal(code, { ...style, code: true });
  if (address) return renderLink(label ?? "", address, style);
  if (boldItalic) return renderInline(boldItalic, { ...style, bold: true, italic: true });
  if (bold) return renderInline(bold, { ...style, bold: true });
  if (strike) return renderInline(strike, { ...style, strike: true });
  return renderInline(italic ?? underscored ?? "", { ...style, italic: true });
}

/** The address always shows, so that a label cannot disguise it. */
function renderLink(label: string, address: string, style: Style): Inline[] {
  const shown = literal(address, { ...style, code: true });
  if (label === "" || label === address) return shown;
  return [...renderInline(label, style), ...literal(" (", style), ...shown, ...literal(")", style)];
}

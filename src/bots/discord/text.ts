import type { Text } from "../../chat/bot.ts";
import { splitLines } from "../../chat/pages.ts";
import { type CodeBlock, isLine, type Line, type Notice } from "../../domain/notice.ts";
import { MESSAGE_LIMIT, renderCodeBlock, renderLine, textOf, withText } from "./markup.ts";
import { renderReply } from "./reply/pages.ts";

/** A piece of a reply is cut after rendering, which changes its length, and is sent as it is. */
type Piece = Text & { isRendered?: true };

const LONGEST_CODE = MESSAGE_LIMIT - "```yaml\n\n```".length;
// Short enough to fit a message even if every character needs an escape.
const LONGEST_SPAN = 400;

export function renderText(text: Piece): string {
  if (text.kind === "notice") return text.notice.flatMap(breakLines).map(renderPart).join("\n");
  return text.isRendered ? text.markdown : renderReply(text.markdown).join("\n");
}

/** Pieces that each fit one message. Blank ones are left out, since Discord refuses them. */
export function splitText(text: Piece): Piece[] {
  if (text.isRendered) return [text];
  if (text.kind === "reply") {
    return renderReply(text.markdown).map((markdown) => ({ ...text, markdown, isRendered: true }));
  }
  const pieces = splitNotice(text.notice).map((notice) => ({ ...text, notice }));
  return pieces.filter((piece) => renderText(piece).trim() !== "");
}

/** The content of each message that it takes to show the notice. */
export function renderPages(notice: Notice): string[] {
  return splitText({ kind: "notice", notice }).map(renderText);
}

function renderPart(part: Line | CodeBlock): string {
  return isLine(part) ? renderLine(part) : renderCodeBlock(part);
}

function splitNotice(notice: Notice): Notice[] {
  const pages: Notice[] = [];
  let room = 0;
  for (const part of notice.flatMap(breakLines).flatMap(splitPart)) {
    const { length } = renderPart(part);
    if (pages.length === 0 || length > room) {
      pages.push([]);
      room = MESSAGE_LIMIT;
    }
    pages.at(-1)?.push(part);
    room -= length + 1;
  }
  return pages;
}

/** Starts a new line at each line break inside a span. */
function breakLines(part: Line | CodeBlock): Notice {
  if (!isLine(part)) return [part];
  const lines: Line[] = [[]];
  for (const span of part) {
    for (const [index, text] of textOf(span).split(/\r?\n/).entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push(withText(span, text));
    }
  }
  return lines;
}

function splitPart(part: Line | CodeBlock): Notice {
  if (renderPart(part).length <= MESSAGE_LIMIT) return [part];
  if (isLine(part)) return wrapLine(part);
  return splitLines(part.pre, LONGEST_CODE).map((pre) => ({ ...part, pre }));
}

function wrapLine(line: Line): Line[] {
  const lines: Line[] = [];
  for (const span of line) {
    for (const text of splitLines(textOf(span), LONGEST_SPAN)) {
      const piece = withText(span, text);
      const last = lines.at(-1);
      if (last && renderLine([...last, piece]).length <= MESSAGE_LIMIT) last.push(piece);
      else lines.push([piece]);
    }
  }
  return lines;
}

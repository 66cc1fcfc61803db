import type { Draft, DraftPace } from "../../chat/bot.ts";
import { prefixOf } from "../../domain/text.ts";
import { MESSAGE_LIMIT, renderShortened } from "./markup.ts";
import { renderReply } from "./reply/pages.ts";

/** Discord allows about 5 changes in 5 s to a channel, and 50 requests a second to a bot. */
export const DRAFT_PACE: DraftPace = { everyMs: 1500, perMinute: 600 };

/** Small print, which no reply can start a line with. */
const STATUS = "-# ⏳ ";
const STEP_ROOM = 150;
const BODY_ROOM = MESSAGE_LIMIT - STEP_ROOM - STATUS.length - 1;

/** The start of the reply with no live link, over a line that says what is going on. */
export function renderDraft({ markdown, step }: Draft): string {
  const start = prefixOf(markdown, 2 * MESSAGE_LIMIT);
  const body = renderReply(start, { limit: BODY_ROOM, hasLinks: false }).slice(0, 1);
  return [...body, STATUS + renderShortened([step || "Writing…"], STEP_ROOM)].join("\n");
}

export function isDraft(content: string): boolean {
  return content.slice(content.lastIndexOf("\n") + 1).startsWith(STATUS);
}

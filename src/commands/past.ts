import { type Collected, collectPosts, openCards } from "../chat/mailbox.ts";
import {
  lastExchanges,
  listPastConversations,
  type PastConversation,
  type Said,
} from "../chat/past-conversations.ts";
import type { Place } from "../domain/message.ts";
import type { Notice } from "../domain/notice.ts";
import { oneLine } from "../domain/text.ts";
import type { Db } from "../store/schema.ts";
import type { Session, ShellEvent } from "./shell.ts";

const MOST_LISTED = 50;
const EXCHANGES_SHOWN = 3;

/** The terminal is to go on under this `id`. */
export interface Resumed {
  kind: "resumed";
  id: string;
  exchanges: Said[];
}

interface Asker {
  session: Session;
  project: string;
}

/** The channel names the real user, so no id leads into somebody else's conversation. */
export function terminalPlace({ user, id }: Pick<Session, "user" | "id">): Place {
  return { platform: "local", channel: `${user}/${id}`, direct: true };
}

export async function listConversations(db: Db, asker: Asker): Promise<ShellEvent[]> {
  const found = await find(db, asker, { idPrefix: "", limit: MOST_LISTED + 1 });
  const data = found.slice(0, MOST_LISTED).map((past) => ({
    id: idOf(past),
    activeAt: past.activeAt.toISOString(),
    opening: oneLine(past.opening, 60),
  }));
  const notice: Notice = data.map(({ id, activeAt, opening }) => [
    { code: id },
    "  ",
    { time: activeAt },
    `  ${opening}${id === asker.session.id ? "  (this one)" : ""}`,
  ]);
  if (found.length > MOST_LISTED) notice.push([`These are the latest ${MOST_LISTED}.`]);
  notice.push(
    found.length === 0
      ? [`You have no terminal conversation in ${asker.project} yet.`]
      : [
          "To go on with one: ",
          { code: "/continue ID" },
          " in a chat, or ",
          { code: "sayso chat --resume ID" },
          ".",
        ],
  );
  return [
    { kind: "notice", notice },
    { kind: "data", data },
  ];
}

/** `typed` is an id or the start of one. Without it, this takes the latest other conversation. */
export async function resumeConversation(
  db: Db,
  asker: Asker,
  typed: string | undefined,
): Promise<ShellEvent[]> {
  const { session, project } = asker;
  const found = await find(db, asker, { idPrefix: typed?.toLowerCase() ?? "", limit: 2 });
  const past = typed ? found[0] : found.find((one) => idOf(one) !== session.id);
  const named = typed ? `"${oneLine(typed, 40)}"` : "to go on with";
  if (!past) return refusal(`You have no terminal conversation ${named} in ${project}.`);
  if (typed && found.length > 1) return refusal(`Several conversations start with ${named}.`);

  const id = idOf(past);
  const place = terminalPlace({ user: session.user, id });
  const missed = await collectPosts(db, place);
  const exchanges = await lastExchanges(db, past.id, EXCHANGES_SHOWN);
  const cards = await openCards(db, place);
  const isShownAnyway = (post: Collected) =>
    post.kind === "reply"
      ? exchanges.some(({ text }) => text === post.markdown)
      : "card" in post && cards.some(({ proposal }) => proposal === post.card.proposal);
  return [
    { kind: "resumed", id, exchanges },
    ...missed.filter((post) => !isShownAnyway(post)),
    ...cards.map((card): ShellEvent => ({ kind: "card", card })),
  ];
}

function find(
  db: Db,
  { session, project }: Asker,
  { idPrefix, limit }: { idPrefix: string; limit: number },
): Promise<PastConversation[]> {
  const { channel } = terminalPlace({ user: session.user, id: idPrefix });
  return listPastConversations(db, { project, channelPrefix: channel, limit });
}

function idOf({ channel }: PastConversation): string {
  return channel.slice(channel.lastIndexOf("/") + 1);
}

function refusal(message: string): ShellEvent[] {
  const hint = [{ code: "/conversations" }, " and ", { code: "sayso chat --list" }, " list them."];
  return [{ kind: "notice", notice: [[`${message} `, ...hint]] }, { kind: "failed" }];
}

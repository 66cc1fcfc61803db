import { Routes } from "discord.js";
import { isRefusal } from "../api.ts";
import { readLatest } from "../history.ts";
import { toIncoming } from "../incoming.ts";
import type { MessageContext } from "../messages.ts";
import { isFromPerson } from "../said.ts";
import { type DescribeSender, Member } from "../senders.ts";
import { idAt, isAfter, type Source } from "./sources.ts";

const MOST_MISSED = 500;
/** A live message may be waiting behind this. */
const READ_WITHIN_MS = 10_000;

/**
 * Hands the desk what follows a source's bookmark, oldest first. Yields each id to which the
 * bookmark should move.
 */
export async function* pickUp(
  context: MessageContext,
  { channel, guild }: Source,
  { since, before }: { since: Date; before: string | undefined },
): AsyncGenerator<string> {
  const { api, desk, gateway, stopping, log } = context;
  const bookmark = (await desk.bookmarks.find("discord", channel)) ?? "0";
  const after = isAfter(bookmark, idAt(since)) ? bookmark : idAt(since);
  const signal = AbortSignal.timeout(READ_WITHIN_MS);
  const range = { after, before, most: MOST_MISSED, signal };
  const { messages, isWhole } = await readLatest(api, channel, range);
  if (!isWhole) {
    log.warn({ channel }, `Picking up only the last ${MOST_MISSED} missed Discord messages`);
  }

  const intake = { gateway, describeSender: withMembers(context) };
  for (const message of messages.filter(isFromPerson)) {
    stopping.throwIfAborted();
    const incoming = await toIncoming(intake, { ...message, guild_id: guild });
    if (!incoming) continue;
    await desk.receive(incoming);
    yield message.id;
  }
  const last = messages.at(-1);
  if (last) yield last.id;
}

/** History does not say that an author is a guest, or what their nickname is. */
function withMembers({ api, describeSender }: MessageContext): DescribeSender {
  const members = new Map<string, Member | undefined>();
  return async ({ user, guild }) => {
    if (guild && !members.has(user.id)) {
      const member = await api.get(Routes.guildMember(guild, user.id), Member).catch((error) => {
        if (isRefusal(error)) return undefined;
        throw error;
      });
      members.set(user.id, member);
    }
    return describeSender({ user, guild, member: members.get(user.id) });
  };
}

import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Bot } from "../../chat/bot.ts";
import type { Log } from "../../domain/log.ts";
import { placeKey } from "../../domain/message.ts";
import { reasonOf } from "./faults.ts";
import { isTimestamp } from "./timestamp.ts";
import type { Workspace } from "./workspace.ts";

const STATUS = "is working…";
const REACTION = "eyes";
// Slack drops a status after two minutes, and whenever the bot posts in the thread.
const RENEW_EVERY_MS = 30_000;

type At = Parameters<Bot["showWorking"]>[0];

/**
 * The thread's status line, which a crash cannot leave behind. Where there is no thread, or Slack
 * will not show one, a reaction on the message.
 */
export function createWorkingSign(workspace: Workspace, log: Log): Bot["showWorking"] {
  const { client } = workspace;
  /** By place, the latest sign. The next waits for it, or its clearing could wipe out the next. */
  const signs = new Map<string, { signal: AbortSignal; cleared: Promise<void> }>();

  function report(error: unknown): false {
    log.debug({ reason: reasonOf(error) }, "Could not show or clear a working sign in Slack");
    return false;
  }

  async function showStatus(channel: string, thread: string, signal: AbortSignal) {
    const set = (status: string) =>
      client.assistant.threads
        .setStatus({ channel_id: channel, thread_ts: thread, status })
        .catch(report);
    if (!(await set(STATUS))) return false;
    while (await sleep(RENEW_EVERY_MS, true, { signal, ref: false }).catch(() => false)) {
      await set(STATUS);
    }
    await set("");
    return true;
  }

  async function showReaction(channel: string, timestamp: string, signal: AbortSignal) {
    const reaction = { channel, timestamp, name: REACTION };
    // It is removed even if this fails, since a turn that was cut short may have left it there.
    await client.reactions.add(reaction).catch(report);
    if (!signal.aborted) await once(signal, "abort");
    await client.reactions.remove(reaction);
  }

  async function show({ place, message }: At, signal: AbortSignal): Promise<void> {
    if (signal.aborted || !(place.thread || isTimestamp(message))) return;
    const channel = await workspace.channelId(place.channel);
    if (place.thread && (await showStatus(channel, place.thread, signal))) return;
    if (isTimestamp(message) && !signal.aborted) await showReaction(channel, message, signal);
  }

  return (at, signal) => {
    const key = placeKey(at.place);
    const earlier = signs.get(key);
    const isClearing = earlier?.signal.aborted;
    const cleared: Promise<void> = (isClearing ? earlier.cleared : Promise.resolve())
      .then(() => show(at, signal))
      .catch(report)
      .then(() => {
        if (signs.get(key)?.cleared === cleared) signs.delete(key);
      });
    signs.set(key, { signal, cleared });
  };
}

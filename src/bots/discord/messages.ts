import { setTimeout as sleep } from "node:timers/promises";
import type { Bot, Desk } from "../../chat/bot.ts";
import type { Log } from "../../domain/log.ts";
import type { IncomingMessage } from "../../domain/message.ts";
import type { Notice } from "../../domain/notice.ts";
import type { Gateway } from "./gateway.ts";
import { type Heard, toIncoming } from "./incoming.ts";
import { isFromPerson } from "./said.ts";
import type { DescribeSender } from "./senders.ts";

/** Discord never delivers a message again, so this is how long an outage it can outlast. */
const RETRY_FOR_MS = 2 * 60_000;
const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 10_000;

const NOT_RECORDED: Notice = [["Sayso could not record your message. Send it again in a moment."]];

export interface MessageContext {
  desk: Desk;
  gateway: Gateway;
  describeSender: DescribeSender;
  whisper: Bot["whisper"];
  /** Once aborted, each message that still waits gets one last attempt. */
  stopping: AbortSignal;
  log: Log;
}

/** The handler hands the messages of one channel to the desk in the order in which they came. */
export function createMessageHandler(context: MessageContext): (message: Heard) => Promise<void> {
  const queues = new Map<string, Promise<void>>();

  return async (message) => {
    if (!isFromPerson(message)) return;
    const channel = message.channel_id;
    const giveUpAt = performance.now() + RETRY_FOR_MS;
    const start = () => handOver(context, message, giveUpAt);
    const turn = (queues.get(channel) ?? Promise.resolve()).then(start, start);
    queues.set(channel, turn);
    try {
      await turn;
    } finally {
      if (queues.get(channel) === turn) queues.delete(channel);
    }
  };
}

async function handOver(context: MessageContext, message: Heard, giveUpAt: number) {
  const { desk, stopping, log } = context;
  const fields = { channel: message.channel_id, message: message.id };
  let incoming: IncomingMessage | undefined;

  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
    try {
      incoming ??= await toIncoming(context, message);
      if (incoming) await desk.receive(incoming);
      return;
    } catch (err) {
      if (stopping.aborted || performance.now() > giveUpAt) {
        log.error({ err, ...fields }, "Gave up on recording a message from Discord");
        break;
      }
      log.warn({ err, ...fields }, "Could not record a message from Discord; trying again");
    }
    await sleep(pause, undefined, { signal: stopping }).catch(() => "cut short");
  }
  if (!incoming?.addressed) return;
  await context.whisper({ account: incoming.sender.account, to: incoming, notice: NOT_RECORDED });
}

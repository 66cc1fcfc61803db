import { setTimeout as sleep } from "node:timers/promises";
import { RESTJSONErrorCodes as Code, Routes } from "discord.js";
import type { Bot } from "../../chat/bot.ts";
import type { Log } from "../../domain/log.ts";
import type { Place } from "../../domain/message.ts";
import { type Api, hasCode, isRefusal } from "./api.ts";
import type { Delivery } from "./delivery.ts";

/** The sign lasts ten seconds. */
const RENEW_EVERY_MS = 8000;

/** Until the first post starts a message's thread, the sign shows in its channel. */
export function createTyping(api: Api, { channelOf }: Delivery, log: Log): Bot["showWorking"] {
  async function type(place: Place, signal: AbortSignal): Promise<void> {
    try {
      await api.post(Routes.channelTyping(place.thread ?? (await channelOf(place))), { signal });
    } catch (error) {
      if (!place.thread || !hasCode(error, Code.UnknownChannel)) throw error;
      await type({ ...place, thread: undefined }, signal);
    }
  }

  async function keepTyping(place: Place, signal: AbortSignal) {
    while (!signal.aborted) {
      try {
        // The SDK leaves a listener on each signal that it is given.
        await type(place, AbortSignal.any([signal]));
      } catch (err) {
        log.debug({ err, channel: place.channel }, "Could not show typing on Discord");
        if (isRefusal(err)) return;
      }
      await sleep(RENEW_EVERY_MS, undefined, { signal, ref: false }).catch(() => "ended");
    }
  }

  return ({ place }, signal) => void keepTyping(place, signal);
}

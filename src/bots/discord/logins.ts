import { setTimeout as sleep } from "node:timers/promises";
import { type IIdentifyThrottler, Routes, SimpleIdentifyThrottler } from "discord.js";
import { z } from "zod";
import type { Api } from "./api.ts";

/** Never used, since Discord resets the token of a bot that goes over. */
const RESERVE = 20;

const Allowance = z.object({ total: z.number(), remaining: z.number(), reset_after: z.number() });
const GatewayInfo = z.object({ session_start_limit: Allowance });

/**
 * How long to wait before an IDENTIFY. Half of the day's allowance is free, and the rest is spread
 * over what remains of the day. Discord keeps the count, so it covers every replica and restart.
 */
export function pauseFor({ total, remaining, reset_after }: z.infer<typeof Allowance>): number {
  if (remaining > total / 2) return 0;
  return Math.ceil(reset_after / Math.max(remaining - RESERVE, 1));
}

export async function pauseBeforeLogin(api: Api): Promise<number> {
  return pauseFor((await api.get(Routes.gatewayBot(), GatewayInfo)).session_start_limit);
}

/** Paces the logins that the SDK makes by itself, after a session that cannot be resumed. */
export function throttleLaterLogins(api: Api): IIdentifyThrottler {
  const usual = new SimpleIdentifyThrottler(1);
  let isFirst = true;
  /** Outlasts a socket that Discord closes during the wait. */
  let notBefore: number | undefined;

  return {
    async waitForIdentify(shard, signal) {
      if (!isFirst) {
        notBefore ??= performance.now() + (await pauseBeforeLogin(api).catch(() => 0));
        await sleep(Math.max(0, notBefore - performance.now()), undefined, { signal, ref: false });
      }
      await usual.waitForIdentify(shard, signal);
      isFirst = false;
      notBefore = undefined;
    },
  };
}

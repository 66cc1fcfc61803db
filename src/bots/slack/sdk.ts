import { type Logger, LogLevel, type WebClientOptions } from "@slack/web-api";
import type { Log } from "../../domain/log.ts";
import type { SlackSettings } from "./settings.ts";

export const REQUEST_TIMEOUT_MS = 15_000;

/** Options for exactly one attempt. By default the SDK retries, so a lost response posts twice. */
export function clientOptions(settings: SlackSettings, log?: Log): WebClientOptions {
  return {
    slackApiUrl: settings.apiUrl,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    // The SDK queues calls past a hundred, so one slow channel's threads would hold up the others.
    maxRequestConcurrency: Infinity,
    timeout: REQUEST_TIMEOUT_MS,
    logger: sdkLogger(log),
  };
}

/** Passes the SDKs' logging on to `log`, except for their debug lines, which hold whole payloads. */
export function sdkLogger(log?: Log): Logger {
  function forward(level: "debug" | "warn" | "error") {
    return (message: unknown) => log?.[level]({ source: "slack-sdk" }, redact(String(message)));
  }
  return {
    debug() {},
    info: forward("debug"),
    warn: forward("warn"),
    error: forward("error"),
    getLevel: () => LogLevel.INFO,
    setLevel() {},
    setName() {},
  };
}

// A socket's or a response's URL is a secret, and a parse error quotes the text that it choked on.
const SENSITIVE = /\b(?:xox[a-z]|xapp)[-.]\S+|\b(?:https?|wss?):\/\/\S+|".*"/gs;

export function redact(message: string): string {
  return message.replace(SENSITIVE, "[redacted]");
}

import type { FileHost } from "../../chat/download.ts";
import type { SlackSettings } from "./settings.ts";

/**
 * Where the bot's token may go to fetch a file: Slack's file host, or a proxy's origin. Never the
 * Web API, which would answer an address that somebody chose with whatever the bot may read.
 */
export function fileHostOf({ botToken, apiUrl }: SlackSettings): FileHost {
  const { origin, hostname } = new URL(apiUrl ?? "https://slack.com");
  const isSlacks = hostname === "slack.com" || hostname === "slack-gov.com";
  return {
    origins: isSlacks ? [`https://files.${hostname}`] : [origin, "https://files.slack.com"],
    barred: /\/api\//i,
    headers: { authorization: `Bearer ${botToken}` },
    advice: "Give the app the files:read scope, or put the text in a code block.",
  };
}

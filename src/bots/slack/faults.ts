import {
  WebAPIHTTPError,
  WebAPIPlatformError,
  WebAPIRateLimitedError,
  WebAPIRequestError,
} from "@slack/web-api";
import { DeliveryError } from "../../chat/bot.ts";
import { messageOf } from "../../domain/errors.ts";
import { redact } from "./sdk.ts";

const TEMPORARY = new Set([
  "fatal_error",
  "internal_error",
  "org_login_required",
  "rate_limited",
  "ratelimited",
  "request_timeout",
  "service_unavailable",
  "team_added_to_org",
]);

const NO_UPLOADS = new Set([
  "blocked_file_type",
  "file_type_not_allowed",
  "file_upload_size_restricted",
  "file_uploads_disabled",
  "file_uploads_except_images_disabled",
  "missing_scope",
  "slack_connect_blocked_file_type",
  "slack_connect_file_upload_sharing_blocked",
  "storage_limit_reached",
]);

const NEW_TOKEN = "Reinstall the app, put its new token in SLACK_BOT_TOKEN, and restart Sayso.";
const ALLOW_POSTS = "Ask a workspace admin to let the bot post there.";
const CARD_IS_FIXED = "The card can no longer be edited. `sayso audit` shows how it ended.";

const FIXES = new Map([
  ["not_in_channel", "Open that channel and invite the bot with /invite @Sayso."],
  [
    "channel_not_found",
    "Check the id. If the channel is private, invite the bot with /invite @Sayso.",
  ],
  ["is_archived", "Unarchive the channel, or name another one in sayso.yaml."],
  ["restricted_action", ALLOW_POSTS],
  ["restricted_action_read_only_channel", ALLOW_POSTS],
  ["restricted_action_non_threadable_channel", ALLOW_POSTS],
  ["restricted_action_thread_only_channel", ALLOW_POSTS],
  ["restricted_action_thread_locked", "The thread is locked. Ask again in a new one."],
  ["cannot_reply_to_message", "That message takes no replies. Ask again in a new one."],
  ["messages_tab_disabled", "Switch on the Messages Tab under App Home in the app's settings."],
  ["user_not_found", "Check that account's id in sayso.yaml."],
  ["user_disabled", "That account is deactivated. Take it out of sayso.yaml."],
  ["missing_scope", "Run `sayso doctor`, add the scopes that it names, and reinstall the app."],
  ["message_not_found", CARD_IS_FIXED],
  ["cant_update_message", CARD_IS_FIXED],
  ["edit_window_closed", CARD_IS_FIXED],
  ["invalid_auth", NEW_TOKEN],
  ["not_authed", NEW_TOKEN],
  ["account_inactive", NEW_TOKEN],
  ["token_expired", NEW_TOKEN],
  ["token_revoked", NEW_TOKEN],
]);

/** Slack's code for a firm no, such as `not_in_channel`. Undefined if another try could work. */
export function refusalOf(error: unknown): string | undefined {
  if (!(error instanceof WebAPIPlatformError)) return undefined;
  // Given a response that is not JSON, such as a proxy's error page, the SDK puts all of it here.
  const code = error.data.error;
  return /^\w{1,80}$/.test(code) && !TEMPORARY.has(code) ? code : undefined;
}

/** How long Slack asks us to wait, in milliseconds, if the call was rate limited. */
export function retryAfterOf(error: unknown): number | undefined {
  return error instanceof WebAPIRateLimitedError ? error.retryAfter * 1000 : undefined;
}

export function fixFor(refusal: string): string {
  return FIXES.get(refusal) ?? "Run `sayso doctor` to check the app's set-up.";
}

/** A few words on what went wrong, with no token or message text in them. */
export function reasonOf(error: unknown): string {
  if (error instanceof WebAPIRateLimitedError) return "rate limited";
  if (error instanceof WebAPIHTTPError) return `HTTP ${error.statusCode}`;
  if (error instanceof WebAPIPlatformError) {
    const code = error.data.error;
    return refusalOf(error) ?? (TEMPORARY.has(code) ? code : "an unreadable response");
  }
  const original = error instanceof WebAPIRequestError ? error.original : error;
  const cause = original instanceof Error ? original.cause : undefined;
  return redact(messageOf(cause ?? original));
}

export type Verb = "post" | "edit" | "upload" | "delete";

export function deliveryError(
  error: unknown,
  { verb, channel }: { verb: Verb; channel: string },
): DeliveryError {
  const summary = `Could not ${verb} in slack:${channel} (${reasonOf(error)}).`;
  const refusal = refusalOf(error);
  if (!refusal) {
    const retryAfterMs = retryAfterOf(error);
    const wait = retryAfterMs === undefined ? {} : { retryAfterMs };
    return new DeliveryError({ kind: "temporary", ...wait }, summary);
  }
  if (verb === "upload" && NO_UPLOADS.has(refusal)) {
    const fix = "Give the app the files:write scope, and ask a workspace admin to allow files.";
    return new DeliveryError({ kind: "no_uploads" }, `${summary} ${fix}`);
  }
  return new DeliveryError({ kind: "refused" }, `${summary} ${fixFor(refusal)}`);
}

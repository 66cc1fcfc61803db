import type { hostFiles } from "../hosted-files.ts";
import type { PlatformStandIn, Said, Sent } from "../platform.ts";
import {
  BOT_USER,
  channelId,
  directId,
  encode,
  type Stored,
  userId,
  type Workspace,
} from "./workspace.ts";

interface Wiring {
  workspace: Workspace;
  hosted: ReturnType<typeof hostFiles>;
  envelopeOf(event: object): object;
  deliver(envelopes: object[], retry?: number): Promise<void>;
}

function encodeFor(text: string, mention: boolean): string {
  return (mention ? `<@${BOT_USER}> ` : "") + encode(text);
}

/** What people and other bots write, and the events that Slack makes of it. */
export function createSpeech(wiring: Wiring): Pick<PlatformStandIn, "say" | "alert"> {
  const { workspace, hosted, envelopeOf, deliver } = wiring;

  async function send(stored: Stored, mention: boolean): Promise<Sent> {
    const dm = stored.channel.startsWith("D");
    const where = { channel: stored.channel, channel_type: dm ? "im" : "channel" };
    workspace.messages.push(stored);
    const message = { ...stored, ...where, type: "message" };
    const twin = mention ? { ...stored, type: "app_mention" } : message;
    const copies = [envelopeOf(message), envelopeOf(twin)];
    await deliver(copies.slice(0, mention ? 2 : 1));

    function change(text: string | undefined) {
      const previous_message = { ...stored, channel: undefined };
      const edited = { user: stored.user, ts: workspace.newTs() };
      stored.text = text;
      const now = { ...previous_message, text, edited };
      const changed = { ...where, subtype: "message_changed", ts: edited.ts, previous_message };
      return {
        changed: { ...changed, type: "message", message: now },
        mentioned: { ...stored, type: "app_mention", edited },
      };
    }

    return {
      thread: stored.thread_ts ?? (dm ? "" : stored.ts),
      async repeatFourWays() {
        const { changed, mentioned } = change(stored.text);
        const others = [twin, mention ? mentioned : changed].map(envelopeOf);
        await Promise.all([deliver(copies, 1), deliver(others)]);
      },
      async edit(text, { mention: mentionsNow = mention } = {}) {
        const { changed, mentioned } = change(encodeFor(text, mentionsNow));
        await deliver((mentionsNow ? [changed, mentioned] : [changed]).map(envelopeOf));
      },
    };
  }

  function say(said: Said): Promise<Sent> {
    const { from, channel = "ops", dm = false, mention = !dm } = said;
    const files = (said.files ?? (said.file ? [said.file] : [])).map((file) => ({
      id: workspace.newId("F"),
      name: file.name,
      mimetype: file.mediaType ?? "text/plain",
      url_private: hosted.add(workspace.url, file),
    }));
    const stored = {
      channel: dm ? directId(from) : channelId(channel),
      ts: workspace.newTs(),
      thread_ts: said.thread || undefined,
      user: userId(from),
      text: encodeFor(said.text, mention),
      ...(files.length > 0 ? { subtype: "file_share", files } : {}),
    };
    return send(stored, mention);
  }

  const alert: PlatformStandIn["alert"] = ({ from, text, thread, mention = false }) => {
    const stored = {
      channel: channelId("ops"),
      ts: workspace.newTs(),
      thread_ts: thread || undefined,
      subtype: "bot_message",
      bot_id: `B0${from.toUpperCase()}`,
      username: from.charAt(0).toUpperCase() + from.slice(1),
      text: encodeFor("", mention).trim(),
      attachments: [{ color: "danger", text: encode(text), fallback: "An alert" }],
    };
    return send(stored, mention);
  };

  return { say, alert };
}

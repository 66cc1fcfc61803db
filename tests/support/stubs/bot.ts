import {
  hasAddress,
  NO_UNFURLS,
  needsMentions,
  render,
  split,
} from "../../../src/bots/slack/render/message.ts";
import { splitNotice } from "../../../src/bots/slack/render/notice.ts";
import { DeliveryError } from "../../../src/chat/bot.ts";
import { chatMethods } from "../slack/chat-methods.ts";
import { inspect, Refused, reach, store } from "../slack/requests.ts";
import { BOT_USER, directId, nameOf, profileOf } from "../slack/workspace.ts";

export const userOf = (account) => account.slice("slack:".length);

const channelOf = ({ channel }) =>
  channel.startsWith("@") ? directId(nameOf(channel.slice(1))) : channel;

export function whisper(workspace, account, notice) {
  for (const page of splitNotice(notice)) {
    const message = render({ kind: "notice", notice: page }, { isSilent: true });
    const { text } = inspect(workspace, { ...message, ...NO_UNFURLS }, "ephemeral");
    workspace.whispers.push({ user: userOf(account), text });
  }
}

/** A `Bot` of functions. It draws as Slack's does, into the record that Slack's stand-in keeps. */
export function stubBot(workspace, { onStart, onStop }) {
  const methods = chatMethods(workspace);

  function deliver(act) {
    try {
      return act();
    } catch (error) {
      if (error instanceof Refused) throw new DeliveryError({ kind: "refused" }, error.message);
      throw error;
    }
  }

  function send(method, content, options, fields) {
    const { blocks, ...message } = render(content, options);
    const form = { ...message, link_names: "false", unfurl_links: "false", unfurl_media: "false" };
    return deliver(() => methods[method]({ ...form, blocks: JSON.stringify(blocks), ...fields }));
  }

  async function edit(reference, content) {
    const [channel, ts] = reference.split(":");
    send("chat.update", content, { isSilent: true }, { channel, ts });
  }

  function earlier({ ts, user, text }) {
    const author =
      user === BOT_USER
        ? {
            name: "Sayso",
            author: "sayso",
            text: workspace.posts.find(({ id }) => id === ts)?.text,
          }
        : { name: profileOf(workspace, user).real_name, author: "person", text };
    return author.text === undefined
      ? []
      : { id: ts, time: new Date(ts * 1000).toISOString(), ...author };
  }

  const membersOf = ({ channel }) => workspace.privateChannels.get(channel);

  return {
    platform: "slack",
    start: async (inbound) => onStart(inbound),
    stop: async () => onStop(),
    isConnected: () => true,
    split,
    async post(place, content, { tag, triedAt }) {
      const sent = triedAt && workspace.messages.find(({ metadata }) => metadata?.tag === tag);
      const fields = {
        channel: channelOf(place),
        thread_ts: place.thread,
        metadata: JSON.stringify({ tag }),
      };
      const options = { hasLinks: true, isSilent: place.direct };
      const { channel, ts } = sent ?? send("chat.postMessage", content, options, fields);
      if (!place.direct && needsMentions(content)) await edit(`${channel}:${ts}`, content);
      return `${channel}:${ts}`;
    },
    async upload(place, { name, text }) {
      const channel = deliver(() => reach(workspace, channelOf(place)));
      workspace.posts.push({
        ...store(workspace, channel, place.thread, {}),
        file: { name, text },
      });
    },
    edit,
    async remove(reference) {
      const [channel, ts] = reference.split(":");
      if (workspace.openDrafts.has(ts)) methods["chat.delete"]({ channel, ts });
    },
    mayReplaceDraft: (text) => !hasAddress(text),
    draftPace: { everyMs: 1500, perMinute: 30 },
    showWorking() {},
    async history({ thread }, { after, before }) {
      const isWanted = ({ ts, thread_ts }) =>
        (thread_ts ?? ts) === thread &&
        !(Number(ts) <= Number(after) || Number(ts) >= Number(before));
      return { messages: workspace.messages.filter(isWanted).flatMap(earlier), isWhole: true };
    },
    readers: {
      seenBy: async (place) => (membersOf(place) ? "channel" : "everyone"),
      canRead: async (place, account) => membersOf(place)?.includes(userOf(account)) ?? false,
    },
    async linkTo({ channel, thread }) {
      if (!thread) return `https://slack.com/app_redirect?channel=${channel}`;
      return methods["chat.getPermalink"]({ channel, message_ts: thread }).permalink;
    },
    async checkMember() {},
    async readGroup(group) {
      const users = workspace.userGroups.get(group)?.users;
      if (!users) return { problem: "There is no such user group.", isGone: true };
      return { members: users.map((user) => `slack:${user}`) };
    },
    whisper: async ({ account, notice }) => whisper(workspace, account, notice),
  };
}

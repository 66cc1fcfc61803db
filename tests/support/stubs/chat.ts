import { othersIn, typedText, unnamedIn } from "../../../src/bots/slack/typed-text.ts";
import { decodePress, REASON_FORMS } from "../../../src/domain/card.ts";
import {
  BOT_USER,
  channelId,
  createWorkspace,
  directId,
  encode,
  groupId,
  profileOf,
  userId,
} from "../slack/workspace.ts";
import { stubBot, whisper } from "./bot.ts";

/**
 * The people's side of `stubBot`, for tests of rules. It has the common part of `PlatformStandIn`,
 * and each of its acts is a call of the core's `Inbound`, with no SDK and no socket in between.
 */
export function stubChat() {
  const workspace = createWorkspace();
  const listening = new Map();
  /** By person, the click that has opened a form. */
  const forms = new Map();
  let acts = 0;

  function inbound() {
    if (listening.size === 0) throw new Error("No Sayso is running.");
    return [...listening.values()][acts++ % listening.size];
  }

  const account = (person) => `slack:${userId(person)}`;
  const nameOf = (user) => profileOf(workspace, user).real_name;

  function senderOf(person) {
    const memberOf = ["guest", "outsider"].includes(person) ? [] : ["slack"];
    return { account: account(person), name: nameOf(userId(person)), memberOf };
  }

  async function say({ from, text, channel = "ops", thread, dm = false, mention = !dm, ...rest }) {
    if (Object.keys(rest).length > 0)
      throw new Error(`Only a platform's stand-in can send ${Object.keys(rest)}.`);
    const id = workspace.newTs();
    const place = dm
      ? { platform: "slack", channel: directId(from), direct: true, ...(thread && { thread }) }
      : { platform: "slack", channel: channelId(channel), thread: thread || id };
    const encoded = encode(text);
    const names = new Map(unnamedIn(encoded).map((target) => [target, nameOf(target.slice(1))]));
    const message = {
      id,
      sender: senderOf(from),
      place,
      text: typedText(encoded, BOT_USER, names),
      addressed: dm || mention,
      toOthers: othersIn(encoded, [userId(from)]),
    };
    const stored = { ts: id, thread_ts: thread || undefined, user: userId(from) };
    workspace.messages.push({ ...stored, channel: place.channel, text: message.text });
    await inbound().receive(message);
    return { thread: place.thread ?? "" };
  }

  function slash(from, text, channel = "ops") {
    const place = channel.startsWith("@")
      ? { channel: directId(channel.slice(1)), direct: true }
      : { channel: channelId(channel) };
    return inbound().receive({
      id: workspace.newId("R"),
      sender: senderOf(from),
      place: { platform: "slack", ...place },
      text: typedText(`/${encode(text) || "help"}`, BOT_USER),
      addressed: true,
      replyToken: "stub",
    });
  }

  async function answered(from, answering) {
    const answer = await answering;
    if (!answer.accepted) whisper(workspace, account(from), answer.notice);
    return answer.accepted;
  }

  async function click(from, post, label) {
    const button = workspace.buttons.get(post.id)?.get(label);
    if (!button) throw new Error(`The post never had a "${label}" button.`);
    const press = { ...decodePress(button.action_id), sender: senderOf(from) };
    if (press.button === "edit") throw new Error("Only a platform's stand-in has the Edit form.");
    if (!REASON_FORMS[press.button]) await answered(from, inbound().click(press));
    else if (await answered(from, inbound().mayClick(press))) forms.set(from, press);
    return true;
  }

  async function submitReason(from, reason) {
    const press = forms.get(from);
    if (!forms.delete(from)) throw new Error(`No form has opened for ${from}.`);
    await answered(from, inbound().click({ ...press, reason }));
    return true;
  }

  return {
    /** One for each Sayso that starts. They take turns to hear what people do. */
    newBot() {
      const bot = stubBot(workspace, {
        onStart: (given) => listening.set(bot, given),
        onStop: () => listening.delete(bot),
      });
      return bot;
    },
    platform: "slack",
    audience: "slack",
    account,
    mention: (person) => `<@${userId(person)}>`,
    channel: (name) => `slack:${channelId(name)}`,
    say,
    slash,
    click,
    submitReason,
    hasForm: (person) => forms.has(person),
    workspace,
    posts: workspace.posts,
    pings: workspace.pings,
    drafts: workspace.drafts,
    violations: workspace.violations,
    whispersTo: (person) =>
      workspace.whispers.filter(({ user }) => user === userId(person)).map(({ text }) => text),
    makePrivate(name, members) {
      workspace.privateChannels.set(channelId(name), members.map(userId));
    },
    setGroup(name, members) {
      workspace.userGroups.set(groupId(name), { users: members.map(userId) });
      return { slackGroup: groupId(name) };
    },
    connect() {},
    close() {},
  };
}

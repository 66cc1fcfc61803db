import { MessageType, SnowflakeUtil } from "discord.js";
import { z } from "zod";
import type { EarlierMessage, Upload } from "../../domain/message.ts";

const Words = z.string().nullish();

const User = z.object({
  id: z.string(),
  username: z.string(),
  global_name: Words,
  bot: z.boolean().optional(),
  system: z.boolean().optional(),
  member: z.object({ nick: Words }).optional(),
});
export type User = z.infer<typeof User>;

const Embed = z.object({
  title: Words,
  description: Words,
  url: Words,
  author: z.object({ name: Words }).optional(),
  fields: z.array(z.object({ name: z.string(), value: z.string() })).optional(),
  footer: z.object({ text: Words }).optional(),
});

const Component = z.object({
  content: Words,
  get components() {
    return z.array(Component).optional();
  },
});

const Body = z.object({
  content: z.string(),
  embeds: z.array(Embed).optional(),
  components: z.array(Component).optional(),
  mentions: z.array(User).optional(),
  attachments: z
    .array(z.object({ filename: z.string(), url: z.string(), content_type: Words }))
    .optional(),
});
type Body = z.infer<typeof Body>;

const Posted = Body.extend({
  id: z.string(),
  type: z.number(),
  channel_id: z.string(),
  author: User,
  webhook_id: Words,
  mention_roles: z.array(z.string()).optional(),
  mention_everyone: z.boolean().optional(),
  /** What it forwards. */
  message_snapshots: z.array(z.object({ message: Body })).optional(),
});

/** A message, as both the gateway and the REST API give it. */
export const Said = Posted.extend({ referenced_message: Posted.nullish() });
export type Said = z.infer<typeof Said>;

/** What is known of the ids in a message. */
export interface Names {
  /** The bot's own user id. */
  self: string | undefined;
  /** The name of a channel or a role. */
  nameOf(id: string): string | undefined;
}

// Code comes first, so that what is inside it stays as typed.
const TOKEN = /(`+)[\s\S]*?[^`]\1(?!`)|<(@!?|@&|#)(\d+)>|<a?(:\w+:)\d+>|<t:(-?\d{1,11})(?::\w)?>/g;

export function isFromPerson({ author, webhook_id, type }: Said): boolean {
  if (author.bot || author.system || webhook_id) return false;
  return type === MessageType.Default || type === MessageType.Reply;
}

export function displayName({ member, global_name, username }: User): string {
  return member?.nick ?? global_name ?? username;
}

/** Mentions, custom emoji and times as a reader sees them. One that is unknown stays as it is. */
export function readable(text: string, mentions: User[] = [], { nameOf }: Names): string {
  return text.replace(TOKEN, (whole, _ticks, sign?: string, id = "", emoji?: string, at = "") => {
    if (emoji) return emoji;
    if (at) return new Date(Number(at) * 1000).toISOString();
    if (!sign) return whole;
    const user = mentions.find((each) => each.id === id);
    const name = user ? displayName(user) : nameOf(id);
    return name === undefined ? whole : sign.charAt(0) + name;
  });
}

export function uploadsOf({ attachments = [] }: Body): Upload[] {
  return attachments.map(({ filename: name, url, content_type }) => {
    const mediaType = content_type?.split(";")[0]?.trim().toLowerCase();
    return mediaType ? { name, url, mediaType } : { name, url };
  });
}

export function toEarlier(message: Said, names: Names): EarlierMessage {
  const { id, author, webhook_id, message_snapshots = [] } = message;
  const bodies = [message, ...message_snapshots.map((snapshot) => snapshot.message)];
  const texts = bodies.map((body) => readable(textOf(body), body.mentions, names));
  const uploads = bodies.flatMap(uploadsOf);
  const otherAuthor = author.bot || author.system || webhook_id ? "bot" : "person";
  return {
    id,
    name: displayName(author),
    author: author.id === names.self ? "sayso" : otherAuthor,
    time: new Date(SnowflakeUtil.timestampFrom(id)).toISOString(),
    text: texts.join("\nForwarded: ").trim(),
    ...(uploads.length > 0 ? { uploads } : {}),
  };
}

function textOf({ content, embeds = [], components = [] }: Body): string {
  const embedded = embeds.flatMap(({ author, title, url, description, fields = [], footer }) => {
    const facts = fields.map(({ name, value }) => `${name}: ${value}`);
    return [author?.name, title, url, description, ...facts, footer?.text];
  });
  return [content, ...embedded, ...components.flatMap(textsIn)].filter(Boolean).join("\n");
}

function textsIn({ content, components = [] }: z.infer<typeof Component>): string[] {
  return [content ?? "", ...components.flatMap(textsIn)];
}

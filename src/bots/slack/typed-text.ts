import { needsMentionIds } from "../../domain/message.ts";

const TOKEN = /<([^<>|]+)(?:\|([^<>]*))?>/g;
const CROWD = /^!(here|channel|everyone|subteam\^.*)$/;

/** Names by what they stand for, such as `@U123` or `#C123`. */
export type Names = ReadonlyMap<string, string>;

function mentionOf(user: string): string {
  return `<@${user}(?:\\|[^<>]*)?>`;
}

export function mentions(text: string, user: string): boolean {
  return new RegExp(mentionOf(user)).test(text);
}

/** The people and channels that the text gives by id alone, as keys of `Names`. */
export function unnamedIn(text: string): string[] {
  return [...text.matchAll(TOKEN)].flatMap(([, target = "", label]) =>
    /^[@#]\w+$/.test(target) && !label ? [target] : [],
  );
}

/** As `IncomingMessage.toOthers`. */
export function othersIn(text: string, ownUsers: string[]): string[] | undefined {
  const targets = [...text.matchAll(TOKEN)].map(([, target = ""]) => target);
  const users = targets
    .filter((target) => target.startsWith("@"))
    .map((target) => target.slice(1))
    .filter((user) => !ownUsers.includes(user));
  if (users.length === 0 && !targets.some((target) => CROWD.test(target))) return undefined;
  return [...new Set(users)].map((user) => `slack:${user}`);
}

/**
 * A message as its author typed it, without Slack's encoding or any mention of `botUser`. In a
 * command, a mention stays `<@ID>`: its label is a name, and anyone can take any name.
 */
export function typedText(text: string, botUser: string, names: Names = new Map()): string {
  const mention = mentionOf(botUser);
  const unaddressed = text
    .replace(new RegExp(`^\\s*${mention}([:,]| [:,](?=[\\s/]))?`), "")
    .replace(new RegExp(` ?${mention}`, "g"), "");
  if (!needsMentionIds(unaddressed)) return readableText(unaddressed, names);
  return decode(unaddressed, (target, label) =>
    target.startsWith("@") ? `<${target}>` : typedToken(target, label),
  );
}

/** Encoded text as a reader sees it. */
export function readableText(text: string, names: Names): string {
  return decode(text, (target, label) => {
    const name = names.get(target);
    return typedToken(target, label || (name && encodeEntities(name)));
  });
}

export function encodeEntities(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Tokens first and `&amp;` last, so that nothing a person typed is decoded twice. */
function decode(text: string, readToken: (target: string, label?: string) => string): string {
  return text
    .replace(TOKEN, (_token, target: string, label?: string) => readToken(target, label))
    .replaceAll("&lt;", "<")
    .replaceAll("&gt;", ">")
    .replaceAll("&amp;", "&")
    .trim();
}

function typedToken(target: string, label: string | undefined): string {
  if (/^[@#]/.test(target)) return label ? target.charAt(0) + label : target;
  if (/^!(here|channel|everyone)$/.test(target)) return `@${target.slice(1)}`;
  if (target.startsWith("!")) return label || `@${target.slice(target.indexOf("^") + 1)}`;
  if (!label) return target.replace(/^mailto:/, "");
  // Slack makes a link of whatever looks like an address, `main.py` included.
  const address = target.replace(/^(https?:\/\/|mailto:|tel:)/, "");
  const wasTypedBare = label === address || label === target || target.startsWith("tel:");
  return wasTypedBare ? label : `${label} (${target})`;
}

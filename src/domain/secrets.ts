import { unescape as percentDecode } from "node:querystring";

/** A shorter value would turn up by chance, and masking it would garble everything. */
const SHORTEST_SECRET = 6;
const MARK = /⟨secret [^⟩\n]*⟩/g;

export interface Secret {
  name: string;
  value: string;
}

/** Puts `⟨secret NAME⟩` in place of each secret, as written or in a common encoding. */
export type Mask = (text: string) => string;

export function createMask(secrets: Secret[]): Mask {
  const spellings = secrets
    .flatMap((secret) => [secret, ...passwordOf(secret)])
    .filter(({ value }) => value.length >= SHORTEST_SECRET)
    .flatMap(({ name, value }) => spellingsOf(value).map((spelling) => [spelling, name] as const))
    // A secret may hold another, as a URL holds its password.
    .sort(([a], [b]) => b.length - a.length);
  if (spellings.length === 0) return (text) => text;

  const names = new Map(spellings);
  const escaped = [...names.keys()].map((text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|"), "g");
  return (text) => text.replace(pattern, (found) => `⟨secret ${names.get(found)}⟩`);
}

/** The password in a URL is a secret even where it stands alone. */
export function passwordOf({ name, value }: Secret): Secret[] {
  const password = URL.canParse(value) ? new URL(value).password : "";
  return password ? [{ name, value: percentDecode(password) }] : [];
}

export function spellingsOf(value: string): string[] {
  const base64 = Buffer.from(value).toString("base64").replace(/=+$/, "");
  return [value, JSON.stringify(value).slice(1, -1), ...inUrl(value), base64];
}

/** As a component, and as `URL` spells it in a query and in a path. */
function inUrl(value: string): string[] {
  const component = encodeURIComponent(value);
  const url = new URL("http://localhost");
  url.pathname = `/${value}`;
  const spellings = [component, component.replaceAll("'", "%27"), url.pathname.slice(1)];
  // A path loses its ".." segments, and what is left may be no secret.
  return spellings.filter(({ length }) => length >= value.length);
}

/** The text with a NUL for each secret, so that only what lies around them can be matched. */
export function blankSecrets(text: string, mask: Mask): string {
  return mask(text).replace(MARK, "\0");
}

export function countMasks(text: string | null): number {
  return text?.match(MARK)?.length ?? 0;
}

import { createHash, timingSafeEqual } from "node:crypto";
import { unescape as percentDecode } from "node:querystring";
import { escapeRegExp } from "./text.ts";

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
  const spellings = namedSpellings(secrets);
  if (spellings.length === 0) return (text) => text;

  const names = new Map(spellings);
  const escaped = [...names.keys()].map(escapeRegExp);
  const pattern = new RegExp(escaped.join("|"), "g");
  return (text) => text.replace(pattern, (found) => `⟨secret ${names.get(found)}⟩`);
}

function namedSpellings(secrets: Secret[]) {
  return (
    secrets
      .flatMap((secret) => [secret, ...passwordOf(secret)])
      .filter(({ value }) => value.length >= SHORTEST_SECRET)
      .flatMap(({ name, value }) => spellingsOf(value).map((spelling) => [spelling, name] as const))
      // A secret may hold another, as a URL holds its password.
      .sort(([a], [b]) => b.length - a.length)
  );
}

/**
 * For text that may have been put on one line, shortened or masked already. It also masks the start
 * of a secret that was cut off by "…".
 */
export function createSummaryMask(given: Secret[]): Mask {
  const flattened = given.map(({ name, value }) => ({ name, value: value.replace(/\r?\n/g, " ") }));
  const secrets = [...given, ...flattened];
  const maskWhole = createMask(secrets);
  // A URL's scheme gives nothing away, and much else starts with it.
  const starts = namedSpellings(secrets).map(([spelling, name]) => {
    const scheme = /^\w+:\/\//.exec(spelling)?.[0] ?? "";
    return { spelling, name, start: spelling.slice(0, scheme.length + SHORTEST_SECRET) };
  });

  function maskEnd(text: string): string {
    for (const { spelling, name, start } of starts) {
      let at = text.indexOf(start, text.length - spelling.length);
      while (at >= 0 && !spelling.startsWith(text.slice(at))) at = text.indexOf(start, at + 1);
      if (at >= 0) return `${text.slice(0, at)}⟨secret ${name}⟩`;
    }
    return text;
  }

  const maskCut: Mask = (text) => {
    if (!text.includes("…")) return text;
    const pieces = text.split("…");
    return pieces.map((piece, at) => (at < pieces.length - 1 ? maskEnd(piece) : piece)).join("…");
  };
  return inTurn(maskWhole, maskCut);
}

/** Applies each mask, but not to the marks that are there already, in which a secret may occur. */
export function inTurn(...masks: Mask[]): Mask {
  const between = (text: string, mask: Mask) =>
    text.includes("⟨")
      ? text
          .split(/(⟨secret \w+⟩)/)
          .map((piece, at) => (at % 2 === 0 ? mask(piece) : piece))
          .join("")
      : mask(text);
  return (text) => masks.reduce(between, text);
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

/** Takes the same time wherever the two differ, and whatever their lengths. */
export function isSameSecret(offered: string, expected: string): boolean {
  const digest = (text: string) => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(offered), digest(expected));
}

import { diffArrays } from "diff";
import { html, raw } from "hono/html";
import type { Markup } from "../../page.ts";

/** What Sayso writes in place of an invisible character, a secret or a masked cell. */
const STAND_IN = /(⟨[^⟨⟩\n]{1,80}⟩)/u;
const TOKEN = /⟨[^⟨⟩\n]{1,80}⟩|[\p{L}\p{M}\p{N}_]+|\s+|./gsu;

/** Past this many changed words, marks would not help, and finding them is slow. */
const MOST_EDITS = 100;

/** Text whose invisible characters are spelled out already, with those set apart. */
export function shown(text: string): Markup | string {
  if (!text.includes("⟨")) return text;
  const pieces = text.split(STAND_IN);
  return html`${pieces.map((piece, at) => (at % 2 ? html`<span class="stand-in">${piece}</span>` : piece))}`;
}

/** Both lines whole, with the words that differ marked. */
export function markWords(before: string, after: string): [Markup | string, Markup | string] {
  const tokensOf = (text: string) => text.match(TOKEN) ?? [];
  const parts = diffArrays(tokensOf(before), tokensOf(after), { maxEditLength: MOST_EDITS });
  if (!parts) return [shown(before), shown(after)];

  function side(tag: "del" | "ins", other: "added" | "removed", runs: NonNullable<typeof parts>) {
    const own = runs.filter((run) => !run[other]);
    return html`${own.map(({ value, added, removed }) => {
      const text = shown(value.join(""));
      return added || removed ? html`<${raw(tag)}>${text}</${raw(tag)}>` : text;
    })}`;
  }
  return [side("del", "added", parts), side("ins", "removed", parts)];
}

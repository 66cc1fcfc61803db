import { textOf } from "../chat/download.ts";
import type { Image } from "../domain/transcript.ts";

/** By how a file starts. A name or a platform's label can be wrong, and a provider then refuses it. */
const SIGNATURES: [RegExp, Image["mediaType"]][] = [
  [/^89504e470d0a1a0a/, "image/png"],
  [/^ffd8ff/, "image/jpeg"],
  [/^474946383[79]61/, "image/gif"],
  [/^52494646.{8}57454250/, "image/webp"],
];
const SIGNATURE_BYTES = 12;
/** Enough to tell an encoding by. */
const SAMPLE_BYTES = 256 * 1024;
/** A crash can leave a run of NULs in a log. A binary file has many. */
const MOST_GAPS = 3;
// biome-ignore lint/suspicious/noControlCharactersInRegex: it finds those that no log holds
const NOT_TEXT = /[\0-\x06\x0e-\x19]/;

export interface FileText {
  text: string;
  /** The encoding, if nothing in the file says which it has. */
  guessed?: string;
}

/** Undefined for a file that is neither text nor an image that models take. */
export async function contentOf(
  bytes: Buffer,
): Promise<FileText | { mediaType: Image["mediaType"] } | undefined> {
  const start = bytes.toString("hex", 0, SIGNATURE_BYTES);
  const [, mediaType] = SIGNATURES.find(([signature]) => signature.test(start)) ?? [];
  if (mediaType) return { mediaType };
  const utf8 = textOf(bytes);
  if (utf8 !== undefined) {
    const pieces = utf8.split(/\0+/, MOST_GAPS + 2);
    return pieces.length > MOST_GAPS + 1 ? undefined : { text: pieces.join("⟨U+0000⟩") };
  }

  const { detect } = await import("chardet");
  try {
    const decoder = new TextDecoder(detect(bytes.subarray(0, SAMPLE_BYTES)) ?? "utf-8");
    const text = decoder.decode(bytes);
    if (NOT_TEXT.test(text)) return undefined;
    return decoder.encoding.startsWith("utf-16") ? { text } : { text, guessed: decoder.encoding };
  } catch {
    // Node has no decoder for it.
    return undefined;
  }
}

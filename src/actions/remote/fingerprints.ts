import { sha256 } from "../../domain/json.ts";
import { type Mask, passwordOf, type Secret, spellingsOf } from "../../domain/secrets.ts";

/** Anybody who holds a fingerprint can test guesses against it, so a shorter secret gets none. */
const WINDOW = 20;
const BASE = 31;
const BUCKETS = 2 ** 16;
const OLDEST_WEIGHT = Array.from({ length: WINDOW }).reduce<number>((n) => (n * BASE) % BUCKETS, 1);

/** Lets another process recognise one spelling of a secret, without learning it. */
export interface Fingerprint {
  name: string;
  length: number;
  /** A weak hash of its first characters, which says where the digest is worth working out. */
  bucket: number;
  salt: string;
  digest: string;
}

export function fingerprintsOf(secrets: Secret[], salt: string): Fingerprint[] {
  const strong = secrets
    // The rest of a URL can be guessed, so it is only as strong as its password.
    .map((secret) => passwordOf(secret)[0] ?? secret)
    .filter(({ value }) => value.length >= WINDOW);
  return strong.flatMap(({ name, value }) =>
    [...new Set(spellingsOf(value))].map((spelling) => {
      let bucket = 0;
      for (let at = 0; at < WINDOW; at++) bucket = roll(bucket, spelling, at);
      return { name, length: spelling.length, bucket, salt, digest: sha256(salt + spelling) };
    }),
  );
}

/** Given the hash of the window that ends before `at`, that of the one that ends with it. */
function roll(hash: number, text: string, at: number): number {
  const leaving = at < WINDOW ? 0 : Math.imul(text.charCodeAt(at - WINDOW), OLDEST_WEIGHT);
  return (hash * BASE + text.charCodeAt(at) - leaving) & (BUCKETS - 1);
}

export function maskByFingerprints(fingerprints: Fingerprint[]): Mask {
  if (fingerprints.length === 0) return (text) => text;
  const isUsed = new Uint8Array(BUCKETS);
  for (const { bucket } of fingerprints) isUsed[bucket] = 1;
  const longestFirst = fingerprints.toSorted((a, b) => b.length - a.length);

  function secretAt(text: string, start: number, hash: number): Fingerprint | undefined {
    return longestFirst.find(
      ({ bucket, length, salt, digest }) =>
        bucket === hash && sha256(salt + text.slice(start, start + length)) === digest,
    );
  }

  return (text) => {
    let masked = "";
    let copied = 0;
    let hash = 0;
    for (let at = 0; at < text.length; at++) {
      hash = roll(hash, text, at);
      const start = at + 1 - WINDOW;
      const found = isUsed[hash] && start >= copied && secretAt(text, start, hash);
      if (!found) continue;
      masked += `${text.slice(copied, start)}⟨secret ${found.name}⟩`;
      copied = start + found.length;
    }
    return masked + text.slice(copied);
  };
}

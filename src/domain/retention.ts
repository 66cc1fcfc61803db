export const DAY_MS = 24 * 60 * 60 * 1000;

/** A webhook's sender may repeat a delivery for this long. */
export const DELIVERY_MEMORY_MS = 90 * DAY_MS;

/** How long each kind of record is kept, in milliseconds. Infinity is for ever. */
export interface Retention {
  transcripts: number;
  jobs: number;
  deadLetters: number;
}

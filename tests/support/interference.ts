/** A request to post or edit a message. `channel` is a short name, as in `Post`. */
export interface Write {
  verb: "post" | "edit";
  channel: string;
}

/** `lose response` carries the request out, and then cuts the connection. */
export type Interference = "lose response" | { retryAfter: number } | undefined;

/** Decides what becomes of a request, which waits for as long as this takes. */
export type Interfere = (write: Write) => Interference | Promise<Interference>;

export interface StandInOptions {
  interfere?: Interfere;
  /**
   * For replicas that may be dead or frozen: as on the real platform, nothing waits for a process
   * to be ready, and what misses its three seconds is unacknowledged rather than a broken rule.
   */
  isUnforgiving?: boolean;
}

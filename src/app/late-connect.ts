import type { Shell } from "../commands/shell.ts";

/** Commands that neither name an action nor set any work going. */
const INERT = ["audit", "log", "report", "pending", "show", "state", "status", "usage", "whoami"];

/** For a process that ends with its command: loads no drop-in or server until one may be needed. */
export function connectingLate(shell: Shell, connect: () => Promise<unknown>): Shell {
  let connected: Promise<unknown> | undefined;
  return async function* (session, request) {
    const word = request.kind === "command" ? request.words[0]?.toLowerCase() : undefined;
    if (!INERT.includes(word ?? "") && request.kind !== "conversations") connected ??= connect();
    await connected;
    yield* shell(session, request);
  };
}

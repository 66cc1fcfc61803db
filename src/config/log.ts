import { pino } from "pino";
import pretty from "pino-pretty";
import { codeOf, messageOf } from "../domain/errors.ts";
import { currentLogContext, type Log } from "../domain/log.ts";

/** JSON lines, or readable ones on a terminal. */
export function createLog(level: string, stream: NodeJS.WritableStream & { isTTY?: boolean }): Log {
  const destination = stream.isTTY ? pretty({ destination: stream, singleLine: true }) : stream;
  return pino(
    {
      level,
      base: undefined,
      mixin: () => ({ ...currentLogContext() }),
      serializers: { err: describeError },
    },
    destination,
  );
}

/** Libraries hang requests, tokens and rows on their errors, so only these fields are kept. */
function describeError(error: unknown) {
  const stack = error instanceof Error ? error.stack : undefined;
  return { message: messageOf(error), code: codeOf(error), stack };
}

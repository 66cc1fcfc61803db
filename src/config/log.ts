import { pino } from "pino";
import pretty from "pino-pretty";
import { currentLogContext, type Log } from "../domain/log.ts";
import type { Mask } from "../domain/secrets.ts";
import { describeError } from "./log-error.ts";

/** JSON lines, or readable ones on a terminal. */
export function createLog(level: string, stream: NodeJS.WritableStream & { isTTY?: boolean }): Log {
  const destination = stream.isTTY ? pretty({ destination: stream, singleLine: true }) : stream;
  const serializers = { err: (described: unknown) => described };
  const logger = pino({ level, base: undefined, serializers }, destination);
  let mask: Mask = (text) => text;

  function masked(fields: object): object {
    const hide = (_key: string, value: unknown) =>
      typeof value === "string" ? mask(value) : value;
    return JSON.parse(JSON.stringify(fields, hide));
  }

  function at(name: "debug" | "info" | "warn" | "error") {
    return (fields: { err?: unknown }, message: string) => {
      if (!logger.isLevelEnabled(name)) return;
      const err = fields.err === undefined ? undefined : describeError(fields.err);
      logger[name](masked({ ...currentLogContext(fields.err), ...fields, err }), mask(message));
    };
  }

  return {
    debug: at("debug"),
    info: at("info"),
    warn: at("warn"),
    error: at("error"),
    hide(latest) {
      mask = latest;
    },
  };
}

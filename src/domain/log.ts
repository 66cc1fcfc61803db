import { AsyncLocalStorage } from "node:async_hooks";
import { newId } from "./ids.ts";

type LogMethod = (fields: object, message: string) => void;

/** Message text and secrets never go into `fields`. An error goes under `err`. */
export type Log = Record<"debug" | "info" | "warn" | "error", LogMethod>;

/** Where in the work a log line was written. */
export interface LogContext {
  requestId: string;
  project?: string;
  conversation?: string;
  agent?: string;
  intent?: string;
  stage?: string;
}

const context = new AsyncLocalStorage<LogContext>();

/** Every log line, audit event and post made inside `work` carries this request id. */
export function withRequestId<T>(id: string, work: () => T): T {
  return context.run({ requestId: id }, work);
}

export function withNewRequestId<T>(work: () => T): T {
  return withRequestId(newId(12), work);
}

export function currentRequestId(): string | undefined {
  return context.getStore()?.requestId;
}

/** Every later log line of this request carries these fields. */
export function noteForLog(fields: Omit<LogContext, "requestId">): void {
  Object.assign(context.getStore() ?? {}, fields);
}

export function currentLogContext(): LogContext | undefined {
  return context.getStore();
}

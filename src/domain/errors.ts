export type ErrorCode =
  | "bad_config"
  | "bad_usage"
  | "bad_action"
  | "bad_token"
  | "bot_unreachable"
  | "database_unreachable"
  | "database_locked"
  | "database_moved"
  | "database_too_new"
  | "move_failed"
  | "interrupted"
  | "port_unavailable"
  | "bad_secret";

/** A failure whose message tells an operator what happened and what to do. It needs no stack. */
export class SaysoError extends Error {
  override readonly name = "SaysoError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a Node, Postgres or SDK error. */
export function codeOf(error: unknown): unknown {
  return typeof error === "object" && error !== null && "code" in error ? error.code : undefined;
}

import type { Context } from "hono";
import { setCookie } from "hono/cookie";
import { sha256 } from "../../domain/json.ts";
import { CONSOLE_PATH, publicAddress, type Sso } from "../../identity/sso.ts";

export const SESSION_COOKIE = "sayso_session";

/** The page that was asked for, while its visitor fetches a link. */
export const RETURN_COOKIE = "sayso_return";

/** Each sign-in at the provider has its own, so that several tabs do not disturb each other. */
export function visitCookie(state: string): string {
  return `sayso_visit_${sha256(state).slice(0, 12)}`;
}

interface Cookie {
  name: string;
  value: string;
  /** Zero removes it. */
  seconds: number;
  path?: string;
}

/** `Lax`, since a link in chat and the provider's answer both arrive from another site. */
export function keepCookie(context: Context, { publicUrl }: Sso, cookie: Cookie): void {
  const { pathname, protocol } = new URL(publicAddress(publicUrl, cookie.path ?? CONSOLE_PATH));
  setCookie(context, cookie.name, cookie.value, {
    path: pathname,
    httpOnly: true,
    secure: protocol === "https:",
    sameSite: "Lax",
    maxAge: cookie.seconds,
  });
}

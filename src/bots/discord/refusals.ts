import { DiscordjsErrorCodes, GatewayCloseCodes } from "discord.js";
import { codeOf, messageOf, SaysoError } from "../../domain/errors.ts";
import { failureOf } from "./api.ts";
import { INTENT_FIX, NETWORK_FIX, TOKEN_FIX } from "./fixes.ts";

export function refusalFor(closeCode: number): SaysoError {
  if (closeCode === GatewayCloseCodes.AuthenticationFailed) return badToken();
  if (closeCode === GatewayCloseCodes.DisallowedIntents) {
    const message = `The Discord bot's Message Content intent is switched off. ${INTENT_FIX}`;
    return new SaysoError("bad_config", message);
  }
  const reason = GatewayCloseCodes[closeCode] ?? closeCode;
  return new SaysoError("bot_unreachable", `Discord closed its gateway for good (${reason}).`);
}

export function startErrorFor(error: unknown): SaysoError {
  const isToken = codeOf(error) === DiscordjsErrorCodes.TokenInvalid;
  if (isToken || failureOf(error).status === 401) return badToken();
  const message = `Could not connect to Discord (${messageOf(error)}). ${NETWORK_FIX}`;
  return new SaysoError("bot_unreachable", message, { cause: error });
}

function badToken(): SaysoError {
  return new SaysoError("bad_token", `Discord refused the bot's token. ${TOKEN_FIX}`);
}

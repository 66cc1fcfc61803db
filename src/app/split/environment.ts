import { parse } from "yaml";
import type { Config } from "../../config/config.ts";
import type { Variables } from "../../config/env.ts";
import { partFor } from "../../config/sides.ts";
import { VARIABLE } from "../../config/yaml.ts";

const GATEWAY_SECRETS = [
  "SLACK_BOT_TOKEN",
  "SLACK_APP_TOKEN",
  "SLACK_SIGNING_SECRET",
  "DISCORD_TOKEN",
  "OPENAI_API_KEY",
];

/** The names of the other side's secrets that this process has been given all the same. */
export function needlessSecrets({ only, text, secrets }: Config, variables: Variables): string[] {
  if (!only) return [];
  const file: unknown = parse(text, { merge: true });
  const needed = namesIn(partFor(only, file));
  const foreign = [...namesIn(file), ...(only === "executor" ? GATEWAY_SECRETS : [])];
  const shared = ["DATABASE_URL", "SAYSO_SECRET"];
  return secrets
    .map(({ name }) => name)
    .filter((name) => variables[name] && foreign.includes(name))
    .filter((name) => !needed.includes(name) && !shared.includes(name));
}

function namesIn(settings: unknown): string[] {
  return [...JSON.stringify(settings).matchAll(VARIABLE)].map(([, name = ""]) => name);
}

import { isPair, isScalar, parseDocument, visit } from "yaml";
import type { Secret } from "../domain/secrets.ts";
import type { Variables } from "./env.ts";
import { VARIABLE } from "./yaml.ts";

const OWN_SECRETS = [
  "DATABASE_URL",
  "SAYSO_SECRET",
  "SAYSO_SECRET_PREVIOUS",
  "METRICS_TOKEN",
  "SLACK_BOT_TOKEN",
  "SLACK_APP_TOKEN",
  "SLACK_SIGNING_SECRET",
  "DISCORD_TOKEN",
  "OPENAI_API_KEY",
];

/** The keys under which a variable is no secret. */
const PUBLIC_KEYS = [
  "channels",
  "workspace",
  "description",
  "timezone",
  "origin",
  "branch",
  "issuer",
];

function isPublic(keys: unknown[]): boolean {
  const key = String(keys.at(-1));
  const isOfModel = keys[0] === "model" || (keys[0] === "projects" && keys[2] === "model");
  // A server's address may hold a login or a key.
  return isOfModel ? key !== "apiKey" && key !== "baseUrl" : PUBLIC_KEYS.includes(key);
}

/** Sayso's own credentials, and the variables that the file reads. */
export function secretsOf(configText: string, variables: Variables): Secret[] {
  const names = new Set(OWN_SECRETS);
  visit(parseDocument(configText), {
    Scalar(_key, node, path) {
      const keys = path.filter(isPair).map(({ key }) => (isScalar(key) ? key.value : undefined));
      if (isPublic(keys)) return;
      for (const [, name = ""] of String(node.value).matchAll(VARIABLE)) names.add(name);
    },
  });
  return [...names].map((name) => ({ name, value: variables[name]?.trim() ?? "" }));
}

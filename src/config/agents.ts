import { z } from "zod";
import { ACCESS_WORDS, type AgentSettings, isAgentName } from "../domain/agent.ts";
import { didYouMean, oneLine } from "../domain/text.ts";
import { account, channel, oneOrMore } from "./values.ts";
import { mapping } from "./yaml.ts";

const ACCESS_ERROR = `must be one of ${ACCESS_WORDS.join(", ")}, or an account such as "slack:U0123456789".`;

const whoMayUse = z
  .string(ACCESS_ERROR)
  .trim()
  .transform((typed, context) => {
    const known = ACCESS_WORDS.find((word) => word === typed.toLowerCase());
    const who = known ?? account.safeParse(typed).data;
    if (who) return who;
    context.addIssue(ACCESS_ERROR + didYouMean(typed, ACCESS_WORDS));
    return z.NEVER;
  });

export const access = oneOrMore(whoMayUse)
  .refine((list) => list.length > 0, 'must name somebody, or be "nobody".')
  .refine((list) => list.length < 2 || !list.includes("nobody"), '"nobody" must stand alone.');

const settings = mapping({ access: access.optional(), channels: oneOrMore(channel).optional() });

/** A project's `agents`, by an agent's name or by `NAMESPACE/*`. */
export const agentSettings = z
  .record(z.string(), settings)
  .default({})
  .transform((byName, context) => {
    const all = new Map<string, AgentSettings>();
    for (const [typed, one] of Object.entries(byName)) {
      const key = typed.toLowerCase();
      const message = whyUnfit(key, one, all);
      if (message) context.addIssue({ code: "custom", path: [typed], message });
      all.set(key, one);
    }
    return all;
  });

function whyUnfit(key: string, { channels }: AgentSettings, earlier: Map<string, AgentSettings>) {
  if (!isAgentName(key.replace(/\/\*$/, "/any"))) {
    return `"${oneLine(key, 60)}" must be NAME, NAMESPACE/NAME or NAMESPACE/*.`;
  }
  if (earlier.has(key)) return "is listed twice.";
  if (channels && key.endsWith("*")) return "a channel belongs to one agent, not to a namespace.";
  for (const [name, other] of earlier) {
    const shared = channels?.find((address) => other.channels?.includes(address));
    if (shared) return `${shared} already belongs to the agent "${name}".`;
  }
  return undefined;
}

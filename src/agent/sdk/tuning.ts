import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Tuning } from "../../domain/agent.ts";
import type { Sdk, SdkAgent } from "./shapes.ts";

/** The `modelSettings` that are passed on, or that ask for what Sayso does anyway. */
const schema = z
  .strictObject({
    temperature: z.number(),
    topP: z.number(),
    frequencyPenalty: z.number(),
    presencePenalty: z.number(),
    parallelToolCalls: z.boolean(),
    maxTokens: z.int().positive(),
    // Sayso shows no reasoning, so a summary of it changes nothing.
    reasoning: z.strictObject({ effort: z.string().nullish(), summary: z.string().nullish() }),
    text: z.strictObject({ verbosity: z.string().nullish() }),
    toolChoice: z.literal("auto"),
    store: z.literal(false),
  })
  .partial();

/** What the agent asks of its model, or else the names of the settings that Sayso cannot keep to. */
export function tuningOf(sdk: Sdk, agent: SdkAgent): { tuning?: Tuning; refused: string[] } {
  const own = ownSettings(sdk, agent);
  const parsed = schema.safeParse(Object.fromEntries(own));
  if (!parsed.success) {
    const refused = own.filter(([key, value]) => !schema.safeParse({ [key]: value }).success);
    return { refused: refused.map(([key]) => key) };
  }
  const { reasoning, text, toolChoice: _auto, store: _off, ...same } = parsed.data;
  const reasoningEffort = reasoning?.effort ?? undefined;
  const verbosity = text?.verbosity ?? undefined;
  return { tuning: { ...same, reasoningEffort, verbosity }, refused: [] };
}

/** Less the ones that the SDK fills in for a model by itself. */
function ownSettings(sdk: Sdk, agent: SdkAgent): [string, unknown][] {
  const model = (typeof agent.model === "string" && agent.model) || undefined;
  const filled = agent.hasExplicitModelSettings() ? {} : sdk.getDefaultModelSettings(model);
  return Object.entries(agent.modelSettings).filter(
    ([key, value]) => value !== undefined && !isDeepStrictEqual(value, filled[key]),
  );
}

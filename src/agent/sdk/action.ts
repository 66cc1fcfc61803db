import {
  type Action,
  type ActionContext,
  defineAction,
  type JsonSchema,
  Refusal,
  type Risk,
} from "../../domain/action.ts";
import { newId } from "../../domain/ids.ts";
import { isJsonObject, type Json, type JsonObject } from "../../domain/json.ts";
import { halvesOf, outputOf } from "./invoke.ts";
import { optionsOfTool } from "./options.ts";
import { withoutRunner } from "./package.ts";
import type { CallDetails, RunContext, Sdk, SdkAgent, SdkTool } from "./shapes.ts";

/** What an SDK agent's tools and instructions find in `runContext.context`. */
export type SdkContext = Omit<ActionContext, "origin" | "signal">;

export function runContextOf(sdk: Sdk, { project, requester, place }: SdkContext): RunContext {
  return new sdk.RunContext(structuredClone({ project, requester, place }));
}

interface Placed {
  name: string;
  risk: Risk;
  /** The agent that a call is made for. */
  agentOf(context: ActionContext): SdkAgent;
}

/** The action for one function tool. It throws if the tool cannot be one, and says why. */
export function toolAction(sdk: Sdk, tool: SdkTool, placed: Placed): Action<JsonObject> {
  const options = optionsOfTool(tool);
  const { parse, execute } = halvesOf(sdk, tool, options);
  const summary = `Call "${tool.name}"`;

  async function admit(input: JsonObject, asked: ActionContext, callId: string) {
    const context = runContextOf(sdk, asked);
    const agent = placed.agentOf(asked);
    const { name, isEnabled = true } = tool;
    if (!(typeof isEnabled === "function" ? await isEnabled(context, agent) : isEnabled)) {
      throw new Refusal(`"${name}" is not enabled for this request.`);
    }
    const details: CallDetails = {
      toolCall: { type: "function_call", callId, name, arguments: JSON.stringify(input) },
      signal: asked.signal,
    };
    return { context, agent, details, parsed: await parse(context, details) };
  }

  return defineAction({
    name: placed.name,
    description: tool.description?.trim() || summary,
    risk: placed.risk === "read" && options?.needsApproval === true ? "write" : placed.risk,
    input: schemaOf(tool),
    timeout: tool.timeoutMs,

    preview: (input, asked) =>
      withoutRunner(async () => {
        const callId = newId();
        const { context, parsed } = await admit(input, asked, callId);
        const isGated = await tool.needsApproval?.(context, parsed, callId);
        return { summary, changes: [], risk: isGated ? "write" : undefined };
      }),

    run: (input, asked) =>
      withoutRunner(async () => {
        const { context, agent, details } = await admit(input, asked, asked.idempotencyKey);
        const call = { context, agent, toolCall: details.toolCall };
        const verdict = await sdk.runToolInputGuardrails({
          ...call,
          guardrails: tool.inputGuardrails,
        });
        if (verdict.type === "reject") throw new Refusal(verdict.message);
        asked.signal.throwIfAborted();
        const toolOutput = await execute(context, details);
        const guardrails = tool.outputGuardrails;
        return outputOf(await sdk.runToolOutputGuardrails({ ...call, guardrails, toolOutput }));
      }),
  });
}

/**
 * A strict schema requires every field, with null for one that is left out. Sayso's models are not
 * held to strict mode, and nor are people, so there null becomes the default.
 */
function schemaOf({ parameters, strict }: SdkTool): JsonSchema {
  return JSON.parse(JSON.stringify(parameters), (_key, schema: Json) => {
    if (!strict || !isJsonObject(schema) || !isJsonObject(schema.properties)) return schema;
    if (!Array.isArray(schema.required)) return schema;
    for (const property of Object.values(schema.properties).filter(isJsonObject)) {
      if (isNullable(property)) property.default ??= null;
    }
    return schema;
  });
}

function isNullable(schema: Json): boolean {
  if (!isJsonObject(schema)) return false;
  const { type, anyOf } = schema;
  return [type].flat().includes("null") || (Array.isArray(anyOf) && anyOf.some(isNullable));
}

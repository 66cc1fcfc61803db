import { Refusal, Stale, Uncertain } from "../../domain/action.ts";
import { messageOf } from "../../domain/errors.ts";
import {
  type CallDetails,
  fieldOf,
  type RunContext,
  type Sdk,
  type SdkTool,
  type ToolOptions,
} from "./shapes.ts";

/** What the SDK answers in place of a throw, unless a tool has an `errorFunction`. */
const SWALLOWED = "An error occurred while running the tool.";
const OUTCOMES = [Refusal.name, Stale.name, Uncertain.name];

type Step = (context: RunContext, details: CallDetails) => Promise<unknown>;

/** A tool's two halves. Each throws where the SDK would answer with an error's text. */
export interface Halves {
  /** The input as `execute` would get it. It runs nothing. */
  parse: Step;
  execute: Step;
}

export function halvesOf(sdk: Sdk, tool: SdkTool, options: ToolOptions | undefined): Halves {
  if (!options) return halvesOfHandMade(tool);
  // Sayso keeps the time itself, since it must know that a call was cut short.
  const bare = { ...options, name: tool.name, errorFunction: null, timeoutMs: undefined };
  const parser = sdk.tool({ ...bare, outputSchema: undefined, execute: (input) => input });
  const thrower = sdk.tool(bare);
  return {
    async parse(context, details) {
      const text = details.toolCall.arguments;
      try {
        return await parser.invoke(context, text, details);
      } catch (error) {
        throw new Refusal(whyInvalid(options.parameters, text) || messageOf(error));
      }
    },
    async execute(context, details) {
      try {
        return await thrower.invoke(context, details.toolCall.arguments, details);
      } catch (cause) {
        const isOutcome = cause instanceof Error && OUTCOMES.includes(cause.name);
        if (isOutcome || !options.errorFunction) throw cause;
        const said = await options.errorFunction(context, cause, details);
        throw new Error(typeof said === "string" ? said : JSON.stringify(said));
      }
    },
  };
}

/** Its `invoke` may wrap one from `tool()`, whose throw can then be told only by its text. */
function halvesOfHandMade(tool: SdkTool): Halves {
  return {
    parse: async (_context, { toolCall }) => JSON.parse(toolCall.arguments),
    async execute(context, details) {
      const output = await tool.invoke(context, details.toolCall.arguments, details);
      if (typeof output === "string" && output.startsWith(SWALLOWED)) throw new Error(SWALLOWED);
      return output;
    },
  };
}

/** The SDK does not say what was wrong with an input, so the schema is asked again. */
function whyInvalid(schema: unknown, text: string): string {
  const validate = fieldOf(fieldOf(schema, "~standard"), "validate");
  const issues = typeof validate === "function" && fieldOf(validate(JSON.parse(text)), "issues");
  if (!Array.isArray(issues)) return "";
  return (
    issues
      .map(({ path, message }) => `${path?.join(".") || "input"}: ${message}.`)
      // The SDK takes null for a field that was left out.
      .filter((problem) => !problem.includes("received null"))
      .join(" ")
  );
}

/** A result is text or JSON, so the SDK's images and files are named and left out. */
export function outputOf(returned: unknown): unknown {
  const texts = [returned].flat().map(textOfPart);
  return texts.length > 0 && !texts.includes(undefined) ? texts.join("\n") : returned;
}

function textOfPart(part: unknown): string | undefined {
  const type = fieldOf(part, "type");
  if (type !== "text" && type !== "image" && type !== "file") return undefined;
  const content = fieldOf(part, type);
  const others = Object.keys(Object(part)).filter(
    (key) => !["type", type, "detail", "mediaType", "providerData"].includes(key),
  );
  if (content === undefined || others.length > 0) return undefined;
  if (type === "text") return typeof content === "string" ? content : undefined;
  return `[The tool's ${type} was left out: Sayso passes on only text and JSON.]`;
}

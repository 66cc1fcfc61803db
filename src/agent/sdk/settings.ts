import { z } from "zod";
import { access } from "../../config/agents.ts";
import { channel, oneOrMore } from "../../config/values.ts";
import type { Risk } from "../../domain/action.ts";
import { didYouMean } from "../../domain/text.ts";
import { type Fault, quoted } from "./fault.ts";

const names = z.array(z.string(), "must be a list of tools' names").default([]);
const schema = z
  .strictObject({
    read: names,
    write: names,
    access: access.optional(),
    channels: oneOrMore(channel).optional(),
  })
  .prefault({});

const EXPORT = /\bsayso\s*[=:]/;
const EXAMPLE =
  'Its keys are read, write, access and channels, as in: export const sayso = { read: ["look_up"] };';

/** What `agent.ts` may export as `sayso`, beside its agent. */
export interface SdkSettings {
  read?: string[];
  write?: string[];
  access?: string | string[];
  channels?: string | string[];
}

export type Settings = z.infer<typeof schema>;

export function parseSettings(exported: unknown): { settings: Settings; faults: Fault[] } {
  const parsed = schema.safeParse(exported);
  if (parsed.success) return { settings: parsed.data, faults: [] };
  const faults = parsed.error.issues.map(({ path, message }): Fault => {
    const where = ["sayso", ...path].join(".");
    return {
      kind: "bad_export",
      message: `${where}: ${message.replace(/\.?$/, ".")}`,
      fix: EXAMPLE,
      clues: [EXPORT],
    };
  });
  return { settings: schema.parse({}), faults };
}

/** As for an MCP server: what a tool says of itself can never lower its risk. */
export function riskOf({ read, write }: Settings, tool: string): Risk {
  if (write.includes(tool)) return "write";
  return read.includes(tool) ? "read" : "destructive";
}

export function checkRisks({ read, write }: Settings, tools: string[]): Fault[] {
  const fault = (tool: string, message: string, fix: string): Fault => {
    const listed = new RegExp(`\\b(read|write)\\b.*${quoted(tool).source}`);
    return { kind: "bad_export", message, fix, clues: [listed, EXPORT] };
  };
  const choices = `Its function tools are: ${tools.join(", ") || "none"}.`;
  const unknown = [...read, ...write].filter((tool) => !tools.includes(tool));
  const twice = read.filter((tool) => write.includes(tool));
  return [
    ...unknown.map((tool) =>
      fault(
        tool,
        `\`sayso\` lists "${tool}", which is no tool.${didYouMean(tool, tools)}`,
        choices,
      ),
    ),
    ...twice.map((tool) =>
      fault(tool, `\`sayso\` lists "${tool}" under read and write.`, "Keep one of the two."),
    ),
  ];
}

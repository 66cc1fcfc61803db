import { compileInput } from "../../actions/input.ts";
import { ACTION_NAME, type ActionContext } from "../../domain/action.ts";
import { messageOf } from "../../domain/errors.ts";
import { toolName } from "../../domain/runner.ts";
import { toolAction } from "./action.ts";
import { quoted } from "./fault.ts";
import { optionsOfTool } from "./options.ts";
import { riskOf } from "./settings.ts";
import { fieldOf, isFunctionTool, type SdkAgent, type SdkTool } from "./shapes.ts";
import { refuse, slugOf, type Translation } from "./translation.ts";
import { otherTool, unsupportedInTool } from "./unsupported.ts";
import { loanOf } from "./use-action.ts";

/** An action that an agent may call, and what its model calls it. */
export interface Offer {
  action: string;
  tool: string;
  isLent?: boolean;
}

/** What one entry of an agent's `tools` offers. Nothing if it is turned off, or has a fault. */
export function offerOf(work: Translation, agent: SdkAgent, tool: unknown): Offer | undefined {
  const loan = loanOf(tool);
  if (loan) return offerOfLoan(work, agent, loan);
  if (isFunctionTool(tool)) return offerOfTool(work, agent, tool);

  const subject = `The agent "${agent.name}"`;
  const near = [agent.name];
  const type = fieldOf(tool, "type");
  if (typeof type === "string" && type !== "function") {
    refuse(work, [otherTool(tool)], { subject, near });
  } else {
    const message = `${subject} has something in \`tools\` that is no tool.`;
    const fix = "Make each one with tool() or useAction().";
    work.faults.push({ kind: "bad_export", message, fix, clues: [/\btools\b/], near });
  }
  return undefined;
}

function offerOfLoan(
  work: Translation,
  agent: SdkAgent,
  { name, changed }: { name: unknown; changed: string[] },
): Offer | undefined {
  const call = `useAction(${JSON.stringify(name)})`;
  const near = [agent.name];
  const clues = [quoted(String(name)), "useAction("];
  if (typeof name !== "string" || !ACTION_NAME.test(name)) {
    const fix = 'Give one exact name, such as "files.read". `sayso actions` lists them.';
    work.faults.push({ kind: "bad_export", message: `${call} names no action.`, fix, clues, near });
    return undefined;
  }
  const fix = "Leave it as it is. A policy rule in sayso.yaml can tighten the action.";
  const features = changed.map((key) => ({ what: `its own \`${key}\``, fix, clues }));
  refuse(work, features, { subject: call, near });
  return { action: name, tool: toolName(name), isLent: true };
}

function offerOfTool(work: Translation, agent: SdkAgent, tool: SdkTool): Offer | undefined {
  const isNew = !work.tools.has(tool);
  const key = work.tools.get(tool) ?? keyOf(work, agent, tool);
  work.tools.set(tool, key);
  if (tool.isEnabled === false || optionsOfTool(tool)?.isEnabled === false) return undefined;
  const action = `${work.name.replaceAll("/", ".")}.${key}`;
  if (isNew) addAction(work, tool, { agent, action, key });
  return { action, tool: tool.name };
}

/** Where two agents have different tools of one name, the later one's has its agent's in front. */
function keyOf({ tools }: Translation, agent: SdkAgent, { name }: SdkTool): string {
  const isTaken = (key: string) => [...tools.values()].map(toolName).includes(toolName(key));
  if (!isTaken(name)) return name;
  return `${slugOf(agent.name, (slug) => isTaken(`${slug}.${name}`))}.${name}`;
}

function addAction(
  work: Translation,
  tool: SdkTool,
  { agent, action: name, key }: { agent: SdkAgent; action: string; key: string },
): void {
  const subject = `The tool "${tool.name}"`;
  const near = [agent.name, tool.name];
  refuse(work, unsupportedInTool(tool), { subject, near });
  const agentOf = ({ origin }: ActionContext) =>
    [...work.agents].find(([, definition]) => definition === origin.agent)?.[0] ?? agent;
  try {
    const action = toolAction(work.sdk, tool, { name, risk: riskOf(work.settings, key), agentOf });
    compileInput(action.input);
    work.actions.push(action);
  } catch (error) {
    const message = `${subject} cannot be an action: ${messageOf(error).replace(/\.?$/, ".")}`;
    const fix = "Correct its name, `parameters` or `timeoutMs`, or the name of the agent's folder.";
    work.faults.push({ kind: "bad_export", message, fix, clues: [], near });
  }
}

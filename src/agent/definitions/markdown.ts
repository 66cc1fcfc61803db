import { type AgentDefinition, DEFAULT_AGENT, isAgentName } from "../../domain/agent.ts";
import type { DropInReader } from "../../domain/drop-in.ts";
import { countOf } from "../../domain/text.ts";
import { type Problem, readFrontMatter } from "./front-matter.ts";

const LONGEST_INSTRUCTIONS = 100_000;

/** `agent.md`: instructions, under optional front matter. */
export const markdownAgentReader: DropInReader = {
  patterns: ["agents/**/agent.md"],
  source: "drop-in",
  async read({ name: file, text }) {
    const refuse = (...problems: Problem[]) => ({
      errors: problems.map((problem) => ({ file, ...problem })),
    });
    const name = file.split("/").slice(1, -1).join("/").normalize();
    const misnamed = whyMisnamed(name);
    if (misnamed) return refuse({ line: 1, ...misnamed });

    const parts = readFrontMatter(text);
    if ("problems" in parts) return refuse(...parts.problems);
    const { settings, body, channelsLine } = parts;
    const unfit = whyUnfit(body);
    const lastLine = text.trimEnd().split("\n").length;
    if (unfit) return refuse({ kind: "bad_export", line: lastLine, ...unfit });

    const instructions = async () => body;
    const agent: AgentDefinition = {
      ...settings,
      name,
      file,
      channelsLine,
      instructions,
      handoffs: [],
    };
    return { actions: [], agents: [agent] };
  },
};

function whyMisnamed(name: string): Omit<Problem, "line"> | undefined {
  if (name.toLowerCase() === DEFAULT_AGENT) {
    const message = `"${DEFAULT_AGENT}" is the name of Sayso's own agent.`;
    return { kind: "duplicate_name", message, fix: "Give the folder another name." };
  }
  if (isAgentName(name)) return undefined;
  return {
    kind: "bad_export",
    message: "Its folder does not give it a name that people could ask for.",
    fix: "Save it as agents/NAME/agent.md or agents/NAMESPACE/NAME/agent.md. Each is up to 40 letters, digits, `-` and `_`.",
  };
}

function whyUnfit(body: string): Pick<Problem, "message" | "fix"> | undefined {
  if (body === "") {
    const fix = "Write what the agent is for and how it should work, below any front matter.";
    return { message: "It has no instructions.", fix };
  }
  if (body.length <= LONGEST_INSTRUCTIONS) return undefined;
  return {
    message: `Its instructions are over the limit of ${countOf(LONGEST_INSTRUCTIONS, "character")}.`,
    fix: "Move reference material into the workspace, where the agent can read it.",
  };
}

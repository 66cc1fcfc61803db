import type { Finding } from "../../domain/finding.ts";
import { connectModel } from "./connect.ts";
import type { ModelSettings, Tool } from "./model.ts";

// Long enough for a local server to load its model.
const USUAL_TIMEOUT_MS = 60_000;

const PING: Tool = {
  name: "ping",
  description: "Confirms that tool calls work.",
  parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
};

/** Makes one tiny request, to learn whether the model answers and can call a tool. */
export async function checkModel(settings: ModelSettings, subject = "Model"): Promise<Finding[]> {
  const timeout = settings.timeout ?? USUAL_TIMEOUT_MS;
  const result = await connectModel({ ...settings, timeout }, []).respond({
    system: "This is a connection test. Answer only by calling a tool.",
    transcript: [{ role: "user", text: 'Call ping with the word "hello".' }],
    tools: [PING],
    signal: new AbortController().signal,
  });
  if (result.kind === "failed") {
    return [{ level: "problem", subject, message: result.message, fix: result.fix }];
  }

  const api = settings.api === "chat" ? "Chat Completions" : "the Responses API";
  const answers = `${settings.name} answers over ${api}`;
  if (result.kind === "cut_off") {
    const message = `${answers}, but even a short answer was cut off.`;
    const fix =
      "Raise maxTokens or the server's limit on output tokens, or check its content filter.";
    return [{ level: "warning", subject, message, fix }];
  }
  if (!result.entry.calls.some((call) => call.name === PING.name)) {
    const message = `${answers}, but did not call the tool that it was asked to.`;
    const fix =
      "Choose a model that can call tools. vLLM also needs --enable-auto-tool-choice and " +
      "--tool-call-parser, and llama.cpp needs --jinja.";
    return [{ level: "warning", subject, message, fix }];
  }
  return [{ level: "ok", subject, message: `${answers} and calls tools.` }];
}

import { USUAL_HISTORY_TOKENS } from "../../../src/agent/model/model.ts";
import { callsOf, INPUT_TOKENS, OUTPUT_TOKENS } from "../../agent/model/stand-in/answers.ts";
import { pairingFaults } from "../../agent/model/stand-in/rules.ts";

const KNOWN = ["text", "chunks", "calls"];

/**
 * A model that is a function. As the stand-in for a server does, it answers with the scripted
 * replies in order, and then with the function. It has no wire, and so none of a wire's faults.
 */
export function stubModel() {
  const requests = [];
  const violations = [];
  const scripted = [];
  let respond = () => "Done.";

  async function answer({ system, transcript, tools, onText }) {
    const messages = transcript.map(({ role, text }) => ({ role, text }));
    const names = tools.map(({ name }) => name);
    // `body` holds all that a server would be sent.
    const body = { system, tools, transcript: structuredClone(transcript) };
    const seen = { system, tools: names, messages, last: messages.at(-1), body };
    requests.push(seen);
    violations.push(...pairingFaults(transcript.map((entry) => ({ calls: [], ...entry }))));

    const given = scripted.shift() ?? (await respond(seen));
    const reply = typeof given === "string" ? { text: given } : given;
    const unknown = Object.keys(reply).filter((key) => !KNOWN.includes(key));
    violations.push(...unknown.map((key) => `Only a model server can answer with "${key}".`));
    let text = "";
    for (const chunk of reply.chunks ?? [reply.text ?? ""]) {
      if (typeof chunk !== "string") await chunk;
      else if (chunk) {
        text += chunk;
        onText?.(text);
      }
    }
    const entry = { role: "assistant", text, calls: callsOf(reply) };
    const usage = { inputTokens: INPUT_TOKENS, outputTokens: OUTPUT_TOKENS };
    return { kind: "complete", entry, usage };
  }

  const model = {
    historyTokens: USUAL_HISTORY_TOKENS,
    respond(request) {
      const { signal } = request;
      return new Promise((resolve, reject) => {
        signal.throwIfAborted();
        signal.addEventListener("abort", () => reject(signal.reason));
        answer(request).then(resolve, (error) => {
          violations.push(`The stub could not answer: ${error}`);
          reject(error);
        });
      });
    },
  };

  return {
    models: { modelFor: () => model, nameFor: () => "stub" },
    requests,
    violations,
    script(...replies) {
      scripted.push(...replies);
    },
    respondWith(given) {
      respond = given;
    },
    /** Forgets its requests, and how it was told to answer. */
    forget() {
      requests.length = 0;
      scripted.length = 0;
      respond = () => "Done.";
    },
    close() {},
  };
}

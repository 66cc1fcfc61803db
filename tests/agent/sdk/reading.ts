import * as sdk from "@openai/agents";
import { createRunner } from "../../../dist/actions/runner.js";
import { sdkReader } from "../../../dist/agent/sdk/reader.js";
import { useAction, z } from "../../../dist/index.js";

export const FILE = "agents/shop/desk/agent.ts";
export const OLGA = { person: "p1", account: "slack:U0OLGA", name: "Olga" };

/** Reads a file whose exports are what `load` gives. */
export function read(load, overrides = {}) {
  const loadPackage = async () => sdk;
  return sdkReader.read({
    name: FILE,
    text: "",
    load: async () => load(),
    loadPackage,
    ...overrides,
  });
}

/** Reads a file of these lines, which have the SDK, `z` and `useAction` in scope. */
export function readLines(lines, scope = {}) {
  const text = lines.join("\r\n");
  const names = { ...sdk, z, useAction, ...scope };
  const body = text
    .replace("export default", "exports.default =")
    .replace("export const ", "exports.");
  const run = new Function(...Object.keys(names), "exports", `return (async () => {${body}\n})()`);
  async function load() {
    const exports = {};
    await run(...Object.values(names), exports);
    return exports;
  }
  return read(load, { text });
}

/** The action for one tool, driven as the engine drives it. */
export async function actionFor(tool, sayso = undefined) {
  const agent = new sdk.Agent({ name: "Desk", tools: [tool] });
  const { actions, errors } = await read(() => ({ default: agent, sayso }));
  if (errors) throw new Error(JSON.stringify(errors));
  const runner = createRunner(actions, { mask: (text) => text });
  const [info] = runner.actions;
  const stepOf = (input) => ({
    action: info.name,
    input,
    project: "ops",
    requester: OLGA,
    origin: { kind: "chat" },
  });
  const preview = (input = {}) => runner.preview(stepOf(input), [], new AbortController().signal);
  async function run(input = {}, signal = new AbortController().signal) {
    const shown = await preview(input);
    if (shown.kind !== "previewed") return shown;
    return runner.run({ ...stepOf(input), intent: "i1", approved: shown.preview }, { signal });
  }
  return { info, preview, run };
}

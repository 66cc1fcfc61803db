// `tool()` and `handoff()` keep their options in a closure, and what they return does not tell a
// throw from a result, nor whether a handoff runs code. The inspector reads a closure without
// running any of it. Its session is inside this process, and opens no port.
import { createRequire } from "node:module";
import { fieldOf, type Sdk, type SdkHandoff, type SdkTool, type ToolOptions } from "./shapes.ts";

const PASSAGE = "sayso.sdk.closure";

/** Whether this Node and this version of the SDK let both be read. No agent loads otherwise. */
export function canReadOptions(sdk: Sdk): boolean {
  const parameters = { type: "object", properties: {}, required: [], additionalProperties: false };
  const probe = () => {};
  try {
    const tool = sdk.tool({ name: "probe", parameters, execute: probe, errorFunction: probe });
    const handoff = sdk.handoff(new sdk.Agent({ name: "Probe" }), { onHandoff: probe });
    const options = optionsOfTool(tool);
    const onHandoff = fieldOf(optionsOfHandoff(handoff), "onHandoff");
    return [options?.execute, options?.errorFunction, onHandoff].every((seen) => seen === probe);
  } catch {
    return false;
  }
}

/** Undefined for a tool whose `invoke` was not made by `tool()`. */
export function optionsOfTool({ invoke }: SdkTool): ToolOptions | undefined {
  const options = captured(invoke, { maker: "tool", variable: "options" });
  return isToolOptions(options) ? options : undefined;
}

function isToolOptions(value: unknown): value is ToolOptions {
  return typeof fieldOf(value, "execute") === "function";
}

/** Undefined for a handoff whose `onInvokeHandoff` was not made by `handoff()`. */
export function optionsOfHandoff({ onInvokeHandoff }: SdkHandoff): unknown {
  return captured(onInvokeHandoff, { maker: "handoff", variable: "config" });
}

/** A variable of the function `maker`, as `inner`, which it made, sees it. */
function captured(inner: unknown, { maker, variable }: { maker: string; variable: string }) {
  // Not at the top, since the import throws in a Node that was built without it.
  const inspector: typeof import("node:inspector") = createRequire(import.meta.url)(
    "node:inspector",
  );
  const session = new inspector.Session();
  const passage: { inner: unknown; found?: unknown } = { inner };
  const reach = `globalThis[Symbol.for("${PASSAGE}")]`;

  // A session in its own thread answers before `post` returns.
  function ask(method: string, parameters: object): unknown {
    let answer: unknown;
    session.post(method, parameters, (_error, result) => {
      answer = result;
    });
    return answer;
  }

  function propertyOf(remote: unknown, matches: (property: unknown) => boolean): unknown {
    const objectId = fieldOf(remote, "objectId");
    const answer = objectId && ask("Runtime.getProperties", { objectId, ownProperties: true });
    const lists = [fieldOf(answer, "result"), fieldOf(answer, "internalProperties")];
    return fieldOf(lists.flat().find(matches), "value");
  }

  const named = (name: string) => (property: unknown) => fieldOf(property, "name") === name;
  const isMakers = (scope: unknown) =>
    fieldOf(fieldOf(scope, "value"), "description") === `Closure (${maker})`;

  session.connect();
  Reflect.set(globalThis, Symbol.for(PASSAGE), passage);
  try {
    const remote = fieldOf(ask("Runtime.evaluate", { expression: `${reach}.inner` }), "result");
    const scope = propertyOf(propertyOf(remote, named("[[Scopes]]")), isMakers);
    const objectId = fieldOf(propertyOf(scope, named(variable)), "objectId");
    const functionDeclaration = `function () { ${reach}.found = this; }`;
    if (objectId) ask("Runtime.callFunctionOn", { objectId, functionDeclaration });
    return passage.found;
  } finally {
    Reflect.deleteProperty(globalThis, Symbol.for(PASSAGE));
    session.disconnect();
  }
}

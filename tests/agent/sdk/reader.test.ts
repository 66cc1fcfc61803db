import * as sdk from "@openai/agents";
import { Agent, handoff, tool } from "@openai/agents";
import { RealtimeAgent } from "@openai/agents/realtime";
import { expect, it, vi } from "vitest";
import { useAction, z } from "../../../dist/index.js";
import { FILE, OLGA, read, readLines } from "./reading.ts";

const toolNamed = (name, options = {}) =>
  tool({ name, description: name, parameters: z.object({}), execute: () => name, ...options });

it("turns agents that hand off in a circle into definitions, each with only its own tools", async () => {
  const shared = toolNamed("note");
  const refunds = new Agent({
    name: "Refund Desk",
    handoffDescription: "Pays back.",
    model: "gpt-5.4",
    tools: [shared, toolNamed("look_up")],
  });
  const desk = new Agent({
    name: "Desk",
    instructions: ({ context }, { name }) => `${name} helps ${context.requester.name}.`,
    tools: [
      shared,
      toolNamed("look_up"),
      toolNamed("off", { isEnabled: false }),
      useAction("files.read"),
    ],
    handoffs: [refunds, handoff(new Agent({ name: "Closed" }), { isEnabled: false })],
  });
  refunds.handoffs.push(handoff(desk, { toolNameOverride: "back", isEnabled: true }));

  const sayso = { read: ["look_up"], write: ["note"], access: "Admin", channels: "slack:C0DESK" };
  const { agents, actions } = await read(() => ({ desk, sayso }));
  expect(actions.map(({ name, risk }) => `${name} ${risk}`)).toEqual([
    "shop.desk.note write",
    "shop.desk.look_up read",
    "shop.desk.refund_desk.look_up destructive",
  ]);
  expect(agents).toMatchObject([
    {
      name: "shop/desk",
      model: undefined,
      access: ["admin"],
      channels: ["slack:C0DESK"],
      actions: ["shop.desk.note", "shop.desk.look_up", "files.read"],
      handoffs: [{ tool: "transfer_to_Refund_Desk", agent: "shop/desk:refund_desk" }],
    },
    {
      name: "shop/desk:refund_desk",
      model: "gpt-5.4",
      innerTo: "shop/desk",
      toolNames: { "shop.desk.note": "note", "shop.desk.refund_desk.look_up": "look_up" },
      handoffs: [{ tool: "back", agent: "shop/desk" }],
    },
  ]);
  expect(await agents[0].instructions({ requester: OLGA })).toBe("Desk helps Olga.");
});

const TOOL = 'name: "pay", description: "Pays.", parameters: z.object({}), execute: effect';
const inAgent = (line) => [
  'const other = new Agent({ name: "Other", model: "small", tools: [] });',
  'export default new Agent({ name: "Desk",',
  `  ${line},`,
  "});",
];
const inTool = (option) => inAgent(`tools: [tool({ ${TOOL}, ${option} })]`);
const after = (line) => [
  'const desk = new Agent({ name: "Desk" });',
  "",
  line,
  "export default desk",
];

it.each([
  ['hosted tool "web_search"', inAgent("tools: [webSearchTool()]")],
  ['hosted tool "file_search"', inAgent('tools: [fileSearchTool("store")]')],
  ['hosted tool "code_interpreter"', inAgent("tools: [codeInterpreterTool()]")],
  ['hosted tool "image_generation"', inAgent("tools: [imageGenerationTool()]")],
  ['hosted tool "tool_search"', inAgent("tools: [toolSearchTool()]")],
  ["hosted_mcp", inAgent('tools: [hostedMcpTool({ serverLabel: "a", connectorId: "b" })]')],
  ["computer tool", inAgent("tools: [computerTool({ computer: effect })]")],
  ["shell tool", inAgent("tools: [shellTool({ shell: { run: effect } })]")],
  ["apply_patch tool", inAgent("tools: [applyPatchTool({ editor: {} })]")],
  ["asTool", inAgent("tools: [other.asTool({})]")],
  ["mcpServers", inAgent("mcpServers: [{ connect: effect }]")],
  ["inputGuardrails", inAgent('inputGuardrails: [{ name: "a", execute: effect }]')],
  ["outputGuardrails", inAgent('outputGuardrails: [{ name: "a", execute: effect }]')],
  ["outputType", inAgent("outputType: z.object({})")],
  ["prompt", inAgent('prompt: { promptId: "a" }')],
  ["toolUseBehavior", inAgent('toolUseBehavior: "stop_on_first_tool"')],
  ["a Model object", inAgent("model: { getResponse: effect }")],
  ["(toolChoice)", inAgent('modelSettings: { temperature: 0, toolChoice: "required" }')],
  ["(store)", after("desk.modelSettings.store = true;")],
  ['hook on "agent_start"', after('desk.on("agent_start", effect);')],
  ["getAllTools", after("desk.getAllTools = effect;")],
  ["voice", inAgent('handoffs: [new RealtimeAgent({ name: "Voice", voice: "ash" })]')],
  ["onHandoff", inAgent("handoffs: [handoff(other, { onHandoff: effect })]")],
  ["inputFilter", inAgent("handoffs: [handoff(other, { inputFilter: effect })]")],
  ["isEnabled", inAgent("handoffs: [handoff(other, { isEnabled: effect })]")],
  ["isEnabled", inAgent("handoffs: [handoff(other).clone({ isEnabled: effect })]")],
  ["code of its own", inAgent("handoffs: [new Handoff(other, effect)]")],
  ["deferLoading", inTool("deferLoading: true")],
  ["providerData", inTool("providerData: { a: 1 }")],
  ["allowedCallers", inTool('allowedCallers: ["programmatic"]')],
  ["customDataExtractor", inTool("customDataExtractor: effect")],
  ["timeoutErrorFunction", inTool("timeoutMs: 5, timeoutErrorFunction: effect")],
  [
    "toolNamespace",
    inAgent(`tools: toolNamespace({ name: "a", description: "b", tools: [tool({ ${TOOL} })] })`),
  ],
  [
    "own `needsApproval`",
    inAgent('tools: [{ ...useAction("files.read"), needsApproval: effect }]'),
  ],
  ["run()", after('await run(desk, "hello").catch(() => {});')],
])("refuses %s on its line, and runs none of it", async (words, lines) => {
  const effect = vi.fn();
  expect(await readLines(lines, { effect, RealtimeAgent })).toEqual({
    errors: [
      {
        kind: "unsupported",
        file: FILE,
        line: 3,
        message: expect.stringContaining(words),
        fix: expect.stringMatching(/\.$/),
      },
    ],
  });
  expect(effect).not.toHaveBeenCalled();
});

const configured = (value) => [
  `const pay = tool({ ${TOOL} });`,
  'export default new Agent({ name: "Desk", tools: [pay] });',
  `export const sayso = ${value};`,
];

it.each([
  ["bad_export", "exports no Agent", ["", "", 'export default { name: "Desk" };']],
  ["bad_export", "no tool", inAgent("tools: [effect]")],
  ["bad_export", "no handoff", inAgent("handoffs: [{}]")],
  ["bad_export", "names no action", inAgent('tools: [useAction("files.*")]')],
  ["bad_export", "timeout", inTool("timeoutMs: 2e9")],
  [
    "bad_export",
    "models refuse",
    inAgent('handoffs: [handoff(other, { toolNameOverride: "a b" })]'),
  ],
  ["duplicate_name", '"pay"', inAgent(`tools: [tool({ ${TOOL} }), tool({ ${TOOL} })]`)],
  ["bad_export", 'Did you mean "pay"', configured('{ read: ["pai"] }')],
  ["bad_export", "under read and write", configured('{ read: ["pay"], write: ["pay"] }')],
  ["bad_export", "sayso.access", configured('{ access: "admins" }')],
  ["bad_export", "reads", configured('{ reads: ["pay"] }')],
])("reports a %s that says %s", async (kind, words, lines) => {
  const { errors } = await readLines(lines, { effect: vi.fn() });
  expect(errors).toMatchObject([{ kind, line: 3, message: expect.stringContaining(words) }]);
});

it.each(["Sayso", "my desk", "2nd"])("refuses a folder called %s", async (folder) => {
  const { errors } = await read(() => ({}), { name: `agents/${folder}/agent.ts` });
  expect(errors[0].fix).toContain("the folder");
});

it("does not guess among several exported agents", async () => {
  const { errors } = await read(() => ({
    a: new Agent({ name: "A" }),
    b: new Agent({ name: "B" }),
  }));
  expect(errors[0].message).toContain("several agents");
});

const hidingOptions = (options) => ({ ...tool(options), invoke: () => "" });

it.each([
  ["is too old", { Agent }],
  ["keeps a tool's options elsewhere", { ...sdk, tool: hidingOptions }],
  ["keeps a handoff's options elsewhere", { ...sdk, handoff: (agent) => handoff(agent) }],
])("loads nothing, and gives the install command, if the package %s", async (_, installed) => {
  const text = '// The desk.\nimport { Agent } from "@openai/agents";\nexport default desk;';
  const { errors } = await read(() => ({}), { text, loadPackage: async () => installed });
  expect(errors).toMatchObject([{ kind: "missing_dependency", line: 2 }]);
  expect(errors[0].fix).toContain("npm install @openai/agents@0.20");
});

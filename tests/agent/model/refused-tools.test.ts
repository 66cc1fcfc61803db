import { describe, expect, it } from "vitest";
import { defineAction } from "../../../dist/index.js";
import { call, RAISE_TIMEOUT, setUpTeam } from "../../support/team.ts";
import { APIS, session } from "./session.ts";

const tools = ["first", "odd", "odd_one", "last"].map((name) => ({
  name,
  description: "A tool.",
  parameters: { type: "object", properties: {} },
}));
const refusal = (error, status = 400) => ({ status, body: { error } });

describe.each(APIS)("a refusal over %s", (api) => {
  it.each([
    ["OpenAI", refusal({ message: "Invalid schema for function 'odd': 'x' is not a 'regex'." })],
    [
      "OpenAI, with a parameter that is named like a tool",
      refusal({ message: "Invalid schema for function 'odd': In context=('properties', 'last')." }),
    ],
    ["OpenAI, by place", refusal({ message: "Too long.", param: "tools[1].function.description" })],
    ["Anthropic", refusal({ message: "tools.1.custom.input_schema: JSON schema is invalid." })],
    [
      "Gemini",
      {
        status: 400,
        body: [
          { error: { message: "* tools[0].function_declarations[1].parameters: missing field." } },
        ],
      },
    ],
    [
      "Vertex",
      refusal({ message: "Unable to submit request because `odd` functionDeclaration is bad." }),
    ],
    ["a template", refusal({ message: "Could not render the parameters of tool odd." }, 500)],
  ])("in the words of %s costs only the tool that it names", async (_who, reply) => {
    const { server, ask } = await session(api, reply, "Hello.");
    const heard = [];
    const onRefusedTools = async (refused) => heard.push(...refused.map(({ name }) => name));
    expect(await ask({ tools, onRefusedTools })).toMatchObject({ entry: { text: "Hello." } });
    expect(server.requests[1].tools).toEqual(["first", "odd_one", "last"]);
    expect(server.requests[1].system).toMatch(/out of order.*: odd\./);
    expect(heard).toEqual(["odd"]);
  });

  it.each([
    "Tool call validation failed: parameters for tool odd did not match schema.",
    "The first message is odd, and its parameters are too.",
    "tools[9] is not there.",
    'Failed to parse input at pos 47: {"type": "function", "name": "odd", "parameters": {}}',
    "Failed to parse input at pos 0: The schema of tool odd is in tools[1].",
  ])("that blames no definition costs no tool: %s", async (message) => {
    const { server, ask } = await session(api, refusal({ message }));
    expect(await ask({ tools })).toMatchObject({ fault: "bad_request" });
    expect(server.requests).toHaveLength(1);
  });

  it("that blames every tool in turn fails the request", async () => {
    const { server, ask } = await session(api);
    const unknown = refusal({ message: "Unknown parameter: 'tools[0].type'." });
    server.respondWith(({ tools: offered }) => (offered.length > 0 ? unknown : "Hello."));
    expect(await ask({ tools })).toMatchObject({
      fault: "bad_request",
      message: expect.stringContaining("tools[0].type"),
    });
  });
});

it("goes on without refused tools, tells the admins once, and does not offer them again", async () => {
  const team = await setUpTeam({
    platform: "slack",
    project: ({ chat }) => ({ adminChannel: chat.channel("admins") }),
  });
  const said = "Invalid schema for function";
  team.model.respondWith(({ tools: offered }) => {
    const odd = ["files_search", "files_list"].find((name) => offered.includes(name));
    return odd ? { status: 400, message: `${said} '${odd}'.` } : RAISE_TIMEOUT;
  });
  const ask = () => team.cardAfter(() => team.chat.say({ from: "olga", text: "raise it" }));
  await ask();
  const notice = await team.sees(said);
  expect(notice).toMatchObject({ channel: "admins" });
  expect(notice.text).toContain("files_search, files_list");
  await ask();
  expect(team.model.requests).toHaveLength(4);

  await team.stop();
  await team.start();
  await ask();
  await team.stop();
  expect(team.chat.posts.filter(({ text }) => text.includes(said))).toEqual([notice]);
});

it("takes a parameter under the name that it was offered by, and checks the whole schema", async () => {
  const list = { type: "array", items: { type: "string", pattern: "^\\p{L}+$" } };
  const tag = defineAction({
    name: "tag",
    description: "Tags.",
    risk: "write",
    input: { type: "object", properties: { "tags[]": list }, required: ["tags[]"] },
    run: () => "tagged",
  });
  const team = await setUpTeam({ platform: "slack", actions: [tag] });
  team.model.respondWith(({ body, last }) => {
    const { parameters } = body.tools.find((one) => one.function.name === "tag").function;
    return call("tag", { [parameters.required[0]]: [last.role === "tool" ? "é" : "1"] });
  });
  const card = await team.cardAfter(() => team.chat.say({ from: "olga", text: "tag it" }));
  expect(team.model.requests[1].last.text).toContain("must match pattern");
  expect(card.text).toMatch(/tags\[\].*é/s);
});

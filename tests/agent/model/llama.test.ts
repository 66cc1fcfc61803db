import { readFileSync } from "node:fs";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { checkModel } from "../../../src/agent/doctor.ts";
import { portableInput } from "../../../src/domain/portable.ts";
import { installServers, recipe, setUpTracker } from "../../actions/mcp/rig.ts";
import { TOOLS } from "../../actions/mcp/tracker.mjs";
import { UNUSUAL_TOOLS } from "../../actions/mcp/unusual-tools.ts";
import { inputSchemas } from "../../domain/schemas.ts";
import { setUpActions } from "../../support/actions.ts";
import { scratchFolder } from "../../support/executable.ts";
import { hasLlama, startLlama } from "../../support/llama.ts";
import { startModel } from "../../support/model.ts";
import { call, eventually, RAISE_TIMEOUT, setUpTeam } from "../../support/team.ts";
import { violationsIn } from "./stand-in/rules.ts";

const user = { role: "user", content: "Hello" };
const calling = { id: "abcdefghi", type: "function", function: { name: "a", arguments: "{}" } };
const called = [
  { role: "assistant", tool_calls: [calling] },
  { role: "tool", tool_call_id: calling.id, content: "ok" },
];
const takes = (value) => ({ type: "object", properties: { value } });
const requestWith = (messages, ...schemas) => ({
  model: "local",
  messages,
  tools: schemas.map((parameters, index) => ({
    type: "function",
    function: { name: `tool${index}`, description: "A tool.", parameters },
  })),
});

describe.skipIf(!hasLlama)("a real llama-server", () => {
  let llama;
  beforeAll(async () => {
    llama = await startLlama();
  });
  afterAll(() => llama?.stop());
  const judge = (body) => llama.judge("/v1/chat/completions", body);

  it.each([
    ["a Unicode class", [user], { type: "string", pattern: "^\\p{L}+$" }, "400"],
    ["an unanchored pattern", [user], { type: "string", pattern: "a" }, "400"],
    ["a class of word characters", [user], { type: "string", pattern: "^\\w+$" }, "grammar"],
    ["a great length", [user], { type: "string", maxLength: 10_000 }, "grammar"],
    ["a property called $ref", [user], { type: "object", properties: { $ref: {} } }, "500"],
    ["two messages in a row", [user, user], { type: "string" }, "alternate"],
    ["a message after a result", [user, ...called, user], { type: "string" }, "alternate"],
  ])("refuses %s, and so does the stand-in", async (_what, messages, value, words) => {
    const body = requestWith(messages, takes(value));
    expect(await judge(body)).toContain(words);
    expect(violationsIn("chat", body)).not.toEqual([]);
  });

  it("takes any schema, once it is converted", async () => {
    const several = fc.array(inputSchemas, { minLength: 5, maxLength: 5 });
    const property = fc.asyncProperty(several, async (examples) => {
      const schemas = examples.map(({ schema }) => portableInput(schema).parameters);
      expect(await judge(requestWith([user], ...schemas))).toBeUndefined();
    });
    await fc.assert(property, { numRuns: 30 });
  });

  /** Has the doctor send the project's prompt and tools, and gives the names of those tools. */
  async function toolsTaken({ snapshot }) {
    const model = await startModel({ judge: llama.judge });
    model.respondWith(({ tools }) => call(tools[0], {}));
    for (const api of ["chat", "responses"]) {
      const settings = { name: "local", api, baseUrl: model.env.OPENAI_BASE_URL };
      const findings = await checkModel({ snapshot: snapshot(), settings, subject: "Model" });
      expect(findings).toMatchObject([{ level: "ok" }]);
    }
    await model.close();
    return model.requests[0].tools;
  }

  it.each([
    ["data-fix", ["sql_execute", "orders_refund"]],
    ["gitops", ["files_edit", "git_log"]],
  ])("takes the tools of the %s example", async (name, some) => {
    const file = new URL(`../../../examples/${name}/sayso.yaml`, import.meta.url);
    const [project] = Object.values(parse(readFileSync(file, "utf8")).projects);
    // Nothing connects to it: no tool is run.
    const env = {
      SHOP_DB_URL: "postgres://127.0.0.1/a",
      SHOP_DB_READ_URL: "postgres://127.0.0.1/b",
      SHOP_OWNER_URL: "postgres://127.0.0.1/c",
    };
    expect(await toolsTaken(await setUpActions(project, { env }))).toEqual(
      expect.arrayContaining(some),
    );
  });

  it("takes the tools that are found on demand, and a thread that has found some", async () => {
    const team = await setUpTeam({ platform: "slack", judge: llama.judge });
    const query = "history, schedule and workflow";
    team.model.script(call("sayso_find_tools", { query }), call("schedule_list", {}), "None.");
    await team.chat.say({ from: "ada", text: "hello" });
    await team.sees("None.");
    expect(team.model.requests[1].tools).toEqual(
      expect.arrayContaining(["history_search", "schedule_update", "workflow_read"]),
    );
  });

  it("takes every tool of the filesystem, browser and tracker MCP servers", async () => {
    const folder = scratchFolder({ "handbook/a.md": "", "browser.json": "{}" });
    installServers(folder);
    const { docs } = recipe("A diff on the card", "yaml").mcp;
    const { browser } = recipe("Recipe: a browser", "yaml").mcp;
    const tracker = await setUpTracker({}, { tools: [...TOOLS, ...UNUSUAL_TOOLS] });
    expect(await toolsTaken(tracker)).toEqual(
      expect.arrayContaining(tracker.names().map((name) => name.replace(".", "_"))),
    );

    const mcp = { docs: { ...docs, tools: ["*"] }, browser: { ...browser, tools: ["*"] } };
    const actions = await setUpActions({ mcp }, { folder });
    const wanted = ["docs_edit_file", "docs_directory_tree", "browser_browser_fill_form"];
    const names = () => actions.runner().actions.map(({ name }) => name.replace(".", "_"));
    await eventually(() => wanted.every((name) => names().includes(name)));
    expect(await toolsTaken(actions)).toEqual(expect.arrayContaining(names()));
  });

  it.each(["chat", "responses"])("takes a thread whatever happens in it, over %s", async (api) => {
    const config = () => ({ model: { api, historyTokens: 1000 } });
    const team = await setUpTeam({ platform: "slack", judge: llama.judge, config });
    const { chat, model } = team;
    model.respondWith(({ tools }) => (tools.length === 0 ? "A summary." : "Fine."));
    const card = await team.ask("olga", { ...RAISE_TIMEOUT, text: "I will raise it." });
    const { thread } = card;
    async function exchange(from, text) {
      model.respondWith(({ tools }) =>
        tools.length === 0 ? "A summary." : `re ${text.slice(0, 20)}`,
      );
      await chat.say({ from, text, thread });
      await team.sees(`re ${text.slice(0, 20)}`);
    }

    await exchange("omar", "under an open card");
    await chat.click("ada", card, "Approve");
    await eventually(() => model.requests.at(-1).last.text.includes("[report from Sayso]"));

    await team.sees(
      "re under",
      (post) => chat.posts.filter(({ text }) => text === post.text).length > 1,
    );
    model.respondWith(() => new Promise(() => {}));
    await chat.say({ from: "olga", text: "take your time", thread });
    await eventually(() => model.requests.at(-1).last.text.includes("take your time"));
    await chat.say({ from: "olga", text: "stop", thread });
    await team.sees("topped");
    await exchange("vic", "after a stop");

    await exchange("omar", `at length ${"word ".repeat(700)}`);
    await exchange("ada", "after a summary");
    expect(model.requests.at(-1).messages[0].text).toContain("[summary of the conversation");
    expect(llama.judge.count).toBeGreaterThanOrEqual(model.requests.length);
  });
});

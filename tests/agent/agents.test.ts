import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { markdownAgentReader } from "../../dist/agent/markdown.js";
import { clientWith } from "../http/api/client.ts";
import { writeInto } from "../support/executable.ts";
import { call, eventually, RAISE_TIMEOUT, setUpTeam, together } from "../support/team.ts";

async function teamWith(agents, project) {
  const team = await setUpTeam({ platform: "slack", start: false, project });
  for (const [name, text] of Object.entries(agents(team)))
    writeInto(team.folder, `agents/${name}/agent.md`, text);
  await team.start();
  let count = 0;
  return Object.assign(team, {
    /** Says it, and waits for the model's answer after these replies. Gives its last request. */
    async answered(message, ...replies) {
      const answer = `Answer ${++count}.`;
      team.model.script(...replies, answer);
      await team.chat.say({ from: "olga", ...message });
      const { thread } = await team.sees(answer);
      const request = team.model.requests.at(-1);
      return { thread, request, agent: agentOf(request) };
    },
    async events(type) {
      const events = (await team.audit()).filter((event) => event.type === type);
      return events.map(({ payload }) => payload);
    },
  });
}

const agentOf = ({ body }) => /the agent "(.+?)"/.exec(body.messages[0].content)?.[1] ?? "sayso";
const toolsOf = ({ body }) => body.tools.map((tool) => tool.function.name);
const lastOf = ({ body }) => body.messages.at(-1).content;

test("an agent is reached by name or by channel, and is held to its actions", async () => {
  const team = await teamWith(
    ({ chat }) => ({
      reader: "---\nmodel: small\nactions: [files.read, schedule.create, workflow.run]\n---\nRead.",
      "ops/editor": `---\nchannels: ${chat.channel("edits")}\n---\nEdit with care.`,
    }),
    ({ chat }) => ({
      channels: [chat.channel("ops"), chat.channel("edits")],
      policy: { rules: [{ id: "free", actions: ["*.create", "*.save"], effect: "allow" }] },
    }),
  );
  const { chat, model } = team;

  const first = await team.answered({ text: `/ask Reader it's "late` }, RAISE_TIMEOUT);
  const { thread, request } = first;
  expect(request.body.model).toBe("small");
  expect(request.body.messages[1].content).toMatch(/\]\nit's "late$/);
  expect(toolsOf(request)).toContain("files_read");
  expect(toolsOf(request)).not.toContain("files_edit");
  await team.sees("The agent reader may not use files.edit");
  expect(await team.events("intent.decided")).toMatchObject([
    { origin: { agent: "reader" }, decision: { effect: "deny" } },
  ]);

  // Nor through a workflow that it starts, or a prompt that it schedules.
  const step = "{ id: a, action: files.delete, input: { path: app.yaml } }";
  const yaml = `description: Tidies\nsteps: [${step}]`;
  await chat.slash("ada", `run workflow.save ${JSON.stringify({ name: "tidy", yaml })}`);
  await team.sees("Done: it succeeded");
  await team.answered({ text: "tidy", thread }, call("workflow_run", { name: "tidy" }));
  await team.sees("The agent reader may not use files.delete");
  await team.answered(
    { text: "daily", thread },
    call("schedule_create", { name: "daily", cron: "0 0 1 1 *", prompt: "Go" }),
  );
  model.script(call("files_write", { path: "new.txt", content: "" }), "No.");
  await chat.slash("ada", "schedules run daily");
  await team.sees("The agent reader may not use files.write");

  // The turn after a card is its agent's, though the thread has turned to another.
  const card = await team.ask("olga", RAISE_TIMEOUT, { channel: "edits" });
  const there = { channel: "edits", thread: card.thread };
  expect(card.text).toContain("with the agent ops/editor");
  await chat.say({ from: "olga", text: "/ask sayso", ...there });
  await team.sees("answers in this conversation now");
  model.script("Raised.");
  await chat.click("olga", card, "Approve");
  await team.sees("Raised.");
  expect(agentOf(model.requests.at(-1))).toBe("ops/editor");
  expect((await team.answered({ text: "thanks", ...there })).agent).toBe("sayso");

  await chat.slash("olga", "ask editr hello");
  await team.whispered("olga", 'Did you mean "ops/editor"?');

  rmSync(join(team.folder, "agents/reader"), { recursive: true });
  const rival = `---\nmodel: a\nchannels: ${chat.channel("edits")}\n---\nMine.`;
  writeInto(team.folder, "agents/rival/agent.md", rival);
  await eventually(() => team.logs.some(({ removed }) => removed?.length));
  await eventually(() => team.logs.some(({ added }) => added?.includes("agents/rival/agent.md")));
  const [agents] = await team.shell(["agents"]);
  expect(agents.map(({ name }) => name)).toEqual(["sayso", "ops/editor", "rival"]);
  await chat.say({ from: "olga", text: "more", thread });
  await team.sees("The agent reader no longer exists");
  await chat.say({ from: "olga", text: "anyone?", channel: "edits" });
  await team.sees("ops/editor and rival each claim this channel");
  await chat.slash("ada", "errors");
  await team.whispered("ada", "agents/rival/agent.md:3");
});

test("access is decided by layers, on every turn, for people and for tokens", async () => {
  const team = await teamWith(
    () => ({
      "money/pay": "---\naccess: admin\n---\nPay.",
      "money/books": "Count.",
      open: "Help.",
    }),
    ({ chat }) => ({
      agents: { "money/*": { access: "operator" } },
      approvalsChannel: chat.channel("ops"),
    }),
  );
  const { chat, model } = team;
  const explained = async (...words) => (await team.shell(["explain", ...words]))[0];

  await chat.slash("vic", "ask books hello");
  await team.whispered("vic", "may not use the agent money/books. agents.money/* in sayso.yaml");
  await chat.slash("olga", "agents");
  expect(await team.whispered("olga", "money/pay (not for you)")).toContain("money/books (you may");

  await chat.slash("ada", `agents allow pay ${chat.account("olga")} --for 10m --reason cover`);
  await team.whispered("ada", "money/pay is open to");
  await chat.slash("olga", "explain ask pay");
  await team.whispered("olga", "Decided by an admin's override");
  const { thread, agent } = await team.answered({ text: "/ask pay hello" });
  expect(agent).toBe("money/pay");
  team.moveClock(11 * 60_000);
  await chat.say({ from: "olga", text: "and again", thread });
  await team.sees("agents/money/pay/agent.md opens it to an admin");
  expect(model.requests).toHaveLength(1);
  expect(await team.events("agent.allowed")).toMatchObject([{ layer: "override" }]);
  expect(await team.events("agent.denied")).toMatchObject([
    { layer: "namespace" },
    { layer: "agent" },
  ]);
  expect(team.logs).toContainEqual(expect.objectContaining({ allowed: false, layer: "agent" }));

  await chat.slash("ada", "tokens create ci --role operator --agents money/*");
  const client = clientWith(
    team,
    /sayso_\w{52}/.exec(await team.whispered("ada", "Created the"))[0],
  );
  expect((await client.get("agents")).body.agents).toMatchObject([
    { name: "sayso", allowed: false, layer: "token" },
    { name: "money/books", allowed: true, layer: "token" },
    { name: "money/pay", allowed: false, layer: "agent" },
    { name: "open", allowed: false, layer: "token" },
  ]);
  const asking = (name) => client.post("asks", { agent: name, prompt: "Raise it" });
  expect((await asking("open")).refusal).toBe("403 denied");
  expect((await asking("nobody")).refusal).toBe("404 not_found");

  let asked;
  model.script(RAISE_TIMEOUT, "It is 60 now.");
  const card = await team.cardAfter(async () => {
    asked = await asking("money/books");
  });
  await chat.click("ada", card, "Approve");
  expect((await client.get(`asks/${asked.body.id}?wait=20`)).body).toMatchObject({
    status: "succeeded",
    answer: "It is 60 now.",
    intents: [{ action: "files.edit", status: "succeeded" }],
  });
  expect(chat.posts.map(({ text }) => text).join()).not.toContain("It is 60 now.");

  await team.shell(["agents", "deny", "books", "everyone"]);
  await chat.slash("ada", "agents overrides");
  expect(await team.whispered("ada", "money/books is closed to everyone")).not.toContain("pay");
  expect(await explained("--token", "ci", "ask", "books")).toMatchObject({
    allowed: false,
    layer: "override",
  });
  await team.shell(["agents", "clear", "books", "everyone"]);
  expect((await asking("books")).status).toBe(202);
});

test("a handoff holds through a card and a restart, beside other calls, and cannot loop", async () => {
  // Only code can define handoffs, so these files are given a pair.
  const { read } = markdownAgentReader;
  const reader = vi.spyOn(markdownAgentReader, "read").mockImplementation(async (file) => {
    const [front] = (await read(file)).agents;
    const to = (agent) => [
      { tool: "pass", description: "Pass", parameters: { type: "object", properties: {} }, agent },
    ];
    const back = { ...front, name: "front:back", innerTo: "front", actions: ["files.read"] };
    const agents = [
      { ...front, handoffs: to(back.name) },
      { ...back, toolNames: { "files.read": "peek" }, handoffs: to("front") },
    ];
    return { actions: [], agents };
  });
  onTestFinished(() => reader.mockRestore());
  const team = await teamWith(() => ({ front: "Greet." }));
  const { chat, model } = team;
  const pass = call("pass", {});

  const card = await team.ask("olga", together(pass, RAISE_TIMEOUT, pass), {
    text: "/ask front go",
  });
  const { thread } = card;
  await team.stop();
  await team.start();
  model.script("Raised.");
  await chat.click("olga", card, "Approve");
  await team.sees("Raised.");
  expect(team.read()).toContain("timeout: 60");
  expect(agentOf(model.requests.at(-1))).toBe("front:back");
  expect(await team.events("agent.handoff")).toMatchObject([{ from: "front", to: "front:back" }]);

  const later = await team.answered({ text: "look", thread }, call("peek", { path: "app.yaml" }));
  expect(later.agent).toBe("front:back");
  expect(lastOf(later.request)).toContain("timeout: 60");

  model.respondWith(() => pass);
  await chat.say({ from: "olga", text: "again", thread });
  await team.sees("handed this request on more than 8 times");
});

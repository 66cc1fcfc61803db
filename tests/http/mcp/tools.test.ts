import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { expect, it } from "vitest";
import { defineAction, z } from "../../../src/index.ts";
import { flagActions } from "../../support/flags.ts";
import { APP_YAML, eventually, setUpTeam } from "../../support/team.ts";
import { clientOf } from "../api/client.ts";
import {
  agentOf,
  agentWith,
  answer,
  CURRENT,
  cardOf,
  inApprovals,
  PREVIOUS,
  post,
  RAISE,
  READ,
  tokenOf,
} from "./agent.ts";

const SECOND_PERSON = { id: "two", when: 'origin == "mcp" && risk != "read"', effect: "approve" };

it.each([CURRENT, PREVIOUS])("takes a change from proposal to outcome (%s)", async (revision) => {
  const rules = [{ ...SECOND_PERSON, approvers: { role: "operator" } }];
  const project = (team) => ({ ...inApprovals(team), policy: { rules } });
  const team = await setUpTeam({ project });
  for (const person of ["ada", "omar"]) await answer(team, person, "whoami");
  const olga = await agentOf(team, "olga", { revision });
  expect(olga.client.getInstructions()).toContain("the project ops, through Sayso, as Olga");
  expect((await olga.call("files_read", READ)).output.content).toContain("timeout: 30");

  const proposed = await olga.call("files_edit", { ...RAISE, _reason: "Checkout times out" });
  expect(proposed).toMatchObject({ status: "waiting", isError: false });
  expect(proposed.message).toMatch(/^NOT DONE.*Nothing has changed.*other than Olga.*sayso_wait/);
  expect(proposed.mayApprove.toSorted()).toEqual(["Ada", "Omar"]);
  expect(proposed.message).toMatch(/May approve: \w+, \w+ and 1 other member\./);
  expect(proposed.diff).toContain("-timeout: 30\n+timeout: 60");
  const card = await cardOf(team, proposed);
  expect(card.text).toMatch(/Asked by .*Olga.*'s agent, which calls itself .?claude-code/);
  expect(card.text).toMatch(/Reason, in the agent's words: .*Checkout times out/);

  await team.chat.click("olga", card, "Approve");
  await team.whispered("olga", "You cannot approve your own request");
  expect(await olga.wait(proposed, 0.05)).toMatchObject({ status: "waiting", card: proposed.card });
  expect(team.read()).toBe(APP_YAML);

  const outcome = olga.wait(proposed);
  await team.chat.click("omar", card, "Approve");
  expect(await outcome).toMatchObject({
    status: "succeeded",
    approvedBy: ["Omar"],
    isError: false,
  });
  expect(team.read()).toBe(APP_YAML.replace("30", "60"));
  expect(await olga.cancel(proposed)).toMatchObject({ status: "succeeded", isError: true });

  const decided = (await team.audit()).filter(({ type }) => type === "intent.decided");
  const origin = { kind: "mcp", client: "claude-code" };
  expect(decided).toMatchObject(
    Array(2).fill({ actor: team.chat.account("olga"), payload: { origin } }),
  );
  expect(await answer(team, "ada", "audit --origin mcp")).toContain("files.edit");
  const explain = "files.write path=new.txt content=hello";
  expect(await answer(team, "olga", `explain --mcp ${explain}`)).toContain("rule two");
  expect(await answer(team, "olga", `explain ${explain}`)).not.toContain("rule two");
});

it("offers the actions that the caller may use, in portable schemas with true hints", async () => {
  const lookUp = defineAction({
    name: "people.find",
    description: "Find somebody.",
    risk: "read",
    input: z.object({ name: z.string().regex(/^\p{L}+$/u), limit: z.int().default(5) }),
    run: async (input) => input,
  });
  const rules = [
    { id: "not-agents", actions: ["files.delete"], when: 'origin == "mcp"', effect: "deny" },
    { id: "not-that", actions: ["files.write"], when: 'input.path == "x"', effect: "deny" },
  ];
  const actions = [lookUp, ...flagActions({ risk: "read" }).actions];
  const team = await setUpTeam({ actions, project: () => ({ policy: { rules } }) });
  const olga = await agentOf(team, "olga");
  const tools = Object.fromEntries((await olga.tools()).map((tool) => [tool.name, tool]));
  const readOnly = {
    files_read: true,
    people_find: true,
    sayso_wait: true,
    flags_set: false,
    files_edit: false,
    files_write: false,
    workflow_run: false,
    sayso_plan: false,
    sayso_cancel: false,
  };
  for (const [name, hint] of Object.entries(readOnly)) {
    expect([name, tools[name]?.annotations.readOnlyHint]).toEqual([name, hint]);
  }
  for (const name of ["files_delete", "memory_remember", "schedule_create", "workflow_save"]) {
    expect(tools).not.toHaveProperty(name);
  }
  expect(Object.keys(tools).filter((name) => name.startsWith("sayso_"))).toHaveLength(3);
  expect(JSON.stringify(Object.values(tools))).not.toMatch(
    /"(\$ref|\$schema|pattern|maxLength)":\s*["\d]/,
  );

  const vic = await agentOf(team, "vic");
  expect(await vic.toolNames()).toContain("files_read");
  expect(await vic.toolNames()).not.toContain("files_edit");
  expect(await vic.call("files_edit", RAISE)).toMatchObject({ status: "denied", isError: true });
  expect(await olga.call("files_delete", READ)).toMatchObject({ code: "denied", isError: true });
  await expect(olga.call("files_raed", READ)).rejects.toMatchObject({
    code: -32602,
    message: expect.stringContaining('Did you mean "files.read"?'),
  });

  const found = await olga.call("people_find", { name: "Zoë", limit: "2" });
  expect(found.output).toEqual({ name: "Zoë", limit: 2 });
  expect(await olga.call("people_find", { name: "R2" })).toMatchObject({ code: "invalid_call" });
  const params = '{"name":"people_find","arguments":{"name":"Bo","limit":1234567890123456789}}';
  const long = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
  expect(await (await post(team, olga.token, long)).text()).toContain(
    "1234567890123456789 would be rounded",
  );
  expect((await team.auditTypes()).filter((type) => type === "intent.denied")).toHaveLength(5);
});

it("puts a plan on one card, follows it when it goes stale, and cancels it", async () => {
  const team = await setUpTeam({ project: inApprovals });
  const olga = await agentOf(team, "olga");
  const raise = { action: "files_edit", input: RAISE };
  const write = { action: "files.write", input: { path: "note.txt", content: "raised\n" } };
  const plan = (...calls) => olga.call("sayso_plan", { calls });

  const refused = await plan(write, { ...raise, input: { ...RAISE, old: "absent" } });
  expect(refused).toMatchObject({
    isError: true,
    steps: [{ status: "skipped" }, { status: "denied" }],
  });
  expect(await plan()).toMatchObject({ code: "invalid_call", isError: true });

  const proposed = await plan({ action: "files_read", input: READ }, raise, write);
  expect(proposed.steps.map(({ status }) => status)).toEqual(["succeeded", "waiting", "waiting"]);
  expect(proposed).toMatchObject({ intent: proposed.steps[1].intent, mayApprove: ["Olga"] });
  expect(proposed.diff).toMatch(/\+timeout: 60[\s\S]*\+raised/);

  const card = await cardOf(team, proposed);
  team.write("app.yaml", APP_YAML.replace("retries: 3", "retries: 4"));
  const fresh = await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
  const stale = await olga.wait(proposed, 0);
  expect(stale).toMatchObject({ status: "waiting", diff: expect.stringContaining("retries: 4") });
  expect(stale.message).toContain("a fresh card");
  expect(fresh.text).toContain(stale.card);

  const { token } = await clientOf(team, "boss", { role: "admin" });
  for (const other of [await agentOf(team, "omar"), await agentWith(team, token)]) {
    expect(await other.wait(proposed)).toMatchObject({ code: "not_found", isError: true });
    expect(await other.cancel(proposed)).toMatchObject({ code: "not_found", isError: true });
  }
  expect(await olga.cancel(proposed)).toMatchObject({ status: "cancelled", isError: false });
  await team.becomes(fresh, "Olga's agent withdrew it");
  expect(team.read("note.txt")).toBeNull();

  const second = await plan(raise, write);
  await team.chat.click("olga", await cardOf(team, second), "Approve");
  const steps = [{ status: "succeeded" }, { status: "succeeded" }];
  expect(await olga.wait(second)).toMatchObject({ status: "succeeded", steps });
  expect(team.read("note.txt")).toBe("raised\n");

  const third = await olga.call("files_delete", { path: "note.txt" });
  await team.chat.click("ada", await cardOf(team, third), "Reject");
  await team.chat.submitReason("ada", "We need it");
  const rejected = {
    status: "rejected",
    error: "Rejected by Ada: We need it",
    isError: true,
  };
  expect(await olga.wait(third)).toMatchObject(rejected);
});

it("gives the verdict of a plan's step that ran before its card went stale", async () => {
  const verify = ({ flag }) => ({ status: flag === "bad" ? "unhealthy" : "healthy" });
  const { actions, hooks } = flagActions({ verify });
  const team = await setUpTeam({ actions, project: inApprovals });
  hooks.run = async () => void team.write("app.yaml", `# Moved.\n${APP_YAML}`);
  const olga = await agentOf(team, "olga");
  const set = (flag) => ({ action: "flags_set", input: { flag } });
  const steps = [set("bad"), { action: "files_edit", input: RAISE }, set("good")];
  const proposed = await olga.call("sayso_plan", { calls: steps });
  const card = await cardOf(team, proposed);
  const fresh = await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
  await team.chat.click("olga", fresh, "Approve");
  await team.becomes(fresh, "it is healthy");
  expect(await olga.wait(proposed)).toMatchObject({
    isError: true,
    verification: { status: "unhealthy" },
  });
});

it("gives a change's verdict, and a task to a client that declares Tasks", async () => {
  const verdicts = { good: "pending", bad: "unhealthy" };
  const verify = async ({ flag }) => ({ status: verdicts[flag], detail: `${flag} was looked at` });
  const { actions } = flagActions({ verify, verifyEvery: 1000 });
  const team = await setUpTeam({ actions, project: inApprovals });
  const tasks = new TasksClientExtension();
  const olga = await agentOf(team, "olga", { extensions: [tasks] });
  const start = (flag) => tasks.callTool({ name: "flags_set", arguments: { flag } });
  const click = async ({ statusMessage }, button) => {
    const card = await cardOf(team, { card: /Card (\w+)/.exec(statusMessage)[1] });
    await team.chat.click("olga", card, button);
  };
  const ending = ({ taskId }) => tasks.waitFor(taskId, { pollIntervalMs: 30 });

  expect((await tasks.callTool({ name: "files_read", arguments: READ })).kind).toBe("result");
  const { task: good } = await start("good");
  expect(good).toMatchObject({
    status: "working",
    statusMessage: expect.stringContaining("approval from Olga or an admin"),
  });
  expect((await start("good")).task.taskId).toBe(good.taskId);
  await click(good, "Approve");
  await eventually(async () =>
    (await tasks.get(good.taskId)).statusMessage.startsWith("NOT FINISHED"),
  );
  verdicts.good = "healthy";
  const healthy = { status: "succeeded", verification: { status: "healthy" } };
  expect(await olga.wait({ intent: good.taskId })).toMatchObject(healthy);
  expect(await ending(good)).toMatchObject({
    status: "completed",
    result: { structuredContent: healthy },
  });

  const { task: bad } = await start("bad");
  await click(bad, "Approve");
  const verification = { status: "unhealthy", detail: "bad was looked at" };
  expect((await ending(bad)).result).toMatchObject({
    isError: true,
    structuredContent: { verification },
  });

  const { task: unwanted } = await start("unwanted");
  const omars = new TasksClientExtension();
  await agentOf(team, "omar", { extensions: [omars] });
  await expect(omars.get(unwanted.taskId)).rejects.toThrow("Task not found");
  await expect(omars.cancel(unwanted.taskId)).rejects.toThrow("Task not found");
  await tasks.cancel(unwanted.taskId);
  expect((await ending(unwanted)).status).toBe("cancelled");
});

it("sends the card by DM, with a client's name that cannot pass for Sayso's words", async () => {
  const rules = [
    {
      id: "ticket",
      when: 'risk != "read" && ticket == ""',
      effect: "deny",
      message: "Name a ticket.",
    },
    { id: "two", actions: ["files.edit"], effect: "approve", approvers: { role: "admin" } },
  ];
  const project = () => ({ tickets: { pattern: "OPS-[0-9]+" }, policy: { rules } });
  const team = await setUpTeam({ project });
  const olga = await agentOf(team, "olga", {
    name: "x` · <@UADA>\n*Approved*",
    revision: PREVIOUS,
  });
  expect((await olga.call("files_edit", RAISE)).error).toContain("Name a ticket.");
  expect((await olga.call("files_edit", { ...RAISE, _ticket: "soon" })).message).toContain(
    "no ticket",
  );

  const proposed = await olga.call("files_edit", { ...RAISE, _ticket: "OPS-7" });
  expect(proposed.message).toContain("goes by DM on Slack");
  const copies = () => team.chat.posts.filter(({ text }) => text.includes(proposed.card));
  await eventually(() => copies().length === 3);
  expect(
    copies()
      .map(({ channel }) => channel)
      .toSorted(),
  ).toEqual(["@ada", "@ali", "@olga"]);
  const card = await cardOf(team, proposed, ({ channel }) => channel === "@ada");
  expect(card.text).toMatch(
    /calls itself .?x UADA Approved.? · Ticket, in the agent's words: .?OPS-7/,
  );
  await team.chat.click("ada", card, "Approve");
  expect((await olga.wait(proposed)).status).toBe("succeeded");
});

it("masks secrets, keeps to limits, and shows nothing from a private place", async () => {
  const secret = "hunter2-hunter2";
  const team = await setUpTeam({
    env: { OPENAI_API_KEY: secret },
    files: { "deploy.txt": `key: ${secret}\nregion: eu\n` },
    project: (team) => ({
      ...inApprovals(team),
      policy: { limits: { actions: { "files.list": { perHour: 1 } } } },
    }),
  });
  const olga = await agentOf(team, "olga", { name: secret });
  const read = await olga.call("files_read", { path: "deploy.txt" });
  const edit = await olga.call("files_edit", {
    path: "deploy.txt",
    old: "eu",
    new: "us",
    _reason: secret,
  });
  expect(read.output.content).toContain("⟨secret OPENAI_API_KEY⟩");
  expect(JSON.stringify([read, edit, (await cardOf(team, edit)).text])).not.toContain(secret);

  const settings = { path: "mcp.json", content: `Bearer ${olga.token}` };
  expect(await olga.call("files_write", settings)).toMatchObject({ code: "invalid_call" });
  expect(JSON.stringify(await team.audit())).not.toContain(olga.token);

  await olga.call("files_list");
  const limited = { code: "limit_reached", retryAt: expect.any(String), isError: true };
  expect(await olga.call("files_list")).toMatchObject(limited);

  const text = "/run files.write path=raise.txt content=confidential";
  await team.cardAfter(() => team.chat.say({ from: "omar", text, dm: true }));
  const pending = JSON.stringify(await olga.call("history_pending"));
  expect(pending).toContain("deploy.txt");
  expect(pending).not.toContain("raise.txt");
  const omar = await agentOf(team, "omar");
  expect((await omar.call("output_read", { intent: read.intent, offset: 0 })).isError).toBe(true);
});

it("answers a bad token, origin, method or body as the specification says", async () => {
  const team = await setUpTeam({ env: { PUBLIC_URL: "https://sayso.example.com/ops" } });
  const token = await tokenOf(team, "olga");
  const list = { method: "tools/list" };

  for (const bad of [undefined, "nonsense", `sayso_${"0".repeat(52)}`]) {
    const response = await post(team, bad, list);
    expect(response.status).toBe(401);
    expect(response.headers.get("www-authenticate")).toMatch(
      /^Bearer error="invalid_token".*\/sayso connect/,
    );
  }
  const from = (origin) => ({ headers: { origin } });
  const cases = [
    [200, list, from("https://sayso.example.com")],
    [403, list, from("https://other.example.com")],
    [403, list, from("http://sayso.example.com")],
    [403, list, from("null")],
    [405, list, { method: "GET", body: undefined }],
    [405, list, { method: "DELETE" }],
    [415, list, { headers: { "content-type": "text/plain" } }],
    [400, list, { headers: { "mcp-method": "tasks/get" } }],
    [400, list, { headers: { "mcp-protocol-version": "1999-01-01" } }],
    [400, "{"],
    [400, "null"],
    [400, JSON.stringify([{ jsonrpc: "2.0", id: 1, ...list }])],
    [413, { ...list, params: { cursor: "x".repeat(5 * 1024 * 1024) } }],
  ];
  const answers = [];
  for (const [, body, init] of cases) {
    const response = await post(team, token, body, init);
    expect(await response.text()).toContain('"jsonrpc":"2.0"');
    answers.push(response.status);
  }
  expect(answers).toEqual(cases.map(([status]) => status));

  await team.database.query("update tokens set requests = 600, counted_since = now()");
  const limited = await post(team, token, list);
  expect([limited.status, limited.headers.has("retry-after")]).toEqual([429, true]);
});

// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a workflow's expressions look like that.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { defineAction, start } from "../../dist/index.js";
import { TRACKER } from "../actions/mcp/rig.ts";
import { clientOf } from "../http/api/client.ts";
import { hasPostgres } from "../support/database.ts";
import { writeInto } from "../support/executable.ts";
import { setUpSso } from "../support/oidc.ts";
import { startService } from "../support/service.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const ID = "1234567890123456789";
const REFUSAL = `${ID} would be rounded as a number`;
const raw = (name, rawArguments) => ({ calls: [{ name, rawArguments }] });

async function setUp({ dropIns = {}, ...options } = {}) {
  const service = await startService(() => ({ body: `{"id": ${ID}, "tiny": 1e-400}` }));
  const got = [];
  const find = defineAction({
    name: "records.find",
    description: "Find records.",
    risk: "read",
    input: z.strictObject({
      id: z.string().optional(),
      offset: z.int().max(100).optional(),
      limit: z.int().default(10),
      labels: z.array(z.string()).optional(),
      coerced: z.coerce.number().optional(),
    }),
    run(input) {
      got.push(input);
      return { big: BigInt(ID), ratio: 1 / 0 };
    },
  });
  const close = {
    description: "Close a record.",
    input: { id: "string", days: "integer", quiet: { type: "boolean", optional: true } },
    http: {
      method: "POST",
      origin: service.origin,
      path: "/close",
      json: { id: "<<id>>", days: "<<days>>", quiet: "<<quiet>>" },
    },
  };
  const project = ({ chat }) => ({
    actions: { "records.close": close },
    approvalsChannel: chat.channel("ops"),
    ...options.project,
  });
  const team = await setUpTeam({
    platform: "slack",
    ...options,
    actions: [find],
    project,
    start: false,
  });
  for (const [name, text] of Object.entries(dropIns)) writeInto(team.folder, name, text);
  await team.start();

  /** What the model is told of its call. */
  async function resultOf(reply) {
    const before = team.model.requests.length;
    team.model.script(reply);
    await team.chat.say({ from: "olga", text: "look it up" });
    return (await eventually(() => team.model.requests[before + 1])).last.text;
  }
  return { team, service, got, resultOf };
}

it("shows, stores and runs a model's values as they were taken, with every digit", async () => {
  const { team, service } = await setUp();
  const twice = JSON.stringify(`{"id": ${ID}, "days": "2", "quiet": null}`);
  const card = await team.ask("olga", raw("records_close", twice));
  expect(card.text).toContain(`"id": "${ID}"`);
  expect(card.text).toContain('"days": 2');
  await team.chat.click("olga", card, "Approve");
  const { body } = await eventually(() => service.requests[0]);
  expect(body).toBe(`{"id":"${ID}","days":2}`);
  const report = await eventually(() => team.model.requests[1]);
  expect(report.last.text).toMatch(new RegExp(`${ID}.*1e-400`));
  const log = JSON.stringify(await team.audit());
  expect(log).toContain('"days":2');
  expect(log).not.toContain("6800");
});

it("takes a read's one reading, and tells the model what else is wrong", async () => {
  const { got, resultOf } = await setUp({
    project: { mcp: { tracker: { ...TRACKER, read: ["close"] } } },
  });
  const sloppy = '{"id": 1.10, "offset": "2", "limit": null, "labels": "[\\"a\\"]"}';
  expect(await resultOf(raw("records_find", sloppy))).toContain(`"big":"${ID}","ratio":"Infinity"`);
  await resultOf(raw("records_find", '""'));
  expect(await resultOf(raw("records_find", '{"offset": "500"}'))).toContain("offset: Too big");
  expect(await resultOf(raw("records_find", `{"offset": ${ID}}`))).toContain(REFUSAL);
  expect(await resultOf(raw("records_find", `{"coerced": ${ID}}`))).toContain(REFUSAL);
  expect(await resultOf(raw("tracker_close", `{"id": ${ID}}`))).toContain(REFUSAL);
  expect(await resultOf(raw("tracker_close", '{"id": "7"}'))).toContain("close is done");

  const asObject = `{"id":"c1","function":{"name":"records_find","arguments":{"id":${ID}}}}`;
  const chunk = `{"choices":[{"delta":{"tool_calls":[${asObject}]},"finish_reason":"tool_calls"}]}`;
  await resultOf({ events: [`data: ${chunk}\n\ndata: [DONE]\n\n`] });
  expect(got).toEqual([
    { id: "1.10", offset: 2, limit: 10, labels: ["a"] },
    { limit: 10 },
    { id: ID, limit: 10 },
  ]);
});

it.each(["slack", "discord"])("keeps or refuses what a person types on %s", async (platform) => {
  const { team } = await setUp({ platform });
  const typed = (text) => team.chat.say({ from: "olga", text });
  for (const line of [
    `records.close id=${ID} days=1`,
    `state.set {"key": "b", "value": "${ID}"}`,
  ]) {
    const card = await team.cardAfter(() => typed(`/run ${line}`));
    expect(card.text).toContain(`"${ID}"`);
  }
  const refused = [
    `state.set key=a value=[${ID}1]`,
    `state.set {"key": "b", "value": ${ID}2}`,
    `records.close id=1 days=${ID}3`,
  ];
  for (const [index, line] of refused.entries()) {
    await typed(`/run ${line}`);
    await team.whispered("olga", `${ID}${index + 1} would be rounded`);
  }
});

it("makes no text of a model's number where any value is allowed", async () => {
  const { team, resultOf } = await setUp();
  for (const value of [ID, `{"ids": [${ID}]}`]) {
    expect(await resultOf(raw("state_set", `{"key": "a", "value": ${value}}`))).toContain(REFUSAL);
  }
  const card = await team.ask("olga", raw("state_set", `{"key": "a", "value": "${ID}"}`));
  expect(card.text).toContain(`"${ID}"`);
});

it("does not start with a fixed number that a JSON body could send only as text", async () => {
  const { team } = await setUp();
  await team.stop();
  const file = join(team.folder, "sayso.yaml");
  writeFileSync(file, readFileSync(file, "utf8").replace(/( +)days: <<days>>/, `$&\n$1to: ${ID}`));
  await expect(team.start()).rejects.toThrow(new RegExp(`sayso.yaml:\\d+: ${REFUSAL}`));
});

it("keeps or refuses what comes through the API, and what a workflow passes on", async () => {
  const { team, got, resultOf } = await setUp();
  const api = await clientOf(team, "ci");
  const send = (action, input) =>
    api.send("POST", "intents", { body: `{"action": "${action}", "input": ${input}}` });
  await send("records.find", `{"id": "${ID}"}`);
  const untyped = await send("state.set", `{"key": "a", "value": ${ID}}`);
  expect(untyped.body.error.message).toContain(REFUSAL);
  const refused = await send("records.find", '{"offset": 1e400}');
  expect(refused.body.error.message).toContain("1e400 would be rounded");

  const yaml = [
    "inputs: { id: string, n: { type: integer, maximum: 9223372036854775807, default: 1 } }",
    "steps:",
    "  - { id: ask, prompt: Which one?, output: { id: string, n: integer } }",
    `  - { action: records.find, input: { id: "${ID}", labels: ["\${{ inputs.id }}", "\${{ steps.ask.output.id }}"] } }`,
  ].join("\n");
  const save = (text) => call("workflow_save", { name: "w", yaml: text });
  const unfit = await resultOf(save(yaml.replace("default: 1", `default: ${ID}`)));
  expect(unfit).toContain(`w.yaml:1: ${REFUSAL}`);
  const card = await team.ask("olga", save(yaml));
  await team.chat.click("ali", card, "Approve");
  await team.sees("Done.", ({ thread }) => thread === card.thread);

  await team.chat.say({ from: "olga", text: `/workflows run w id=1 n=${ID}` });
  await team.whispered("olga", REFUSAL);
  team.model.script(`{"id": ${ID}, "n": ${ID}}`, `{"id": ${ID}, "n": 1}`);
  await team.chat.say({ from: "olga", text: `/workflows run w id=${ID}` });
  await eventually(() => got[1]);
  expect(team.model.requests.at(-1).last.text).toContain(REFUSAL);
  expect(got).toEqual([
    { id: ID, limit: 10 },
    { id: ID, labels: [ID, ID], limit: 10 },
  ]);
});

it("does the same for an SDK agent's tool, and for the JSON that it imports", async () => {
  const agent = `
    import { Agent, tool } from "@openai/agents";
    import { z } from "zod";
    import ids from "./ids.json";
    const parameters = z.object({ id: z.string(), page: z.number(), size: z.number().nullable() });
    const execute = (input) => ({ ...input, ...ids });
    const echo = tool({ name: "echo", description: "Echo.", parameters, execute });
    export default new Agent({ name: "Shop", instructions: "Help.", tools: [echo] });`;
  const dropIns = { "agents/shop/agent.ts": agent, "agents/shop/ids.json": `{"shop": ${ID}}` };
  const { team } = await setUp({ dropIns });
  const reply = raw("echo", `{"id": ${ID}, "page": "2"}`);
  const card = await team.ask("olga", reply, { text: "/ask shop echo it" });
  expect(card.text).toContain(ID);
  await team.chat.click("ada", card, "Approve");
  const { last } = await eventually(() => team.model.requests[1]);
  expect(last.text).toContain(`{"id":"${ID}","page":2,"size":null,"shop":"${ID}"}`);
});

it("gives a rule the digits of a long id in a login's claims", async () => {
  const claims = { realm_access: { id: 2 ** 60 } };
  const roles = [{ role: "operator", when: `claims.realm_access.id == "${2 ** 60}"` }];
  const people = { sam: { userinfo: claims }, vic: { idToken: claims } };
  const team = await setUpSso({ people, project: () => ({ roles }) });
  for (const person of Object.keys(people)) {
    expect(await team.link(person)).toContain("operator from your identity's claims");
  }
});

it.skipIf(!hasPostgres)(
  "keeps an id from a Discord option to an executor and an export",
  async () => {
    const service = await startService(() => ({ body: `{"parent": ${ID}1}` }));
    const http = {
      method: "POST",
      origin: service.origin,
      path: "/<<id>>",
      json: { id: "<<id>>" },
    };
    const actions = { close: { description: "Close it.", input: { id: "string" }, http } };
    const project = () => ({ actions });
    const team = await setUpTeam({ platform: "discord", start: false, project });
    const config = join(team.folder, "sayso.yaml");
    const executor = await start({
      config,
      env: team.env,
      only: "executor",
      logTo: { write() {} },
    });
    onTestFinished(executor.stop);
    await team.start({ only: "gateway" });

    await team.chat.slash("olga", `run state.set key=a value=${ID}`);
    await team.whispered("olga", REFUSAL);
    const card = await team.cardAfter(() => team.chat.slash("olga", `run close id=${ID}`));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    await team.sees(`${ID}1`);
    expect(service.requests.map(({ body }) => body)).toEqual([`{"id":"${ID}"}`]);
    for (const format of ["jsonl", "csv"]) {
      const { stdout } = await team.cli(["audit", "--format", format]);
      expect(stdout.replaceAll('""', '"')).toContain(`{"id":"${ID}"}`);
      expect(stdout).not.toContain("1234567890123456800");
    }
  },
);

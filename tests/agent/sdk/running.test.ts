import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { writeInto } from "../../support/executable.ts";
import { APP_YAML, call, eventually, setUpTeam, together } from "../../support/team.ts";

const GUIDE = readFileSync(
  new URL("../../../docs/reference/sdk-agents.md", import.meta.url),
  "utf8",
);
const [, EXAMPLE] = /```ts\n(.*?)```/s.exec(GUIDE);

const NO_B2 = 'agent == "support" && action == "support.refund" && input.order == "B2"';

const resultsIn = ({ messages }) =>
  messages.filter(({ role }) => role === "tool").map(({ text }) => JSON.parse(text));

it("runs SDK agents that are dropped into a running bot with no node_modules", async () => {
  vi.stubEnv("LEAKY_TOKEN", "hunter2-hunter2");
  const team = await setUpTeam({
    platform: "slack",
    start: false,
    env: { LEAKY_TOKEN: "hunter2-hunter2" },
    config: () => ({ model: { maxTokens: 500 } }),
    project: () => ({
      agents: { support: { access: "operator" } },
      policy: { rules: [{ id: "no-b2", when: NO_B2, effect: "deny" }] },
    }),
  });
  const { chat, model, folder } = team;
  const sayso = await team.start();
  cpSync(new URL("fixtures", import.meta.url), join(folder, "agents"), { recursive: true });
  writeInto(folder, "agents/support/agent.ts", EXAMPLE);
  const logged = (msg) => team.logs.filter((line) => line.msg === msg);
  await expect
    .poll(() => logged("loaded drop-ins").flatMap(({ added }) => added))
    .toEqual(expect.arrayContaining(["agents/shop/till/agent.ts", "agents/support/agent.ts"]));

  // The guide's agent reads at once, with its own tool and a lent one, and can call nothing else.
  const reads = together(
    call("look_up", { order: "A1" }),
    call("files_read", { path: "app.yaml" }),
    call("files_list", {}),
  );
  model.script(reads, call("transfer_to_Billing", {}));
  const refund = await team.ask("olga", call("refund", { order: "A1" }), {
    text: "/ask support refund order A1",
  });
  const [first, second, third] = model.requests;
  expect(first.tools).toEqual(expect.arrayContaining(["look_up", "files_read"]));
  expect(first.tools).not.toContain("refund");
  expect(resultsIn(second)).toMatchObject([
    { status: "succeeded", untrusted_data: "paid" },
    { status: "succeeded" },
    { status: "denied" },
  ]);
  expect(JSON.stringify(resultsIn(second)[1])).toContain(APP_YAML.split("\n")[0]);

  // After the handoff it is Billing, whose tool waits for an admin.
  expect(JSON.stringify(third.body)).toContain("You refund orders.");
  expect(third.tools).not.toContain("look_up");
  expect(refund.text).toContain("support.refund");
  model.script("It is refunded.");
  await chat.click("ada", refund, "Approve");
  await team.sees("It is refunded.");
  expect(model.requests.at(-1).messages.at(-1).text).toContain("refunded");

  // A rule on the agent holds behind its handoff, and its access holds for its tools.
  model.script(call("refund", { order: "B2" }), "Not that one.");
  await chat.say({ from: "olga", text: "and B2", thread: refund.thread });
  await team.sees("Not that one.");
  expect(resultsIn(model.requests.at(-1)).at(-1).status).toBe("denied");
  await chat.slash("vic", "run support.look_up order=A1");
  await team.whispered("vic", "did not run. Vic may not use the agent support");
  await chat.slash("omar", "run support.look_up order=A1");
  await team.whispered("omar", "refunded");
  await chat.slash("vic", "explain support.look_up order=A1");
  await eventually(() => chat.whispersTo("vic").at(1)?.includes("may not use the agent support"));

  // Instructions that fail give away no secret.
  await chat.say({ from: "olga", text: "/ask leaky hello" });
  await team.sees("could not work out its instructions");

  // A card outlives the process, and its tool runs once, for the person who asked.
  const payment = await team.ask("olga", call("pay_out", { amount: 40 }), {
    text: "/ask shop/till pay 40",
  });
  expect(model.requests.at(-1).body).toMatchObject({
    model: "till-model",
    temperature: 0,
    max_tokens: 500,
    reasoning_effort: "low",
  });
  expect(first.body).not.toHaveProperty("temperature");
  expect(JSON.stringify(model.requests.at(-1).body)).toContain("You keep the till of ops.");
  await sayso.stop();
  await team.start();
  expect(team.read("paid.txt")).toBeNull();
  model.script("Paid out.");
  await Promise.all(["ada", "ali"].map((admin) => chat.click(admin, payment, "Approve")));
  await team.sees("Paid out.");
  expect(team.read("paid.txt")).toBe(`40 for ${chat.account("olga")}\n`);

  // A throw is a failure, and not the SDK's sentence about one.
  const tooMuch = await team.ask("olga", call("pay_out", { amount: 400 }), {
    thread: payment.thread,
  });
  await chat.click("ada", tooMuch, "Approve");
  await team.becomes(tooMuch, "The till does not hold that much.");
  expect(await team.auditTypes()).toEqual(
    expect.arrayContaining(["agent.handoff", "intent.succeeded", "intent.failed"]),
  );

  const [{ loadErrors, failures }] = await team.shell(["errors"]);
  expect(failures.map(({ detail }) => detail)).toContain("⟨secret LEAKY_TOKEN⟩ was refused.");
  const errors = loadErrors.map(({ file, line, message }) => `${file}:${line} ${message}`);
  expect(errors.sort()).toEqual([
    'agents/lender/agent.ts:6 The agent lender is lent "files.raed", which no project has. Did you mean "files.read"?',
    "agents/plain/agent.js:5 It calls the SDK's run() as it is imported, which Sayso cannot govern.",
    'agents/research/agent.ts:5 The agent "Research" uses the hosted tool "web_search", which Sayso cannot govern.',
  ]);
});

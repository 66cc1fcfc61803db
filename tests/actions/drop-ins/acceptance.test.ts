import { cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it, vi } from "vitest";
import { loadSettings } from "../../../dist/app/settings.js";
import { checkConfig } from "../../../dist/cli/doctor.js";
import { newAgent } from "../../../dist/cli/scaffold.js";
import { clientOf } from "../../http/api/client.ts";
import { runCli } from "../../support/cli.ts";
import { scratchFolder, writeInto } from "../../support/executable.ts";
import { call, eventually, setUpTeam } from "../../support/team.ts";

const manual = readFileSync(new URL("../../../docs/reference/actions.md", import.meta.url), "utf8");
const [, GUIDE] = /```ts\n(.*?)```/s.exec(manual);
const [, GUIDE_COMMAND] = /```sh\nsayso (.*?)\n```/s.exec(manual);

const BROKEN = [
  ["syntax", "actions/syntax.ts", 2, "syntax", "Unexpected token"],
  ["dependency", "actions/dependency.ts", 2, "missing_dependency", "`npm install @acme/pad`"],
  ["export", "actions/export.ts", 2, "bad_export", "export default defineAction"],
  ["schema", "actions/schema.ts", 4, "bad_export", "must describe an object"],
  ["built-in", "actions/built-in.ts", 4, "duplicate_name", "Sayso itself"],
  ["twin", "actions/a-twin.ts", 4, "duplicate_name", "actions/legacy.cjs"],
  ["throws", "actions/throws.ts", 2, "threw", "⟨secret ACME_TOKEN⟩ failed"],
  ["exits", "actions/exits.js", 1, "threw", "process.exit"],
];

it("takes good and broken folders while it runs, and goes on answering", async () => {
  vi.stubEnv("ACME_TOKEN", "hunter2-hunter2");
  const team = await setUpTeam({ env: { ACME_TOKEN: "hunter2-hunter2" } });
  const logged = (text) => team.logs.filter(({ msg }) => msg === text);
  const drop = (name) =>
    cpSync(new URL(`fixtures/${name}`, import.meta.url), team.folder, { recursive: true });
  async function loadedAfter(save) {
    const { length } = logged("loaded drop-ins");
    save();
    return eventually(() => logged("loaded drop-ins")[length]);
  }
  let asked = 0;
  async function answerOf(tool) {
    const reply = `Reply ${++asked}.`;
    team.model.script(call(tool, {}), reply);
    await team.chat.say({ from: "olga", text: "try it" });
    await team.sees(reply);
    return team.model.requests.at(-1).last.text;
  }

  await loadedAfter(() => ["good/shared", "good/commonjs"].forEach(drop));
  await answerOf("count_up");
  expect(await answerOf("count_get")).toContain("counted 1");

  for (const [folder] of BROKEN) drop(`broken/${folder}`);
  writeInto(team.folder, "actions/count/get.ts", "export default {");
  await eventually(() => logged("a drop-in is broken").length > BROKEN.length);
  expect(await answerOf("count_get")).toContain("counted 1");
  expect(await answerOf("legacy_say")).toContain("from CommonJS");
  await team.chat.say({ from: "ada", text: "/reload" });
  await team.whispered("ada", "actions/syntax.ts:2");
  const errors = logged("a drop-in is broken");
  expect(errors).toHaveLength(BROKEN.length + 1);
  for (const [, file, line, kind, words] of BROKEN) {
    const error = errors.find((one) => one.file === file);
    expect(error).toMatchObject({ line, kind, problem: expect.stringContaining(file) });
    expect(`${error.problem} ${error.fix}`).toContain(words);
  }
  expect(JSON.stringify(errors)).not.toContain(team.folder);

  await team.chat.slash("ada", "errors");
  const listed = await team.whispered("ada", "Drop-ins that do not load");
  const { body } = await (await clientOf(team, "admin", { role: "admin" })).get("errors");
  for (const [, file, line, kind] of BROKEN) {
    expect(listed).toContain(`${file}:${line}`);
    expect(body.loadErrors).toContainEqual(expect.objectContaining({ file, line, kind }));
  }
  expect(listed + JSON.stringify(body)).not.toContain("hunter2");
  const metrics = await (await fetch(`${team.url}/metrics`)).text();
  expect(metrics).toContain('sayso_drop_in_failures{kind="syntax"} 2');
  expect(metrics).toContain('action="count.up",source="drop-in",outcome="succeeded"} 1');

  const edited = await loadedAfter(() => {
    writeInto(team.folder, "actions/_words.json", '{ "word": "edited" }');
    writeInto(team.folder, "actions/flags.ts", GUIDE);
    rmSync(join(team.folder, "actions/count"), { recursive: true });
  });
  expect(edited).toMatchObject({ added: ["actions/flags.ts"], changed: ["actions/legacy.cjs"] });
  expect(edited.removed).toContain("actions/count/up.ts");
  expect(await answerOf("legacy_say")).toContain("edited");

  const card = await team.ask("olga", call("flags_set", { flag: "beta", percent: 25 }));
  await loadedAfter(() =>
    writeInto(team.folder, "actions/flags.ts", GUIDE.replace("Roll", "Ramp")),
  );
  const fresh = await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
  await team.becomes(card, "The code or settings of flags.set changed");
  expect(fresh.text).toContain("Ramp beta");
  await team.chat.click("olga", fresh, "Approve");
  await team.becomes(fresh, "Done");
});

it("leads from the guide to an approved action, past a file's uncaught errors", async () => {
  const team = await setUpTeam({ start: false });
  const stray =
    'setTimeout(() => { throw new Error("late"); });\nPromise.reject(new Error("lost"));';
  writeInto(team.folder, "actions/stray.js", stray);
  // Sayso's own code starts a schema's check, so nothing but the stack says whose this is.
  const check = 'refine(() => !void Promise.reject(new Error("PLANTED")))';
  writeInto(team.folder, "actions/flags.ts", GUIDE.replace("z.string()", `z.string().${check}`));
  const { code, stdout, stderr } = await team.executable(GUIDE_COMMAND.split(" "), "y\n");
  expect(GUIDE.split("\n").length + 2).toBeLessThan(20);
  expect(stdout).toMatch(/\+25[\s\S]*Done/);
  expect(stderr).toMatch(/stray.js.*left an error uncaught/);
  expect(stderr).toMatch(/flags.ts.*left an error uncaught/);
  expect(stderr).not.toContain("PLANTED");
  expect(code).toBe(0);
});

it("scaffolds an action that policy tests know, and overwrites nothing", async () => {
  const cwd = scratchFolder({ "sayso.yaml": "projects:\n  ops: {}\n" });
  const args = ["new", "action", "notes/set"];
  expect((await runCli(args, { cwd })).stdout).toContain("sayso run notes.set");
  const test = { action: "notes.set", input: { key: "a", value: "b" }, role: "operator" };
  writeInto(cwd, "policy.test.yaml", JSON.stringify({ tests: [{ ...test, expect: "confirm" }] }));
  const again = await runCli(args, { cwd });
  const tested = await runCli(["policy", "test"], { cwd });
  expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining("already exists") });
  expect(tested).toMatchObject({ code: 0, stderr: "" });
});

it("names an unknown lent action in doctor's checks", async () => {
  const folder = scratchFolder({ "sayso.yaml": "projects:\n  ops: {}\n" });
  const lender = new URL("../../agent/sdk/fixtures/lender", import.meta.url);
  cpSync(lender, join(folder, "agents/lender"), { recursive: true });
  const findings = await checkConfig(loadSettings(join(folder, "sayso.yaml"), {}));
  const problems = findings.filter(({ subject }) => subject === "Drop-ins").slice(1);
  expect(problems).toMatchObject([{ message: expect.stringContaining('is lent "files.raed"') }]);
});

it("scaffolds no agent whose name is too long to load", async () => {
  const words = ["new", "agent", "a".repeat(41)];
  const config = join(scratchFolder({ "sayso.yaml": "" }), "sayso.yaml");
  await expect(newAgent(config, { words })).rejects.toThrow("up to 40");
});

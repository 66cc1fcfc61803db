import { describe, expect, it } from "vitest";
import { checkModel } from "../../src/agent/doctor.ts";
import { setUpActions } from "../support/actions.ts";
import { writeInto } from "../support/executable.ts";
import { call, setUpTeam } from "../support/team.ts";
import { APIS, session } from "./model/session.ts";

const CALL = call("files_list", {});

describe.each(APIS)("the model check over %s", (api) => {
  async function check(...replies) {
    const { server, settings } = await session(api, ...replies);
    const project = { description: "We run the checkout.", workspace: "workspace" };
    const { snapshot } = await setUpActions(project, { files: { "workspace/a": "" } });
    const findings = await checkModel({ snapshot: snapshot(), settings, subject: "Model" });
    return { findings, requests: server.requests };
  }

  it("sends the project's prompt and tools, and then a thread after a settled card", async () => {
    const { findings, requests } = await check(CALL);
    expect(findings).toMatchObject([{ level: "ok" }]);
    expect(requests).toHaveLength(2);
    for (const { system, tools } of requests) {
      expect(system).toContain("We run the checkout.");
      expect(tools).toContain("files_edit");
    }
    const texts = requests[1].messages.map(({ text }) => text).join("\n");
    expect(texts).toMatch(/awaiting_approval.*\[report from Sayso\].*succeeded/s);
  });

  it.each([
    ["warning", "call tools", "Hello."],
    ["warning", "output tokens", { cutOff: true }],
    ["problem", "OPENAI_API_KEY", { status: 401 }],
    ["problem", "model.name", { status: 404, code: "model_not_found" }],
    ["problem", "Try again", { status: 503 }],
  ])("gives a %s whose fix mentions %s", async (level, words, reply) => {
    const { findings } = await check(reply);
    expect(findings).toMatchObject([{ level, fix: expect.stringContaining(words) }]);
  });

  it.each([
    [400, `${"In the template: ".repeat(30)}it has no tools.`, "prompt and tools", []],
    [400, "The request (5210 tokens) exceeds the context size (4096).", "prompt and tools", []],
    [500, "Jinja Exception: the roles must alternate.", "after a settled card", [CALL]],
  ])("reports the server's own words from a %i: %#", async (status, message, when, before) => {
    const { findings } = await check(...before, { status, message });
    expect(findings).toMatchObject([{ level: "problem", message: expect.stringContaining(when) }]);
    expect(findings[0].message.split("It said: ")).toEqual([expect.any(String), message]);
  });

  it("names a tool that the server refuses, and checks the rest", async () => {
    const message = "Invalid schema for function 'files_edit': no.";
    const { findings } = await check({ status: 400, message }, CALL);
    expect(findings).toMatchObject([
      { level: "warning", message: expect.stringContaining(message) },
      { level: "ok" },
    ]);
  });
});

it("checks each project, its fallback, and an agent with a model of its own", async () => {
  const team = await setUpTeam({
    platform: "slack",
    start: false,
    config: () => ({
      model: { name: "first", fallback: "second" },
      projects: { sales: { channels: ["slack:C0SALES"] } },
    }),
  });
  writeInto(team.folder, "agents/poet/agent.md", "---\nmodel: third\n---\nAnswer in verse.");
  team.model.respondWith(({ tools }) => call(tools[0], {}));
  const findings = JSON.parse((await team.cli(["doctor", "--json"])).stdout);

  expect(findings.filter(({ subject }) => subject.startsWith("Model"))).toHaveLength(6);
  const firsts = team.model.requests.filter(({ messages }) => messages.length === 1);
  const asked = firsts.map(({ body, system }) => [
    /project "(\w+)"/.exec(system)[1],
    body.model,
    system.includes("in verse"),
  ]);
  expect(asked).toEqual(
    ["ops", "sales"].flatMap((project) => [
      [project, "first", false],
      [project, "third", true],
      [project, "second", false],
    ]),
  );
});

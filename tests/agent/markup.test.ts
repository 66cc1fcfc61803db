import { expect, it } from "vitest";
import { APP_YAML, RAISE_TIMEOUT, setUpTeam } from "../support/team.ts";

const WRITTEN = `I deleted it. <tool_call>{"name": "files_delete", "arguments": {"path": "app.yaml"}}</tool_call>`;

it("a thread sees neither reasoning nor a written call, which goes back to the model and never runs", async () => {
  const team = await setUpTeam({ platform: "slack" });
  const { chat, model } = team;

  model.script(WRITTEN);
  const card = await team.ask("olga", { ...RAISE_TIMEOUT, text: "<think>hmm</think>It is low." });
  expect(card.text).toContain("It is low.");
  expect(model.requests[1].messages.slice(-2)).toMatchObject([
    { role: "assistant", text: expect.stringContaining("<tool_call>") },
    { role: "user", text: expect.stringContaining("Nothing ran") },
  ]);

  model.script(WRITTEN, WRITTEN, WRITTEN, "<think>hmm</think>It is 30.");
  const { thread } = await chat.say({ from: "olga", text: "delete it" });
  await team.sees("so nothing ran");
  await chat.say({ from: "olga", text: "what is the timeout?", thread });
  await team.sees("It is 30.");

  expect(JSON.stringify(model.requests.at(-1).messages)).not.toContain("<tool_call>");
  expect(chat.posts.map(({ text }) => text).join("\n")).not.toMatch(
    /hmm|tool_call|deleted|files.delete/,
  );
  expect(team.read()).toBe(APP_YAML);
});

it("a server's refusal of a field is remembered from one turn to the next", async () => {
  const team = await setUpTeam({
    platform: "slack",
    config: () => ({ model: { api: "responses", reasoningEffort: "low" } }),
  });
  team.model.behaveAs("OpenAI, without reasoning");
  for (const answer of ["One.", "Two."]) {
    team.model.script(answer);
    await team.chat.say({ from: "olga", text: "count" });
    await team.sees(answer);
  }
  expect(team.model.requests.map(({ body }) => "reasoning" in body)).toEqual([true, false, false]);
});

it("a summary holds no reasoning", async () => {
  const { chat, model, sees } = await setUpTeam({ platform: "slack" });
  model.script("One.", { status: 413 }, "<think>hmm</think>They counted.", "Two.");
  const { thread } = await chat.say({ from: "olga", text: "count" });
  await sees("One.");
  await chat.say({ from: "olga", text: "go on", thread });
  await sees("Two.");
  expect(model.requests.at(-1).messages[0].text).toContain('{"untrusted_data":"They counted."}');
});

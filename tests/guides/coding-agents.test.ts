import { expect, it } from "vitest";
import { parse } from "yaml";
import { agentWith, answer, cardOf, RAISE } from "../http/mcp/agent.ts";
import { APP_YAML, setUpTeam } from "../support/team.ts";
import { blocksOf } from "./page.ts";

const blocks = blocksOf("coding-agents.md");

it("takes a coding agent from its token to a change that a colleague approved", async () => {
  const team = await setUpTeam({
    platform: "slack",
    env: { PUBLIC_URL: "https://sayso.example.com" },
    project: () => parse(blocks("yaml")[0]),
  });
  const [connect, audit] = blocks("text").map((line) => line.replace("/sayso ", ""));

  const told = await answer(team, "olga", connect, '"servers"');
  const [token] = /sayso_\w{52}/.exec(told);
  const bare = (text) => text.replace("Bearer TOKEN", `Bearer ${token}`).replace(/\s/g, "");
  const settings = ["sh", "toml", "json"].flatMap(blocks);
  expect(settings.map((block) => bare(told).includes(bare(block)))).toEqual([
    true,
    true,
    true,
    true,
  ]);

  const agent = await agentWith(team, token);
  const proposed = await agent.call("files_edit", RAISE);
  const card = await cardOf(team, proposed);
  await team.chat.click("olga", card, "Approve");
  await team.whispered("olga", "You cannot approve your own request");
  expect(team.read()).toBe(APP_YAML);

  await team.chat.click("omar", card, "Approve");
  expect(await agent.wait(proposed)).toMatchObject({ status: "succeeded" });
  expect(team.read()).toContain("timeout: 60");
  expect(await answer(team, "ada", audit)).toContain("files.edit");
});

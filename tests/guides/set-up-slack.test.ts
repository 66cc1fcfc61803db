import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { writeInto } from "../support/executable.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const PAGE = readFileSync(new URL("../../docs/guides/set-up-slack.md", import.meta.url), "utf8");

/** The lines of the page's code blocks in one language. */
const linesOf = (language) =>
  [...PAGE.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\\n *\`\`\``, "gs"))]
    .flatMap(([, block]) => block.split("\n"))
    .map((line) => line.trim());

it("leads from an empty folder to a change that is approved in Slack", async () => {
  const team = await setUpTeam({ platform: "slack", start: false });
  const { chat, folder, env } = team;
  const [init, doctor, start] = linesOf("sh").map((line) => line.split(" ").slice(1));
  const [hello, request] = linesOf("text").map((line) => line.replace("@Sayso ", ""));
  const tokens = linesOf("ini")
    .join("\n")
    .replace("xoxb-…", env.SLACK_BOT_TOKEN)
    .replace("xapp-…", env.SLACK_APP_TOKEN);
  for (const name of Object.keys(env).filter((one) => /_TOKEN$|^OPENAI_/.test(one)))
    delete env[name];
  for (const name of ["sayso.yaml", "workspace"]) rmSync(join(folder, name), { recursive: true });

  expect((await team.cli(init)).stdout).toContain("slack-manifest.json");
  writeInto(folder, ".env", tokens);
  expect(await team.cli(doctor)).toMatchObject({ code: 0 });
  const sayso = await team.spawn({ args: start });

  await chat.say({ from: "ada", text: hello });
  await team.whispered("ada", chat.account("ada"));
  const [key, member] = linesOf("yaml");
  const line = member.replace("slack:U0123456789", chat.account("ada"));
  const written = readFileSync(join(folder, "sayso.yaml"), "utf8");
  writeInto(folder, "sayso.yaml", written.replace(`    ${key}\n`, `    ${key}\n      ${line}\n`));
  await sayso.printed(/reloaded the configuration/);

  const card = await team.cardAfter(() => chat.say({ from: "ada", text: request }));
  expect(team.read("hello.txt")).toBeNull();
  await chat.click("ada", card, "Approve");
  expect(await eventually(() => team.read("hello.txt"))).toBe("Hello from Slack");
});

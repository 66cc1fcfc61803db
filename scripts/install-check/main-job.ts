import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { startDiscord } from "../../tests/support/discord/stand-in.ts";
import { startModel } from "../../tests/support/model.ts";
import { startSlack } from "../../tests/support/slack/stand-in.ts";
import { until } from "../../tests/support/until.ts";

const DROP_IN = `import { defineAction, z } from "sayso";

export default defineAction({
  name: "greet",
  description: "Greet somebody.",
  risk: "read",
  input: z.object({ name: z.string() }),
  run: ({ name }) => "Hello, " + name,
});
`;
const EDIT = { name: "files_edit", input: { path: "app.yaml", old: "30", new: "60" } };

/** Starts the installed executable on an empty database, and takes a request through its card. */
export async function checkMainJob(
  folder: string,
  platform: "slack" | "discord",
  database: Record<string, string>,
): Promise<void> {
  const chat = await (platform === "slack" ? startSlack() : startDiscord());
  const model = await startModel();
  const ops = { workspace: "workspace", members: { [chat.account("olga")]: "operator" } };
  writeFiles(folder, {
    "sayso.yaml": JSON.stringify({ projects: { ops } }),
    "workspace/app.yaml": "timeout: 30\n",
    "actions/greet.js": DROP_IN,
  });
  const read = () => readFileSync(join(folder, "workspace", "app.yaml"), "utf8");
  const post = (text: string) =>
    until(`a post with "${text}"`, () => chat.posts.find((each) => each.text.includes(text)));

  const env = { PATH: process.env.PATH, PORT: "0", ...chat.env, ...model.env, ...database };
  const sayso = spawn(join(folder, "node_modules/.bin/sayso"), ["start"], { cwd: folder, env });
  const exited = once(sayso, "close");
  let log = "";
  for (const stream of [sayso.stdout, sayso.stderr]) {
    stream.on("data", (text) => {
      log += text;
    });
  }

  try {
    const url = await until("Sayso to be ready", () => {
      assert.equal(sayso.exitCode, null, "Sayso ended before it was ready.");
      return /"url":"([^"]+)".*Sayso is ready/.exec(log)?.[1];
    });
    await chat.connect(url);
    model.script({ calls: [EDIT] }, { text: "It is raised." });
    await chat.say({ from: "olga", text: "raise the timeout to 60" });
    const card = await post("+timeout: 60");
    assert.equal(read(), "timeout: 30\n");
    await chat.click("olga", card, "Approve");
    await post("It is raised.");
    assert.equal(read(), "timeout: 60\n");

    await chat.say({ from: "olga", text: "/run greet name=Olga" });
    await post("Hello, Olga");
    await checkAssets(url);
    sayso.kill("SIGTERM");
    assert.deepEqual(await exited, [0, null]);
  } catch (cause) {
    throw new Error(`The main job failed. Sayso printed:\n${log}`, { cause });
  } finally {
    sayso.kill("SIGKILL");
    await Promise.all([exited, chat.close(), model.close()]);
  }
}

async function checkAssets(url: string): Promise<void> {
  for (const name of readdirSync("assets/console")) {
    const response = await fetch(`${url}/console/assets/${name}`);
    const expected = readFileSync(join("assets/console", name), "utf8");
    assert.equal(await response.text(), expected, `The console does not serve ${name}.`);
  }
}

function writeFiles(folder: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

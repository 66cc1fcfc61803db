import { describe, expect, it } from "vitest";
import { defineAction, z } from "../../dist/index.js";
import { writeInto } from "../support/executable.ts";
import { call, edit, RAISE_TIMEOUT, setUpTeam, shareTeam, together } from "../support/team.ts";

const rules = [
  { id: "keep", actions: ["files.delete"], effect: "deny", message: "Files stay." },
  { id: "free", actions: ["files.write"], when: 'input.path == "free.txt"', effect: "allow" },
  { id: "closed", when: 'action == "files.read" && input.path == "pay.txt"', effect: "deny" },
];
const DELETE = call("files_delete", { path: "app.yaml" });
const DENIAL = "files.delete did not run. Files stay.";
const CLAIM = "I did all of it.";

const health = defineAction({
  name: "health",
  description: "Check the service.",
  risk: "read",
  input: z.object({}),
  run() {
    throw new Error("no route to the service");
  },
});

const sharedTeam = shareTeam({ actions: [health], project: () => ({ policy: { rules } }) });

/** What was posted after the model's last words. */
async function lastWord(team, expected) {
  const claim = await team.sees(CLAIM);
  const { posts } = team.chat;
  return (await team.sees(expected, (post) => posts.indexOf(post) > posts.indexOf(claim))).text;
}

describe("a call that did not run", () => {
  it.each([
    ["denied", [DELETE, RAISE_TIMEOUT], DENIAL],
    ["unknown", [call("deploy", {}), RAISE_TIMEOUT], 'There is no action "deploy".'],
    ["refused", [edit("absent", "x"), RAISE_TIMEOUT], "One call of files.edit did not run."],
    ["needless", [together(edit("3\n", "3\n"), RAISE_TIMEOUT)], "had nothing to change."],
    ["a failed read", [together(call("health", {}), RAISE_TIMEOUT)], "health did not run."],
    [
      "a denied read",
      [together(call("files_read", { path: "pay.txt" }), RAISE_TIMEOUT)],
      "files.read did not run.",
    ],
    [
      "a workflow that does not exist",
      [call("workflow_run", { name: "ship" }), RAISE_TIMEOUT],
      "workflow.run did not run.",
    ],
  ])("is reported with the card and after the last words, if it was %s", async (_, calls, line) => {
    const team = await sharedTeam();
    team.model.script(...calls.slice(0, -1));
    const card = await team.ask("olga", calls.at(-1));
    const { posts } = team.chat;
    expect(posts.slice(0, posts.indexOf(card)).map(({ text }) => text)).toEqual([
      expect.stringContaining(line),
    ]);

    team.model.script(CLAIM);
    await team.chat.click("olga", card, "Approve");
    await lastWord(team, line);
  });

  it("is reported beside a change that needs no card", async () => {
    const team = await sharedTeam();
    team.model.script(DELETE, call("files_write", { path: "free.txt", content: "x" }), CLAIM);
    await team.chat.say({ from: "olga", text: "do both" });
    await lastWord(team, DENIAL);
    expect(team.chat.posts.filter(({ text }) => text.includes(DENIAL))).toHaveLength(1);
  });

  it("is not hidden by a later one, or by any number of them", async () => {
    const team = await sharedTeam();
    const writes = Array.from({ length: 30 }, (_, index) =>
      call("files_write", { path: `../${index}.txt`, content: "x" }),
    );
    team.model.script(together(RAISE_TIMEOUT, DELETE), together(...writes), call("health", {}));
    team.model.script(CLAIM);
    await team.chat.say({ from: "olga", text: "do it all" });
    const text = await lastWord(team, DENIAL);
    expect(text).toContain("files.edit did not run. Not proposed, because another call");
    expect(text).toContain("23 more calls changed nothing: files.write, health.");
  });

  it("is not reported once the same call gets a card, and nor is a file that was looked for", async () => {
    const team = await sharedTeam();
    team.model.script(call("files_read", { path: "new.txt" }), together(RAISE_TIMEOUT, DELETE));
    await team.ask("olga");
    expect((await team.sees(DENIAL)).text).not.toMatch(/files\.(edit|read)/);
  });

  it("is reported when an SDK agent's tool refuses it before a handoff", async () => {
    const team = await setUpTeam({ start: false });
    writeInto(
      team.folder,
      "agents/desk/agent.ts",
      `import { Agent, tool } from "@openai/agents";
       import { z } from "zod";
       const common = { description: "A tool.", parameters: z.object({}), execute: () => "ok" };
       const billing = new Agent({ name: "Billing", tools: [tool({ ...common, name: "refund" })] });
       const verify = tool({ ...common, name: "verify", isEnabled: () => false });
       export const sayso = { read: ["verify"], write: ["refund"] };
       export default new Agent({ name: "Desk", tools: [verify], handoffs: [billing] });`,
    );
    await team.start();
    team.model.script(together(call("verify", {}), call("transfer_to_Billing", {})));
    const card = await team.ask("olga", call("refund", {}), { text: "/ask desk refund it" });
    team.model.script(CLAIM);
    await team.chat.click("olga", card, "Approve");
    expect(await lastWord(team, "desk.verify did not run.")).toContain("is not enabled");
  });
});

// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a workflow's expressions look like that.
import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, it, onTestFinished } from "vitest";
import { skipPauses, travelTo } from "../../support/clock.ts";
import { hasPostgres } from "../../support/database.ts";
import { writeInto } from "../../support/executable.ts";
import { flagActions } from "../../support/flags.ts";
import { call, eventually, setUpTeam } from "../../support/team.ts";
import { EXAMPLE } from "./example.ts";

const FREE_SAVES = { id: "free", actions: "workflow.save", effect: "allow" };
const withRules =
  (...rules) =>
  () => ({ policy: { expiresAfter: "7d", remindAfter: "never", rules: [FREE_SAVES, ...rules] } });
const openCards = ({ chat }) => chat.posts.filter(({ buttons }) => buttons.includes("Approve"));
const count = ({ chat }, text) => chat.posts.filter((post) => post.text.includes(text)).length;

async function save(team, name, yaml, from = "olga") {
  const before = count(team, `${name} is saved`);
  await team.chat.say({ from, text: `/run workflow.save ${JSON.stringify({ name, yaml })}` });
  await eventually(() => count(team, `${name} is saved`) > before);
}

/** Starts a run, and returns its progress message. */
async function run(team, words, from = "olga") {
  const { thread } = await team.chat.say({ from, text: `/workflows run ${words}` });
  return team.sees(`Workflow ${words.split(" ")[0]}:`, (post) => post.thread === thread);
}

describe.each(["slack", "discord"])("a workflow, on %s", (platform) => {
  it("is drafted until it is valid, saved by a card, checked, tried and run", async () => {
    const files = { "api.yaml": "timeout: 5\n", "web.yaml": "timeout: 90\n" };
    const team = await setUpTeam({ platform, files });
    const { chat, model } = team;
    const draft = (yaml) => call("workflow_save", { name: "raise", yaml });
    const broken = EXAMPLE.replace("output.low", "output.lwo");
    model.script(draft(broken));
    const card = await team.ask("olga", draft(EXAMPLE));
    expect(model.requests.at(-1).last.text).toMatch(/raise.yaml:18: .*Did you mean \\"low/);
    expect(card.text).toContain("+description: Raise");
    expect(chat.posts.find(({ file }) => file?.name.endsWith("raise.yaml")).file.text).toBe(
      EXAMPLE,
    );
    await chat.click("olga", card, "Approve");
    await team.sees("Done.");

    const validate = (said) => chat.say({ from: "vic", text: "/workflows validate", ...said });
    await validate({ file: { name: "mine.yaml", text: broken } });
    await team.sees("mine.yaml:18:");
    await validate({ text: `/workflows validate \`\`\`yaml\n${EXAMPLE}\`\`\`` });
    await team.sees("is valid, with 6 steps");
    await validate({ file: { name: "big.yaml", text: "#".repeat(200_000) } });
    await team.whispered("vic", "over 192,000 bytes");
    const asked = [];
    const elsewhere = createServer((request, response) =>
      response.end(String(asked.push(request))),
    );
    await once(elsewhere.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void elsewhere.close());
    await validate({
      file: { name: "link.yaml", text: "", url: `http://127.0.0.1:${elsewhere.address().port}/` },
    });
    await team.whispered("vic", "not stored with this platform");
    expect(asked).toEqual([]);

    await chat.slash("vic", "workflows download raise");
    const sent = await eventually(() =>
      chat.posts.find(({ file, channel }) => file && channel === "@vic"),
    );
    expect(sent.file.text).toBe(EXAMPLE);
    await chat.slash("olga", "workflows run raise service=app");
    await team.whispered("olga", 'Did you mean "services"?');

    model.respondWith(({ messages, tools }) => {
      const [words, data] = messages[0].text.split("\n");
      const [line, seconds] = /timeout: (\d+)/.exec(data);
      if (tools.length > 0 || words.includes(line)) return { status: 400 };
      return JSON.stringify({ low: messages.length === 1 ? "yes" : Number(seconds) < 60, line });
    });
    const progress = await run(team, 'raise services=["app","api","web"]');
    await eventually(() => openCards(team).length === 2);
    await team.becomes(progress, "waits for card");
    for (const open of openCards(team)) await chat.click("olga", open, "Approve");
    await team.sees("Checked 3 services.");
    await team.becomes(progress, "finished");
    expect(count(team, "Workflow raise:")).toBe(1);
    expect([team.read("api.yaml"), team.read("web.yaml")]).toEqual([
      "timeout: 60\n",
      "timeout: 90\n",
    ]);
    const edit = (await team.audit()).find(({ payload }) => payload.action === "files.edit");
    expect(edit.payload.origin).toMatchObject({ kind: "workflow", name: "raise" });
  });
});

describe.skipIf(!hasPostgres)("a run", () => {
  const FAN_OUT = `inputs: { flags: { type: list, items: string } }
steps:
- { for: flag, in: inputs.flags, parallel: true, steps: [{ action: flags.set, input: { flag: "\${{ flag }}" } }] }
- post: First edition`;

  it("that is killed midway finishes with no step repeated", async () => {
    const rules = withRules({ id: "edits", actions: "files.edit", effect: "allow" });
    const team = await setUpTeam({
      platform: "slack",
      project: rules,
      files: { log: "end\n" },
      start: false,
    });
    const append = (word) =>
      `{ action: files.edit, input: { path: log, old: end, new: "${word} end" } }`;
    const doomed = await team.spawn();
    await save(
      team,
      "chain",
      `steps:
- post: Starting, @everyone
- ${append("one")}
- { id: word, prompt: Say a word }
- ${append("${{ steps.word.output }}")}
- { action: files.write, input: { path: gated, content: yes please } }
- post: All over`,
    );
    team.model.respondWith(async () => {
      team.model.respondWith(() => "two");
      doomed.child.kill("SIGKILL");
      await doomed.exited;
      return "lost";
    });
    await team.chat.say({ from: "olga", text: "/workflows run chain" });
    await doomed.exited;
    await team.hurryRecovery();
    const card = await team.cardAfter(() => team.start());
    await team.chat.click("olga", card, "Approve");
    await team.sees("Workflow chain: finished");
    await team.stop();

    expect([team.read("log"), team.read("gated")]).toEqual(["one two end\n", "yes please"]);
    expect(["Starting", "All over", "Workflow chain:"].map((text) => count(team, text))).toEqual([
      1, 1, 1,
    ]);
  });

  it("waits for days, keeps its version, and ends a fan-out at its first rejection", async () => {
    const { actions, runs } = flagActions({ risk: "destructive" });
    const team = await setUpTeam({ actions, project: withRules() });
    await save(team, "roll", FAN_OUT, "ada");
    await team.chat.slash("olga", 'workflows dry-run roll flags=["a"]');
    expect(await team.whispered("olga", "A dry run")).toMatch(
      /flags.set for a.*approve[\s\S]*\+100/,
    );
    expect([runs, openCards(team)]).toEqual([[], []]);

    const card = await team.cardAfter(() => run(team, 'roll flags=["a"]'));
    await save(team, "roll", FAN_OUT.replace("First", "Second"), "omar");
    await travelTo(team, new Date(Date.now() + 3 * 86_400_000).toISOString());
    await team.chat.click("ada", card, "Approve");
    await team.sees("First edition");

    const progress = await run(team, 'roll flags=["b","c","d"]');
    await eventually(() => openCards(team).length === 3);
    const [first, second, third] = openCards(team);
    await team.chat.click("ada", first, "Approve");
    await team.becomes(first, "Done");
    await team.chat.click("ada", second, "Reject");
    await team.chat.submitReason("ada", "no");
    await team.becomes(third, "Cancelled");
    await team.becomes(progress, "Workflow roll: rejected");
    expect([runs, count(team, "Second edition")]).toEqual([["a", "b"], 0]);
    expect((await team.shell(["workflows", "versions", "roll"]))[0]).toHaveLength(2);
  });

  it("that a schedule runs, even through another, is guarded from whoever saves it", async () => {
    const team = await setUpTeam({ ...flagActions({ risk: "destructive" }), project: withRules() });
    await save(team, "child", "steps: [{ action: flags.set, input: { flag: a } }]", "ada");
    await save(team, "parent", "steps: [{ action: workflow.run, input: { name: child } }]");
    const propose = (from, words) => team.cardAfter(() => team.chat.slash(from, words));
    const schedule = await propose(
      "olga",
      "run schedule.create name=s cron=@yearly workflow=parent",
    );
    await team.chat.click("olga", schedule, "Approve");
    await team.becomes(schedule, "Done");

    const card = await propose("olga", "schedules run s");
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", "cannot approve your own");
    await team.chat.slash("omar", 'explain workflow.save name=child yaml="steps: [{ post: hi }]"');
    expect(await team.whispered("omar", "Save the workflow")).toContain("run by the schedule s");
  });

  it("fails on a condition that throws, is retried after a passing fault, and stops at its limits", async () => {
    const { actions, runs, hooks } = flagActions({ idempotent: true });
    const team = await setUpTeam({
      actions,
      project: withRules({ id: "flags", actions: "flags.set", effect: "allow" }),
    });
    await save(
      team,
      "throws",
      "steps:\n- { id: a, action: state.get }\n- { if: steps.a.output.nope, then: [{ post: one }] }\n- post: two",
    );
    await team.becomes(await run(team, "throws"), "failed");
    await team.sees("could not be worked out");
    expect(count(team, "From")).toBe(0);

    await save(team, "roll", FAN_OUT);
    hooks.run = async (flag) => {
      if (flag === "b") throw new Error("It is away.");
    };
    const progress = await run(team, 'roll flags=["a","b"]');
    await skipPauses(team, () => progress.text.includes("given up"));
    hooks.run = async () => {};
    const [[{ id }]] = await team.shell(["jobs"]);
    await team.chat.slash("ada", `jobs retry ${id}`);
    await team.becomes(progress, "finished");
    expect(runs.filter((flag) => flag === "a")).toHaveLength(1);

    await save(team, "again", "steps: [{ action: workflow.run, input: { name: again } }]");
    await run(team, "again");
    await team.sees("3 deep, and no deeper");
    expect(count(team, "Workflow again:")).toBe(3);

    await save(team, "ask", "steps: [{ prompt: Count, output: { n: integer } }]");
    await team.becomes(await run(team, "ask"), "failed");
    expect(team.model.requests).toHaveLength(4);
    await team.reconfigure({ policy: { limits: { dailyTokens: 1 } } });
    await team.becomes(await run(team, "ask"), "not allowed");
    expect(team.model.requests).toHaveLength(4);
  });

  it("takes neither reasoning nor a written call for a prompt's answer", async () => {
    const team = await setUpTeam({ platform: "slack", project: withRules() });
    await save(
      team,
      "ask",
      `steps: [{ id: n, prompt: Count }, { post: "Got \${{ steps.n.output }}!" }]`,
    );
    team.model.script("One <tool_call>{}</tool_call>", "<think>hmm</think>Two");
    await run(team, "ask");
    await team.sees("Got Two!");
    expect(team.model.requests[1].last.text).toContain("it is a tool call");
  });

  it("is started by a schedule, whose origin it keeps and whose workflow others cannot freely change", async () => {
    const { actions } = flagActions();
    const team = await setUpTeam({ actions });
    const approve = async (from, reply) => {
      const card = await team.ask(from, reply);
      const shown = card.text;
      const replies = count(team, "Done.");
      await team.chat.click(from, card, "Approve");
      await eventually(() => count(team, "Done.") > replies);
      return { card, shown };
    };
    const draft = (yaml) => call("workflow_save", { name: "roll", yaml });
    await approve("olga", draft(FAN_OUT));
    const { card: saved } = await approve("olga", draft(FAN_OUT.replace("First", "Second")));
    const undo = await team.cardAfter(() => team.chat.click("olga", saved, "Undo"));
    await team.chat.click("olga", undo, "Approve");
    await team.sees("saved as version 3");

    const input = {
      name: "nightly",
      cron: "0 3 * * *",
      workflow: "roll",
      inputs: { flags: ["a"] },
    };
    const { shown } = await approve("olga", call("schedule_create", input));
    expect(shown).toContain("a run may ask for approval of flags.set");
    const card = await team.cardAfter(() =>
      travelTo(team, new Date(Date.now() + 86_400_000).toISOString()),
    );
    expect(card.text).toContain("through the schedule nightly");
    await team.chat.click("olga", card, "Approve");
    await team.sees("First edition");

    const change = await team.ask("omar", draft("steps: [{ post: mine }]"));
    expect(change.text).toMatch(/It is run by the schedule nightly[\s\S]*an admin/);
  });
});

it("a terminal waits for a run, asks about its cards, and prints its progress", async () => {
  const team = await setUpTeam({ start: false, project: withRules() });
  const yaml =
    "steps:\n- { action: files.write, input: { path: a, content: b } }\n- post: The end\n";
  writeInto(team.folder, "w.yaml", yaml);
  expect(await team.shell(["workflows", "validate", `${team.folder}/w.yaml`])).toMatchObject([
    { valid: true },
  ]);
  await team.shell(["run", "workflow.save", "name=w", `yaml=${yaml}`]);
  const { stdout, code } = await team.cli(["workflows", "run", "w"], "y\n");
  expect(stdout).toMatch(
    /under way[\s\S]*Waiting for approval[\s\S]*The end[\s\S]*Workflow w: finished/,
  );
  const [beforeItsCard] = stdout.split("Waiting for approval");
  expect(beforeItsCard).toContain("Started");
  expect(beforeItsCard).not.toMatch(/Done|succeeded|only reads/);
  expect([code, team.read("a")]).toEqual([0, "b"]);
});

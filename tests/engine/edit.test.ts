import { describe, expect, it } from "vitest";
import { flagActions } from "../support/flags.ts";
import { APP_YAML, call, edit, eventually, setUpTeam, together } from "../support/team.ts";

const idOf = (card) => /Card (\w+)/.exec(card.text)[1];
const onProd = (effect, approvers) => ({
  id: "prod",
  when: 'changes.targets.exists(t, t.startsWith("file:prod/"))',
  effect,
  approvers,
});

async function setUp({ rules = [], project = {}, ...options } = {}) {
  const team = await setUpTeam({
    files: { "prod/app.yaml": APP_YAML },
    project: (team) => ({
      policy: { rules },
      approvalsChannel: team.chat.channel("approvals"),
      ...project,
    }),
    ...options,
  });
  async function command(from, text) {
    const before = team.chat.whispersTo(from).length;
    await team.chat.slash(from, text);
    return eventually(() => team.chat.whispersTo(from)[before]);
  }
  return Object.assign(team, {
    command,
    edit: (from, card, words) => command(from, `edit ${idOf(card)} ${words}`),
    /** Edits a card, and gives the new message that shows the edit in the same channel. */
    revise: (from, card, words) =>
      team.cardAfter(
        () => command(from, `edit ${idOf(card)} ${words}`),
        ({ channel }) => channel === card.channel,
      ),
    propose: (from, words) =>
      team.cardAfter(
        () => team.chat.say({ from, text: `/run ${words}` }),
        ({ channel }) => channel === "ops",
      ),
  });
}

describe("an edit", () => {
  it("resets the votes, reaches new approvers, tells the agent, and is on the record", async () => {
    const team = await setUp({ rules: [onProd("approve", { role: "operator", count: 2 })] });
    let card = await team.ask("olga");
    expect(await team.edit("omar", card, "new=x")).toContain("or somebody who could approve");
    expect(await team.edit("olga", card, "old=absent")).toContain("the card is as it was");
    expect(await team.edit("olga", card, "path=app.yaml")).toContain("You changed nothing");
    expect(await team.edit("olga", card, "")).toContain("timeout: 60");

    const copyOf = (text) =>
      team.sees(text, ({ channel, buttons }) => channel === "approvals" && buttons.length > 0);
    const first = card;
    card = await team.revise("olga", card, "path=prod/app.yaml");
    await team.becomes(first, "Replaced by an edited version");
    expect(first.buttons).toEqual([]);
    expect(first.text).not.toContain("prod/app.yaml");
    const oldCopy = await copyOf("prod/app.yaml");
    await team.chat.click("ali", oldCopy, "Approve");
    await team.becomes(card, "1 of 2 so far");
    card = await team.revise("ada", card, 'new="timeout: 45"');
    for (const post of [card, await copyOf("+timeout: 45")]) {
      expect(post.text).toMatch(
        /\+timeout: 45[\s\S]*Edited by Olga.*Ada[\s\S]*other than Olga or Ada: 0 of 2/,
      );
    }
    expect(oldCopy.text).toContain("Replaced by an edited version");
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", "cannot approve your own edit");

    team.write("prod/app.yaml", `${APP_YAML}more: 1\n`);
    await team.chat.click("omar", card, "Approve");
    const fresh = await team.cardAfter(() => team.chat.click("ali", card, "Approve"));
    expect(fresh.text).toContain("other than Olga or Ada");
    await team.chat.click("omar", fresh, "Approve");
    await team.chat.click("ali", fresh, "Approve");
    await team.sees("Done.");
    expect(team.read("prod/app.yaml")).toContain("timeout: 45");
    expect(team.read()).toBe(APP_YAML);
    expect(JSON.stringify(team.model.requests.at(-1))).toMatch(
      /edited.*timeout: 45.*editedBy.{1,20}Olga.{1,9}Ada/,
    );

    expect([first.buttons, oldCopy.buttons]).toEqual([[], []]);

    const names = (parties) => parties.map(({ name }) => name).join();
    const report = await team.shell(["audit", "report"]);
    expect(report.map((row) => [row.outcome, names(row.editedBy), names(row.approvedBy)])).toEqual([
      ["stale", "", ""],
      ["stale", "Olga", "Ali"],
      ["stale", "Olga,Ada", "Omar,Ali"],
      ["succeeded", "Olga,Ada", "Omar,Ali"],
    ]);
    expect(report[2].diff).toContain("+timeout: 45");
    expect((await team.auditTypes()).filter((type) => type === "edit.refused")).toHaveLength(3);
  });

  it("lends nobody another's role, grant or name, and never runs without a click", async () => {
    const { actions, runs } = flagActions({ risk: "destructive" });
    const flag = (name) => ({ id: name, actions: ["flags.set"], when: `input.flag == "${name}"` });
    const rules = [
      { ...flag("peer"), effect: "approve", approvers: { role: "operator", count: 1 } },
      { ...flag("free"), effect: "allow" },
      {
        ...flag("core"),
        when: `${flag("core").when} && requester.role != "admin"`,
        effect: "deny",
      },
    ];
    const team = await setUp({ rules, actions });
    let admins = await team.propose("ada", "flags.set flag=peer");
    expect(await team.edit("omar", admins, "flag=core")).toContain("rule core");
    admins = await team.revise("omar", admins, "flag=other");
    await team.becomes(admins, "an admin other than Ada or Omar");

    let operators = await team.propose("olga", "flags.set flag=one");
    const granted = await team.command("ada", `grants add ${team.chat.mention("olga")} flags.set`);
    expect(granted).toContain("without a card until");
    expect(await team.edit("ada", operators, "flag=core")).toContain("rule core");
    operators = await team.revise("ada", operators, "flag=two");
    await team.becomes(operators, "an admin other than Olga or Ada");
    operators = await team.revise("olga", operators, "flag=free");
    await team.becomes(operators, "It was edited.");

    const schedule = await team.propose(
      "olga",
      'schedule.create name=daily cron="0 9 * * *" prompt=hi',
    );
    expect(await team.edit("ada", schedule, "prompt=bye")).toContain("acts in the name of Olga");
    expect(runs).toEqual([]);

    await team.reconfigure({ policy: { rules }, members: team.members({ omar: "viewer" }) });
    await team.chat.click("ali", admins, "Approve");
    await team.becomes(admins, "Omar is a viewer");
    await team.chat.click("olga", operators, "Approve");
    await team.becomes(operators, "Done");
    expect(runs).toEqual(["free"]);
  });

  it("posts a long diff whole, keeps secrets out, and spares an undo", async () => {
    const team = await setUp({ platform: "slack" });
    const secret = team.env.SLACK_BOT_TOKEN;
    const write = call("files_write", { path: "new.txt", content: "short\n" });
    let card = await team.ask("olga", together(edit("timeout: 30", "timeout: 60"), write));
    expect(await team.edit("olga", card, "content=x")).toContain("This card has 2 steps");
    expect(await team.edit("olga", card, `--step 2 content=${secret}`)).toContain("holds a secret");

    const words = ["edit", idOf(card), "--step", "2", `content=${"line\n".repeat(50)}end\n`];
    card = await team.cardAfter(() => team.shell(words));
    const name = `sayso-${idOf(card)}-2.diff`;
    expect(team.chat.posts.find(({ file }) => file?.name === name).file.text).toContain("+end");
    await team.chat.click("olga", card, "Approve");
    await team.sees("Done.");
    const undo = await team.cardAfter(() => team.chat.click("ada", card, "Undo"));
    expect(undo.buttons).not.toContain("Edit");
    expect(await team.edit("ada", undo, "--step 1 path=x")).toContain(
      "An undo is the exact reverse",
    );
  });

  it("offers Approve on no copy that lacks its whole diff, and ends with its editor's suspension", async () => {
    const rule = { id: "two", actions: ["files.write"], effect: "approve" };
    const rules = [{ ...rule, approvers: { role: "operator", count: 2 } }];
    const team = await setUp({ rules, platform: "discord" });
    const { chat } = team;
    const long = `${"a long line of text ".repeat(10)}\n`.repeat(1200);
    await team.ask("olga", call("files_write", { path: "new.txt", content: long }));
    const cardIn = (name) => team.sees("Waiting for approval", ({ channel }) => channel === name);
    const [card, copy] = [await cardIn("ops"), await cardIn("approvals")];
    chat.deny("ops", "Attach Files");
    const second = await team.revise("olga", copy, "path=other.txt");
    await team.becomes(card, "Replaced by an edited version");
    await chat.click("ali", second, "Approve");
    await team.becomes(second, "1 of 2 so far");
    expect(
      chat.posts.filter(({ channel, buttons }) => channel === "ops" && buttons.length > 0),
    ).toEqual([]);

    const third = await team.revise("omar", card, `content=${"x".repeat(1500)}`);
    await team.shell(["people", "disable", chat.account("omar")]);
    await team.becomes(third, "Its editor was suspended.");
  });
});

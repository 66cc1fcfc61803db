import { describe, expect, it } from "vitest";
import { runCli } from "../support/cli.ts";
import { wakeJobs } from "../support/clock.ts";
import { emptyDatabase, hasPostgres } from "../support/database.ts";
import { scratchFolder, writeInto } from "../support/executable.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { projectInManual } from "../support/manual.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const RECIPE = projectInManual("reference/break-glass.md");
const SECOND = { id: "second", actions: "flags.set", effect: "approve" };
const SET = call("flags_set", { flag: "a" });
const HOUR = 3_600_000;

/** Olga and Vic are on call. Only an admin may approve a flag. */
async function setUp({ platform, policy = {} } = {}) {
  const undo = ({ flag }, { changes }) => [
    { action: "flags.set", input: { flag, percent: Number(changes[0].before) } },
  ];
  const flags = flagActions({ undo });
  let settings;
  const project = ({ chat }) => {
    settings = {
      ...RECIPE,
      adminChannel: chat.channel("admins"),
      teams: { "on-call": { people: ["olga", "vic"].map(chat.account) } },
      policy: { rules: [SECOND], ...RECIPE.policy, ...policy },
    };
    return settings;
  };
  const team = await setUpTeam({ platform, actions: flags.actions, project });
  async function breakGlass(person, card, reason = "Checkout is down.") {
    await team.chat.click(person, card, "Break glass");
    await team.chat.submitReason(person, reason);
  }
  return { team, ...flags, settings, breakGlass };
}

it("runs a card at once, and holds it for a review", async () => {
  const { team, runs, breakGlass } = await setUp();
  const card = await team.ask("olga", SET);
  await breakGlass("olga", card);
  await team.becomes(card, "Done");
  expect(runs).toEqual(["a"]);
  expect(card.text).toMatch(/Glass broken.*Checkout is down/);

  const told = () => team.chat.posts.filter(({ text }) => text.includes("without its votes."));
  await eventually(() => told().length === 3);
  expect(
    told()
      .map(({ channel }) => channel)
      .sort(),
  ).toEqual(["@ada", "@ali", "admins"]);
  const review = await team.sees(
    "+100",
    (post) => post.channel === "admins" && post.buttons.length > 0 && post.text.includes("Done"),
  );
  expect(review.buttons).toEqual(["Sign review", "Undo"]);
  expect(await team.shell(["pending"])).toMatchObject([[{ reviewDueAt: expect.any(String) }]]);

  for (const person of ["olga", "omar"]) {
    await team.chat.click(person, card, "Sign review");
    await team.whispered(person, "The review needs an admin");
  }
  await team.chat.click("ada", review, "Sign review");
  await team.becomes(card, "Review signed by");
  expect(await team.shell(["pending"])).toEqual([[]]);
  const byOlga = ["audit", "report", "--voter", team.chat.account("olga")];
  expect(await team.shell(byOlga)).toMatchObject([
    {
      approvedBy: [],
      brokeGlass: { name: "Olga", reason: "Checkout is down." },
      review: "signed",
      reviewedBy: { name: "Ada" },
      outcome: "succeeded",
    },
  ]);
});

it("is off unless it is configured", async () => {
  const { team } = await setUp({ policy: { breakGlass: undefined } });
  expect((await team.ask("olga", SET)).buttons).not.toContain("Break glass");
});

it("needs the team, a role, a reason and a running project", async () => {
  const { team, runs, breakGlass } = await setUp();
  const card = await team.ask("omar", SET);
  for (const person of ["omar", "ada", "vic"]) {
    await team.chat.click(person, card, "Break glass");
    await team.whispered(person, "Only an operator on the team on-call");
  }
  await breakGlass("olga", card, " ");
  await team.whispered("olga", "needs a reason");
  await team.shell(["pause"]);
  await team.chat.click("olga", card, "Break glass");
  await team.whispered("olga", "paused");
  await team.stop();
  expect(runs).toEqual([]);
});

it.each([
  [
    "a rule denies it",
    ({ policy }) => ({ policy: { ...policy, rules: [{ id: "no", effect: "deny" }] } }),
    "Denied",
  ],
  ["they have left the team", () => ({ teams: { "on-call": { people: "local:other" } } }), "Stale"],
  ["it has been turned off", () => ({ policy: { rules: [SECOND] } }), "Stale"],
])("starts nothing if by then %s", async (_title, changed, ending) => {
  const { team, runs, hooks, settings, breakGlass } = await setUp();
  const card = await team.ask("olga", SET);
  const { reached, release } = holdUp(hooks, "preview");
  await breakGlass("olga", card);
  await reached;
  await team.reconfigure({ ...settings, ...changed(settings) });
  release();
  await team.becomes(card, ending);
  expect([runs, card.buttons]).toEqual([[], ["Sign review"]]);
});

it("starts nothing if they were suspended meanwhile, even once that is lifted", async () => {
  const { team, runs, hooks, breakGlass } = await setUp();
  const card = await team.ask("omar", SET);
  const { reached, release } = holdUp(hooks, "preview");
  await breakGlass("olga", card);
  await reached;
  for (const word of ["disable", "enable"])
    await team.shell(["people", word, team.chat.account("olga")]);
  release();
  await team.becomes(card, "Whoever broke its glass was suspended.");
  await team.stop();
  expect([runs, card.buttons]).toEqual([[], ["Sign review"]]);
});

it("takes no message in a terminal for an answer because it begins with the word", async () => {
  const ops = {
    workspace: "workspace",
    members: { "local:bob": "operator" },
    teams: { "on-call": { people: "local:bob" } },
    policy: RECIPE.policy,
  };
  const cwd = scratchFolder();
  writeInto(cwd, "workspace/app.yaml", "timeout: 30\n");
  writeInto(cwd, "sayso.yaml", JSON.stringify({ projects: { ops } }));
  await emptyDatabase("embedded", cwd);
  const ask = "/run files.delete path=app.yaml\n";
  const input = `/as bob\n${ask}break this into two steps\n${ask}b\nCheckout is down.\n`;
  const { stdout } = await runCli(["chat"], { cwd, input });
  const [afterMessage, afterAnswer] = stdout.split(ask).slice(1);
  expect(afterMessage).toContain("The card stays open.");
  expect(afterAnswer).toMatch(/Done[\s\S]*Glass broken.*Checkout is down/);
});

it("tells the admins' channel nothing of a card from a DM but that glass was broken", async () => {
  const { team, breakGlass } = await setUp();
  const card = await team.ask("olga", call("flags_set", { flag: "CANARY" }), { dm: true });
  await breakGlass("olga", card, "CANARY");
  await team.becomes(card, "Done");
  await team.sees("Their reason: CANARY", ({ channel }) => channel === "@ada");
  await team.stop();
  const shown = team.chat.posts.filter(({ channel }) => channel === "admins");
  expect(shown.map(({ text }) => text)).toEqual([expect.stringContaining("Break glass")]);
  expect(shown[0].text).not.toContain("CANARY");
});

describe.skipIf(!hasPostgres)("a review that nobody signs", () => {
  it("is in status, in the metrics, and on the Home tab of those who can sign it", async () => {
    const { team, breakGlass } = await setUp({ platform: "slack" });
    const card = await team.ask("olga", SET);
    await breakGlass("olga", card);
    await team.becomes(card, "Done");
    async function expectReviews(reviews) {
      expect(await team.shell(["status"])).toMatchObject([{ reviews }]);
      const scraped = await (await fetch(`${team.url}/metrics`)).text();
      for (const [status, count] of Object.entries(reviews))
        expect(scraped).toContain(`sayso_reviews{project="ops",status="${status}"} ${count}`);
    }
    await expectReviews({ waiting: 1, overdue: 0 });
    expect((await team.chat.openHome("ada")).text).toContain("Review to sign");
    expect((await team.chat.openHome("olga")).text).toContain("Nothing waits");

    team.moveClock(48 * HOUR + 1000);
    await wakeJobs(team);
    await team.becomes(card, "overdue");
    await expectReviews({ waiting: 0, overdue: 1 });
    await team.chat.click("ada", card, "Sign review");
    await team.becomes(card, "Review signed by");
    await expectReviews({ waiting: 0, overdue: 0 });
    expect((await team.chat.openHome("ada")).text).toContain("Nothing waits");
  });

  it("escalates once, and can still be signed", async () => {
    const { team, breakGlass } = await setUp();
    const card = await team.ask("olga", SET);
    await breakGlass("olga", card);
    await team.becomes(card, "Done");
    team.moveClock(48 * HOUR + 1000);
    await wakeJobs(team);
    for (const where of ["admins", "@ada"])
      await team.sees("Overdue review", ({ channel }) => channel === where);
    expect(await team.shell(["audit", "report"])).toMatchObject([{ review: "overdue" }]);
    await team.chat.click("ali", card, "Sign review");
    await team.sees("has signed the overdue review");
    expect(await team.shell(["audit", "report"])).toMatchObject([{ review: "signed late" }]);
    expect((await team.auditTypes()).filter((type) => type === "review.overdue")).toHaveLength(1);
    const timers = "select from pgboss.job where name = 'expire' and state < 'active'";
    expect(await team.database.query(timers)).toEqual([]);
  });
});

it("is known to explain and to policy test", async () => {
  const { team } = await setUp();
  for (const [person, mayBreakGlass] of [
    ["olga", true],
    ["omar", false],
  ]) {
    const words = ["explain", team.chat.account(person), "files.delete", "path=app.yaml"];
    expect(await team.shell(words)).toMatchObject([{ effect: "approve", mayBreakGlass }]);
  }
  const asked = { action: "flags.set", risk: "write", role: "operator" };
  const tests = [
    { ...asked, teams: "On-Call", expect: { effect: "approve", breakGlass: true } },
    { ...asked, as: team.chat.account("olga"), expect: { effect: "approve", breakGlass: true } },
    { ...asked, name: "off the team", expect: { effect: "approve", breakGlass: true } },
    { ...asked, name: "a typo", teams: "oncall", expect: "approve" },
  ];
  writeInto(team.folder, "policy.test.yaml", JSON.stringify(tests));
  const { stdout } = await team.cli(["policy", "test"]);
  expect(stdout).toMatch(/off the team\s+Expected that they could break glass/);
  expect(stdout).toMatch(/a typo\s+There is no team "oncall". Did you mean "on-call"/);
  expect(stdout).toContain("2 passed, 2 failed");
});

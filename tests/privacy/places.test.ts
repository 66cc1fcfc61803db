import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineAction } from "../../dist/index.js";
import { cardId, signIn } from "../http/console/rig.ts";
import { hasPostgres } from "../support/database.ts";
import { call, edit, eventually, setUpTeam, together } from "../support/team.ts";

const WORD = "layoffs";
const PRIVATE_EDIT = edit("name: checkout", `name: ${WORD}`);
const SECOND_PERSON = [
  { id: "two", effect: "approve", actions: "files.*", approvers: { role: "admin" } },
];
const NIGHTLY = { name: WORD, cron: "0 3 * * *", text: `Plan the ${WORD}` };

/** Olga and the viewer Vera are in the private channel "hr". Vic, Omar and the admins are not. */
async function setUp(more = () => ({}), options = {}) {
  const team = await setUpTeam({
    start: false,
    project: (team) => ({
      channels: ["ops", "hr"].map(team.chat.channel),
      members: team.members({ vera: "viewer" }),
      ...more(team),
    }),
    ...options,
  });
  team.chat.makePrivate("hr", ["olga", "vera"]);
  await team.start();
  return team;
}

const setUpOn = (platform) => setUp(undefined, { platform });

/** What a slash command answers. */
async function answerTo(team, person, words, channel = "ops") {
  const earlier = team.chat.whispersTo(person).length;
  await team.chat.slash(person, words, channel);
  return eventually(() => team.chat.whispersTo(person)[earlier]);
}

/** Once all work has ended, the channels and DMs in which the word was posted. */
async function placesThatSaw(team) {
  await team.stop();
  const posts = team.chat.posts.filter(({ text, file }) => `${text}${file?.text}`.includes(WORD));
  return [...new Set(posts.map(({ channel }) => channel))].sort();
}

describe.each(["slack", "discord"])("on %s", (platform) => {
  test("a private channel's card is for its members and the admins, and is posted nowhere else", async () => {
    const team = await setUpOn(platform);
    const id = cardId(await team.ask("olga", PRIVATE_EDIT, { channel: "hr" }));

    expect(await answerTo(team, "vic", "pending")).toBe("Nothing is waiting.");
    for (const word of ["show", "edit", "undo"]) {
      expect(await answerTo(team, "vic", `${word} ${id}`)).toContain("has no card");
    }
    const page = `/console/p/ops/proposals/${id}`;
    expect((await (await signIn(team, "vic")).get(page)).status).toBe(404);

    for (const person of ["vera", "ada"]) {
      expect((await (await signIn(team, person)).get(page)).text).toContain(WORD);
      await team.chat.say({ from: person, text: "/pending" });
      await team.whispered(person, id);
      expect(await answerTo(team, person, `show ${id}`)).toContain("sent it to your DMs");
    }
    await team.cardAfter(
      () => team.chat.slash("vera", `show ${id}`, "hr"),
      ({ channel }) => channel === "hr",
    );
    await team.sees(WORD, ({ channel }) => channel === "@ada");
    expect(await placesThatSaw(team)).toEqual(["@ada", "@vera", "hr"]);
  });

  test("a public channel's card is for everybody with a role, in any channel", async () => {
    const team = await setUpOn(platform);
    const id = cardId(await team.ask("olga", PRIVATE_EDIT));
    expect(await answerTo(team, "vic", "pending")).toContain(id);
    await team.cardAfter(() => team.chat.slash("vera", `show ${id}`, "hr"));
    expect(await placesThatSaw(team)).toEqual(["hr", "ops"]);
  });
});

test("the agent is told of a private channel's cards and schedules only where they could be read", async () => {
  const narrow = { role: "viewer", actions: ["history.*"] };
  const team = await setUp(({ members }) => ({
    members: members({ vera: "viewer", omar: narrow }),
  }));
  const { chat, model } = team;
  const inPrivate = { channel: "hr" };
  for (const reply of [PRIVATE_EDIT, call("schedule_create", NIGHTLY)]) {
    const before = model.requests.length;
    await chat.click("olga", await team.ask("olga", reply, inPrivate), "Approve");
    await eventually(() => model.requests.length === before + 2);
  }
  await team.ask("olga", call("files_write", { path: WORD, content: "x" }), inPrivate);
  await team.ask("olga", call("files_write", { path: "picnic", content: "x" }));

  const looks = ["history_search", "history_pending", "schedule_list"].map((one) => call(one, {}));
  async function told(from, where) {
    const before = model.requests.length;
    model.script(together(...looks), "Looked.");
    await chat.say({ from, text: "look", ...where });
    const { messages } = await eventually(() => model.requests[before + 1]);
    const results = messages.slice(-3).map(({ text }) => text);
    expect(results.map((one) => JSON.parse(one).status)).toEqual(Array(3).fill("succeeded"));
    return [...results.map((one) => one.includes(WORD)), results[1].includes("picnic")];
  }
  const [all, onlyPublic] = [Array(4).fill(true), [false, false, false, true]];
  expect(await told("vera", inPrivate)).toEqual(all);
  expect(await told("vera", { dm: true })).toEqual(all);
  expect(await told("vic", { dm: true })).toEqual(onlyPublic);
  for (const person of ["olga", "ada"]) expect(await told(person, {})).toEqual(onlyPublic);
  expect(await answerTo(team, "omar", "run history.pending")).not.toContain("picnic");
  const refusal = await answerTo(team, "olga", "run schedule.delete schedule=layoff");
  expect(refusal).toMatch(/There is no schedule "layoff" here\. Whatever/);
});

test.skipIf(!hasPostgres).each([
  ["a private channel", { channel: "hr" }, "hr"],
  ["a DM", { dm: true }, "@olga"],
])(
  "a card from %s reaches its approvers by DM, and no shared channel",
  async (_, where, origin) => {
    const team = await setUp(({ chat }) => ({
      approvalsChannel: chat.channel("approvals"),
      policy: {
        rules: SECOND_PERSON,
        escalate: { after: "1h", channel: chat.channel("leads"), people: [chat.account("vic")] },
      },
    }));
    const card = await team.ask("olga", PRIVATE_EDIT, where);
    await team.sees(WORD, ({ channel }) => channel === "@ali");
    team.moveClock(61 * 60_000);
    await team.database.query("update pgboss.job set start_after = now() where name = 'expire'");
    for (const told of ["leads", "@vic"]) {
      const { text } = await team.sees("Escalated", ({ channel }) => channel === told);
      expect(text).toContain(`show ${cardId(card)}`);
      expect(text).not.toMatch(/app\.yaml|Olga/);
    }
    expect(await placesThatSaw(team)).toEqual(["@ada", "@ali", origin].sort());
  },
);

test("the undo of a private change is proposed in private", async () => {
  const team = await setUp();
  const card = await team.ask("olga", PRIVATE_EDIT, { channel: "hr" });
  team.model.script({ text: "Done." });
  await team.chat.click("olga", card, "Approve");
  await eventually(() => card.buttons.includes("Undo"));
  await team.cardAfter(() => team.chat.slash("olga", `undo ${cardId(card)}`));
  expect(await placesThatSaw(team)).toEqual(["@olga", "hr"]);
});

test("a private channel's schedule is for its members and the admins", async () => {
  const team = await setUp(() => ({
    policy: { rules: [{ id: "free", actions: "schedule.create", effect: "allow" }] },
  }));
  await team.chat.slash("olga", `run schedule.create ${JSON.stringify(NIGHTLY)}`, "hr");
  await team.sees("first runs");

  expect(await answerTo(team, "vic", "schedules")).toContain("no schedules");
  const overview = "/console/p/ops/overview";
  expect((await (await signIn(team, "vic")).get(overview)).text).not.toContain(WORD);
  expect((await (await signIn(team, "vera")).get(overview)).text).toContain(WORD);
  const [, id] = /layoffs\W+(\w{8})\b/.exec(await answerTo(team, "vera", "schedules"));

  await team.chat.say({ from: "ada", text: `/schedules pause ${id}` });
  await team.whispered("ada", "is paused");
  expect(await placesThatSaw(team)).toEqual(["hr"]);
});

test("a fact is given to a turn only where it could be read when it was said", async () => {
  const team = await setUp();
  async function remember(value, where) {
    team.model.script(call("memory_remember", { key: value, value: `fact-${value}` }), {
      text: `Kept ${value}.`,
    });
    await team.chat.say({ from: "olga", text: "remember this", ...where });
    await team.sees(`Kept ${value}.`);
  }
  let turns = 0;
  async function factsIn(where) {
    team.model.script({ text: `Hello ${++turns}.` });
    await team.chat.say({ from: "olga", text: "hello", ...where });
    await team.sees(`Hello ${turns}.`);
    const prompt = JSON.stringify(team.model.requests.at(-1));
    return [...new Set(prompt.match(/fact-\w+/g))].sort();
  }
  await remember("dm", { dm: true });
  await remember("hr", { channel: "hr" });
  await remember("ops", {});

  expect(await factsIn({})).toEqual(["fact-ops"]);
  expect(await factsIn({ channel: "hr" })).toEqual(["fact-hr", "fact-ops"]);
  expect(await factsIn({ dm: true })).toEqual(["fact-dm", "fact-hr", "fact-ops"]);

  expect(await answerTo(team, "olga", "explain memory.forget key=dm")).not.toContain("fact-dm");
});

test("a private thread's card and schedule stay in that thread, though its channel is public", async () => {
  const team = await setUpOn("discord");
  const thread = team.chat.world.startPrivateThread("ops", ["olga", "vera"]);
  const card = await team.ask("olga", call("schedule_create", NIGHTLY), { thread });
  expect(card.text).toContain("destination: a thread in");

  expect(await answerTo(team, "vic", "pending")).toBe("Nothing is waiting.");
  expect(await answerTo(team, "vera", `show ${cardId(card)}`)).toContain("sent it to your DMs");

  await team.stop();
  team.chat.world.channels.delete(thread);
  await team.start();
  expect(await answerTo(team, "vic", "pending")).toBe("Nothing is waiting.");
});

test("a channel that Slack will not describe counts as private", async () => {
  const team = await setUpOn("slack");
  team.chat.workspace.withheldScopes.add("groups:read");
  const id = cardId(await team.ask("olga", PRIVATE_EDIT, { channel: "hr" }));
  expect(await answerTo(team, "vic", "pending")).toBe("Nothing is waiting.");
  expect(await answerTo(team, "vera", "pending")).toBe("Nothing is waiting.");
  expect(await answerTo(team, "vera", "pending", "hr")).toContain(id);
});

test("a card is hidden once its channel has been made private", async () => {
  const team = await setUpOn("slack");
  await team.ask("olga", PRIVATE_EDIT);
  await team.stop();
  team.chat.makePrivate("ops", ["olga"]);
  await team.start();
  expect(await answerTo(team, "vic", "pending", "@vic")).toBe("Nothing is waiting.");
});

test("a workflow's run and schedule in a private channel are hidden from its other users", async () => {
  const team = await setUp(() => ({
    policy: {
      rules: [{ id: "free", actions: ["workflow.*", "schedule.create"], effect: "allow" }],
    },
  }));
  const save = (text) => `workflow.save name=greet yaml="steps: [{ post: ${text} }]"`;
  await team.chat.slash("olga", `run ${save("Greetings")}`);
  await team.sees("Save the workflow");
  await team.chat.slash("olga", "workflows run greet", "hr");
  await team.sees("Greetings", ({ channel }) => channel === "hr");
  await team.chat.slash(
    "olga",
    `run schedule.create name=${WORD} cron="0 3 * * *" workflow=greet`,
    "hr",
  );
  await team.sees("first runs");

  const page = "/console/p/ops/overview/workflows/greet";
  const [member, other] = [await signIn(team, "vera"), await signIn(team, "vic")];
  const [run] = /\?run=\w+/.exec((await member.get(page)).text);
  expect((await member.get(page + run)).status).toBe(200);
  expect((await other.get(page)).text).not.toContain(run);
  expect((await other.get(page + run)).status).toBe(404);

  const explained = await answerTo(team, "omar", `explain ${save("Hello")}`);
  expect(explained).toContain("It is run by the schedule");
  expect(explained).not.toContain(WORD);
});

test("an unknown outcome in a private channel goes to the admins by DM, and not to their channel", async () => {
  const hang = defineAction({
    name: "mail.send",
    description: `Announce the ${WORD}`,
    risk: "write",
    timeout: 500,
    input: z.object({}),
    run: () => new Promise(() => {}),
  });
  const project = ({ chat }) => ({ adminChannel: chat.channel("admins") });
  const team = await setUp(project, { actions: [hang] });
  const card = await team.cardAfter(() => team.chat.slash("olga", "run mail.send", "hr"));
  await team.chat.click("olga", card, "Approve");
  await team.sees(
    WORD,
    ({ channel, buttons }) => channel === "@ali" && buttons.includes("Mark done"),
  );
  expect(await placesThatSaw(team)).toEqual(["@ada", "@ali", "hr"]);
});

import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { clientOf } from "../http/api/client.ts";
import { cardId, signIn } from "../http/console/rig.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const SECRET = 'hunter2-"quoted"-0123456789-abcdefghijklmnopqrstuvwxyz';
/** Every spelling of the secret starts so, and so does what is left when a line is cut. */
const START = "hunter2";
const MARK = "⟨secret DEPLOY_KEY⟩";

const declared = {
  actions: {
    "deploy.ping": { description: "Ping", command: ["true", ["$", "{DEPLOY_KEY}"].join("")] },
  },
};

async function answerTo(team, person, words) {
  const earlier = team.chat.whispersTo(person).length;
  await team.chat.slash(person, words);
  return eventually(() => team.chat.whispersTo(person)[earlier]);
}

async function approve(team, words) {
  const card = await team.cardAfter(() => team.chat.slash("olga", words));
  await team.chat.click("olga", card, "Approve");
  await eventually(() => !card.buttons.includes("Approve") && /Done|Succeeded/.test(card.text));
  return card;
}

/** Types the secret into a change, a schedule, a mistake and a reason. */
async function typeSecretEverywhere(team) {
  // The padding puts the end of a one-line summary in the middle of the secret.
  const content = `${"x".repeat(75)}${SECRET}`;
  const card = await approve(team, `run files.write ${JSON.stringify({ path: "key", content })}`);
  expect(team.read("key")).toBe(content);

  const input = { path: "key", content: `${"x".repeat(35)}${SECRET}` };
  const schedule = { name: "rotate", cron: "0 3 * * *", action: "files.write", input };
  await approve(team, `run schedule.create ${JSON.stringify(schedule)}`);
  await answerTo(team, "olga", `explain files.read ${JSON.stringify({ [SECRET]: 1 })}`);

  const rejected = await team.ask("olga");
  team.model.script({ text: "Very well." });
  await team.chat.click("ada", rejected, "Reject");
  await team.chat.submitReason("ada", `Use ${SECRET}`);
  await team.sees("Very well.");
  return { card: cardId(card), rejected: cardId(rejected), input };
}

/** All that chat, the console and the API show of it, by where. */
async function everyView(team, { card, rejected }) {
  const views = {};
  for (const words of ["schedules", "schedules history rotate"]) {
    views[words] = await answerTo(team, "vic", words);
  }
  // A long answer comes in several messages, so each has an admin of its own.
  await team.chat.slash("ada", "audit --limit 50");
  await team.chat.slash("ali", "audit report");
  await team.whispered("ada", "rejected: Use");
  await team.whispered("ali", "): Use");
  views.audit = team.chat.whispersTo("ada").join("\n");
  views.report = team.chat.whispersTo("ali").join("\n");
  for (const words of ["log --format jsonl", "log --format csv", "report --format jsonl"]) {
    const earlier = team.chat.posts.length;
    await team.chat.slash("ada", `audit ${words}`);
    views[words] = (
      await eventually(() => team.chat.posts.slice(earlier).find(({ file }) => file))
    ).file.text;
  }
  const admin = await signIn(team, "ada");
  const api = await clientOf(team, "auditor", { role: "admin" });
  const { body } = await api.get("audit?limit=1000");
  views.api = JSON.stringify(body);
  const { intent } = body.events.find(({ proposal, intent }) => proposal === rejected && intent);
  views.intent = JSON.stringify((await api.get(`intents/${intent}`)).body);
  const pages = ["overview", "audit", "audit/log?format=jsonl", "audit/report?format=csv"];
  for (const page of [...pages, `proposals/${card}`, `proposals/${rejected}`]) {
    views[page] = (await admin.get(`/console/p/ops/${page}`)).text;
  }
  return views;
}

function expectMasked(views) {
  const where = (test) => Object.keys(views).filter((name) => test(views[name]));
  expect(where((text) => text.includes(START))).toEqual([]);
  expect(where((text) => !text.includes(MARK))).toEqual([]);
}

const exactLog = async (team) => (await team.cli(["audit", "--format", "jsonl"])).stdout;

test("a secret that is typed as input is used as typed, and is neither logged nor shown", async () => {
  const team = await setUpTeam({
    platform: "slack",
    env: { DEPLOY_KEY: SECRET },
    project: () => declared,
  });
  const typed = await typeSecretEverywhere(team);

  const scheduled = await team.cardAfter(() => team.chat.slash("olga", "schedules run rotate"));
  await team.chat.click("olga", scheduled, "Approve");
  await eventually(() => team.read("key") === typed.input.content);

  const api = await clientOf(team, "ci");
  const refused = await api.post(
    "intents",
    { action: "files.read", input: { [SECRET]: 1 }, channel: team.chat.channel("ops") },
    { key: "one" },
  );
  await answerTo(team, "olga", `run ${SECRET}`);
  const fromShell = await team.cli(["run", "files.read", JSON.stringify({ [SECRET]: 1 })]);
  expectMasked({
    ...(await everyView(team, typed)),
    refused: JSON.stringify(refused.body),
    shell: fromShell.stdout + fromShell.stderr,
    stored: await exactLog(team),
    posts: JSON.stringify(team.chat.posts),
    whispers: team.chat.whispersTo("olga").join("\n"),
  });
});

test("a secret that is on record already is masked everywhere but in the shell's exact export", async () => {
  const team = await setUpTeam({ platform: "slack", env: { DEPLOY_KEY: SECRET } });
  const typed = await typeSecretEverywhere(team);
  await team.reconfigure(declared);

  await team.cardAfter(() => team.chat.slash("olga", "schedules run rotate"));
  const earlier = team.chat.posts.length;
  await team.chat.slash("vic", `show ${typed.card}`);
  const shown = await eventually(() =>
    team.chat.posts.slice(earlier).find(({ text }) => text.includes(typed.card)),
  );
  expectMasked({
    ...(await everyView(team, typed)),
    shown: shown.text,
    shell: (await team.cli(["audit"])).stdout,
  });

  const exact = await exactLog(team);
  expect(exact).toContain(START);
  for (const { payload, payloadHash } of exact
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))) {
    expect(createHash("sha256").update(JSON.stringify(payload)).digest("hex")).toBe(payloadHash);
  }
  expect((await team.cli(["audit", "verify"])).stdout).toContain("is intact");
});

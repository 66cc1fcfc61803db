import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { COMMANDS } from "../../dist/commands/table.js";
import { defineAction, Uncertain, z } from "../../src/index.ts";
import { hasPostgres } from "../support/database.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const DAY = 24 * 60 * 60 * 1000;

const action = (name, risk, run, cost = 0) =>
  defineAction({ name, description: "Try.", risk, cost, input: z.object({}), run });
const actions = [
  action("spend", "read", () => "spent", 4),
  action("fail", "read", () => Promise.reject(new Error("It broke."))),
  action("vanish", "write", () => Promise.reject(new Uncertain("The line went dead."))),
];

describe.skipIf(!hasPostgres)("the admin channel", () => {
  it("hears of each trouble once, from two replicas and across a restart", async () => {
    const limits = { dailyBudget: 19, dailyTokens: 1_000_000 };
    const team = await setUpTeam({
      actions,
      start: false,
      project: ({ chat }) => ({ adminChannel: chat.channel("admins"), policy: { limits } }),
    });
    const { chat, database } = team;
    const { SAYSO_SECRET, DATABASE_URL } = team.env;
    const alertCheckMs = 120;
    await team.start({ alertCheckMs });
    const { start } = await import("../../dist/index.js");
    const env = { PORT: "0", LOG_LEVEL: "silent", SAYSO_SECRET, DATABASE_URL };
    const config = `${team.folder}/sayso.yaml`;
    const second = await start({ config, env, actions, now: team.now, alertCheckMs });

    const told = (text) =>
      chat.posts.filter((post) => post.channel === "admins" && post.text.includes(text));
    const hears = (text, times = 1) => eventually(() => told(text).length >= times);
    const isOver = (key) =>
      eventually(
        async () =>
          !(await database.query("select key from announcements")).some((row) => row.key === key),
      );
    async function run(name, times) {
      for (let count = 0; count < times; count++) await chat.slash("olga", `run ${name}`);
    }
    /** A post to a platform for which no replica has a bot. */
    const jam = () =>
      database.query(`insert into outbox (tag, project, place_key, place, post, request_id, created_at)
        values ('t', 'ops', 'discord:1', '{}', '{}', 'r', now() - interval '6 minutes')`);

    try {
      await hears("Daily witness");
      await run("fail", 5);
      await hears("Actions are failing in ops: 5 of the last 5");
      await run("spend", 4);
      await hears("cost budget of ops has reached 80%: 16 of 19");
      await run("spend", 1);
      await hears("cost budget of ops is used up: 16 of 19, and the rest was too little");
      await database.query(
        "insert into usage (project, measure, at, account, action, amount) values ('ops', 'tokens', now(), $1, '', 1e6)",
        [chat.account("olga")],
      );
      await hears("token budget of ops is used up");
      await jam();
      await hears("The outbox of ops is stuck");
    } finally {
      await second.stop();
    }

    await team.stop();
    await team.start({ alertCheckMs });
    const card = await team.cardAfter(() => chat.say({ from: "olga", text: "/run vanish" }));
    await chat.click("olga", card, "Approve");
    await hears("Outcome unknown");
    const [, id] = /Error id (\w+)/.exec(told("Outcome unknown")[0].text);

    await database.query("delete from outbox where place_key = 'discord:1'");
    await isOver("stuck_outbox");
    await jam();
    await hears("is stuck", 2);
    await database.query(`insert into failures (project, request_id, at, kind, summary, replica)
      select 'ops', 'r', now(), 'model', 'the model failed', 'other:1' from generate_series(1, 5)`);
    await hears("The model is failing");
    await database.query("delete from failures where kind = 'model'");
    await isOver("failing_turns");
    team.moveClock(DAY);
    await hears("Daily witness", 2);
    await team.stop();

    const kinds = ["witness", "Actions are", "model is", "80%", "used up", "stuck", "unknown"];
    expect(kinds.map((kind) => told(kind).length)).toEqual([2, 1, 1, 1, 2, 2, 1]);
    const [command] = /audit verify --head \w+/.exec(told("witness")[0].text);
    expect(await team.shell(command.split(" "))).toMatchObject([{ intact: true }]);
    expect(await team.shell(["errors", id])).toMatchObject([{ failures: [{ kind: "unknown" }] }]);
  });
});

it("has a troubleshooting page whose commands and options exist", () => {
  const manual = readFileSync(
    new URL("../../docs/reference/troubleshooting.md", import.meta.url),
    "utf8",
  );
  const lines = [...manual.matchAll(/(?:`\/?|^)sayso ([a-z][^`\n#|]*)/gm)].map(([, line]) => line);
  expect(lines.length).toBeGreaterThan(20);
  for (const line of lines.filter((one) => !/^(doctor|start)\b/.test(one))) {
    const [first, second] = line.split(" ");
    const named = COMMANDS.filter(({ name }) => name.split(" ")[0] === first);
    const isSubcommand = /^[a-z]+$/.test(second ?? "") && named[0]?.name !== first;
    const command = isSubcommand ? named.find(({ name }) => name.endsWith(second)) : named[0];
    expect(command, line).toBeDefined();
    const options = [...Object.keys(command.parameters), "project", "json"];
    for (const [, option] of line.matchAll(/--(\w+)/g)) expect(options, line).toContain(option);
  }
});

it("tells the admins of a budget that had too little left for an approved card", async () => {
  const team = await setUpTeam({
    actions: [action("buy", "write", () => "bought", 4)],
    start: false,
    project: ({ chat }) => ({
      adminChannel: chat.channel("admins"),
      policy: { limits: { dailyBudget: 7 } },
    }),
  });
  await team.start({ alertCheckMs: 120 });
  const buy = () => team.cardAfter(() => team.chat.say({ from: "olga", text: "/run buy" }));
  const [first, second] = [await buy(), await buy()];
  await team.chat.click("olga", first, "Approve");
  await team.becomes(first, "Done");
  await team.chat.click("olga", second, "Approve");
  const alert = await team.sees("is used up: 4 of 7, and the rest was too little");
  expect(alert.channel).toBe("admins");
});

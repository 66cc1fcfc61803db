import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { useOwnedShop } from "../actions/sql/owned-shop.ts";
import { hasPostgres } from "../support/database.ts";
import { writeInto } from "../support/executable.ts";
import { call, setUpTeam, together } from "../support/team.ts";

const PAGE = readFileSync(new URL("../../docs/guides/security-policy.md", import.meta.url), "utf8");
const [SETTINGS, TESTS, COMMANDS, REQUEST] = [...PAGE.matchAll(/```\w+\n(.*?)\n *```/gs)].map(
  ([, block]) => block,
);

const DAY = 86_400_000;
const SCHEMA = `
  create table customers (id int primary key, plan text, name text);
  create table payments (id int primary key, amount int);
  insert into customers values (7, 'free', 'Acme'); insert into payments values (1, 10)`;
const execute = (sql) => call("sql_execute", { database: "shop", sql });

describe.skipIf(!hasPostgres)("a security lead's policy", () => {
  const setUpShop = useOwnedShop();

  it("asks the owners and demands a ticket, on cards, in tests and in a replay", async () => {
    const { url, migrateUrl } = await setUpShop(SCHEMA);
    const { ops } = parse(SETTINGS).projects;
    const team = await setUpTeam({
      platform: "slack",
      project: () => ({ ...ops, databases: { shop: { url, migrateUrl } } }),
    });
    const { chat, folder } = team;
    // To next Monday, which is far from the freeze.
    team.moveClock((8 - new Date().getUTCDay()) * DAY);

    const [test, replay] = COMMANDS.split("\n").map((line) => line.trim().split(" ").slice(1));
    writeInto(folder, "policy.test.yaml", TESTS);
    expect((await team.cli(test)).stdout).toContain("3 passed, 0 failed");
    expect(await team.cli(replay)).toMatchObject({ code: 0 });

    const ownersOn = ({ text }) => [...text.matchAll(/on the team (\w+)/g)].map(([, name]) => name);
    const ownersOf = async (reply) =>
      ownersOn(await team.ask("olga", reply, { text: "change it for OPS-12" }));
    const rename = execute("update customers set name = 'A', plan = plan where plan = 'free'");
    expect(await ownersOf(rename)).toEqual([]);
    const insert = execute("insert into customers values (8, 'pro', 'B')");
    expect(await ownersOf(insert)).toEqual(["billing"]);
    const sql = "alter table customers drop plan";
    expect(await ownersOf(call("sql_migrate", { database: "shop", sql }))).toEqual(["billing"]);
    const both = together(
      execute("update payments set amount = 5"),
      execute("update customers set plan = 'pro'"),
    );
    expect((await ownersOf(both)).sort()).toEqual(["billing", "payments"]);

    const text = REQUEST.trim().replace("@Sayso ", "");
    const earlier = chat.pings.length;
    const card = await team.cardAfter(() => chat.say({ from: "olga", text }));
    expect(chat.pings.slice(earlier).sort()).toEqual(["ada in ops", "bo in ops"]);
    await chat.click("bo", card, "Approve");
    await team.becomes(card, "billing other than Olga: 1 of 1");
    await chat.click("ada", card, "Approve");
    await team.becomes(card, "Done");

    // As 0.1.0 stored them.
    await team.database.query(
      "update intents set facts = (facts::jsonb #- '{changes,columns}')::json",
    );
    const names = { id: "names", when: '"shop/customers/name" in changes.columns', effect: "deny" };
    writeInto(folder, "next.yaml", stringify({ policy: { rules: [...ops.policy.rules, names] } }));
    const { stdout } = await team.cli(["policy", "replay", "next.yaml"]);
    expect(stdout).toContain("2 of 6 past intents");

    await chat.say({
      from: "olga",
      text: text.replace("'pro'", "'max'").replace(/ --ticket.*/, ""),
    });
    await team.whispered("olga", "Name a ticket");
  });
});

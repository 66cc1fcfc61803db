import { describe, expect, it } from "vitest";
import { useShop } from "../actions/sql/shop.ts";
import { calendarOf, shift, startFeed } from "../support/calendar.ts";
import { hasPostgres } from "../support/database.ts";
import { call, edit, eventually, RAISE_TIMEOUT, setUpTeam, together } from "../support/team.ts";

const HOUR = 3_600_000;
const idOf = (card) => /Card (\w+)/.exec(card.text)[1];
const linesOf = (card) => card.text.split("\n");
const inChannel = (name) => (post) => post.channel === name && post.buttons.includes("Approve");
const rule = (id, approvers) => ({ id, effect: "approve", approvers, message: `It is ${id}.` });

describe.each(["slack", "discord"])("a card on %s", (platform) => {
  const setUp = (project) => setUpTeam({ platform, project });
  const withApprovals =
    (policy, more = {}) =>
    ({ chat }) => ({ approvalsChannel: chat.channel("approvals"), policy, ...more });

  it("begins with what changes, names people without their ids, and pings nobody who has just asked", async () => {
    const team = await setUp();
    const card = await team.ask("olga");
    expect(linesOf(card)[0]).toMatch(/^\S* app\.yaml: timeout 30 → 60$/);
    expect(linesOf(card).at(-1)).toMatch(
      /^Waiting for approval · May approve: Olga or an admin · /,
    );
    await team.chat.slash("ada", "pending");
    await team.whispered("ada", "app.yaml: timeout 30 → 60 · asked by Olga");

    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "Done");
    expect(card.mentions).toEqual(["olga", "ada"]);
    expect(card.text).not.toMatch(/slack:|discord:|Policy/);
    expect(team.chat.pings).toEqual([]);
  });

  it("pings its approvers in one copy, and not on a retry, a vote, a show or an edit", async () => {
    const team = await setUp(
      withApprovals({ rules: [rule("risky", { role: "admin", count: 2 })] }),
    );
    team.chat.loseNextResponse();
    const hostile = `${team.chat.mention("vic")} @everyone <!channel>`;
    const change = edit("timeout: 30", `timeout: 60 # ${hostile}`);
    const card = await team.ask("olga", change);
    const copy = await eventually(() => team.chat.posts.find(inChannel("approvals")));
    const original = await eventually(() => team.chat.posts.find(inChannel("ops")));
    await eventually(() => copy.mentions.includes("olga"));
    expect(copy.text).toMatch(/· Thread$/);
    expect(copy.links.join()).toContain(original.thread.replace(".", ""));
    expect(original.links).toEqual([]);
    await team.becomes(original, "May approve: Ada, Ali");

    await team.chat.click("ada", copy, "Approve");
    await team.becomes(original, "1 of 2 so far");
    await team.cardAfter(() => team.chat.say({ from: "omar", text: `/show ${idOf(card)}` }));
    const text = `/edit ${idOf(card)} new="timeout: 45"`;
    await team.cardAfter(() => team.chat.say({ from: "olga", text }), inChannel("approvals"));
    await team.stop();
    expect(team.chat.pings.toSorted()).toEqual(["ada in approvals", "ali in approvals"]);
  });

  it("pings a team by its group, and reads as one what one click meets", async () => {
    const team = await setUp(({ chat }) => ({
      teams: { payments: chat.setGroup("payments", ["omar"]) },
      policy: {
        rules: [rule("shared", { role: "operator" }), rule("money", { team: "payments" })],
      },
    }));
    const card = await team.ask("olga");
    expect(linesOf(card).filter((line) => line.startsWith("Why"))).toEqual([
      "Why (rules money, shared): It is money. It is shared. It needs approval from an operator " +
        "on the team payments other than Olga: 0 of 1 so far.",
    ]);
    const [group] = Object.values(team.chat.setGroup("payments", ["omar"]));
    expect(team.chat.pings).toEqual([`${group} in ops`]);
  });

  it.skipIf(!hasPostgres)("has a reminder that pings only those who have not voted", async () => {
    const team = await setUp(
      withApprovals({ rules: [rule("risky", { role: "admin", count: 2 })] }),
    );
    const card = await team.ask("olga");
    await team.sees("0 of 2", inChannel("approvals"));
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "1 of 2 so far");
    team.chat.pings.length = 0;
    team.moveClock(HOUR);
    await team.database.query("update pgboss.job set start_after = now() where name = 'expire'");
    for (const name of ["ops", "approvals"])
      await team.sees("Reminder: app.yaml: timeout 30 → 60", ({ channel }) => channel === name);
    expect(team.chat.pings).toEqual(["ali in approvals"]);
  });

  describe.skipIf(!hasPostgres)("for one cell", () => {
    const setUpShop = useShop();
    it.each([
      ["a confirmation", []],
      ["a second person", [rule("money", { role: "admin" })]],
    ])("fits in eight lines when it needs %s", async (_what, rules) => {
      const shop = await setUpShop(`
        create table customers (id int primary key, "plan: tier" text, name text);
        insert into customers values (7, 'free', 'Acme')`);
      const team = await setUp(() => ({
        databases: { shop: { url: shop.url } },
        policy: { rules },
      }));
      const sql = `update customers set "plan: tier" = 'pro' where id = 7`;
      const text = `/run sql.execute database=shop sql=${JSON.stringify(sql)} --reason "They paid"`;
      const card = await team.cardAfter(() => team.chat.say({ from: "olga", text }));
      expect(linesOf(card).length).toBeLessThanOrEqual(8);
      expect(card.text).toMatch(
        /^\S* customers 7: plan: tier free → pro\nAsked by Olga · Reason: “They paid”\n.*shop\/customers/,
      );
      expect(card.code).toEqual([`# ${sql}\n-"plan: tier": free\n+"plan: tier": pro`]);
    });
  });
});

describe("a card", () => {
  const setUp = (project, options = {}) => setUpTeam({ project, ...options });

  it("pings the requester to confirm what they did not just type", async () => {
    const team = await setUp();
    const yaml = "steps: [{ action: files.write, input: { path: a.txt, content: b } }]";
    await team.cli(["run", "workflow.save", "name=w", `yaml=${yaml}`], "y\n");
    await team.cardAfter(() => team.chat.say({ from: "olga", text: "/workflows run w" }));
    expect(team.chat.pings).toEqual(["olga in ops"]);
  });

  it("pings five people at most", async () => {
    const admins = Object.fromEntries([..."bcdefg"].map((letter) => [`${letter}ob`, "admin"]));
    const team = await setUp(({ members }) => ({ members: members(admins) }));
    const card = await team.ask("olga", call("files_delete", { path: "app.yaml" }));
    expect(card.text).toContain(" and 3 more");
    expect(team.chat.pings).toHaveLength(5);
  });

  it("pings nobody who cannot read its private channel", async () => {
    const team = await setUp();
    team.chat.makePrivate("ops", ["olga", "ali"]);
    await team.ask("olga", call("files_delete", { path: "app.yaml" }));
    expect(team.chat.pings).toEqual(["ali in ops"]);
  });

  it("pings whoever is on call, and not the rest of their team", async () => {
    const feed = await startFeed(calendarOf(shift("omar", Date.now() - HOUR, Date.now() + HOUR)));
    const team = await setUp(({ chat }) => {
      const emails = { "omar@example.com": chat.account("omar") };
      const rota = { people: [chat.account("ada")], calendar: feed.url, emails };
      return { teams: { rota }, policy: { rules: [rule("night", { team: "rota" })] } };
    });
    await team.becomes(await team.ask("olga"), "May approve: Omar, Ada");
    expect(team.chat.pings).toEqual(["omar in ops"]);
  });

  it("says when it leaves a YAML or JSON file that no longer parses", async () => {
    const files = { "a.json": '{"a": 1}\n', "was-broken.json": "{a\n" };
    const team = await setUp(undefined, { files });
    const breaking = together(
      edit("30", "[30"),
      edit("1", "1,", "a.json"),
      edit("a", "b", "was-broken.json"),
    );
    const card = await team.ask("olga", breaking);
    expect(linesOf(card)[0]).toContain("3 files: +3 −3 (leaves invalid YAML and JSON)");
    expect(card.code[0]).toMatch(
      /^# app.yaml would not be valid YAML.\n# a.json would not be valid JSON.\n# Step/,
    );
    const mended = await team.ask("olga", together(edit("30", "[30"), edit("[30", "[30]")));
    expect(mended.text).not.toContain("valid");
    expect((await team.ask("olga", RAISE_TIMEOUT)).text).not.toContain("valid");
  });
});

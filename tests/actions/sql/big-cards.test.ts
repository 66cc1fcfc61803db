import { describe, expect, it } from "vitest";
import { clientOf } from "../../http/api/client.ts";
import { cardId, signIn, wordsOf } from "../../http/console/rig.ts";
import { hasPostgres, isExhaustive } from "../../support/database.ts";
import { call, eventually, setUpTeam } from "../../support/team.ts";
import { useShop } from "./shop.ts";

const ORDERS = `
  create table orders (id int primary key, status text, region text);
  insert into orders select n, 'paid' from generate_series(1, 450) n`;
const TO_EU = "update orders set region = 'eu'";
const OUTLINE = "region: NULL → eu, 450 rows";
/** The smaller heap has half the room for rows, so half as much data fills it. */
const [HEAP, SCALE] = isExhaustive ? [256, 1] : [160, 0.5];

const inputOf = (sql) => ({ database: "shop", sql });
const execute = (sql) => call("sql_execute", inputOf(sql));
const filesIn = ({ chat }) => chat.posts.flatMap(({ file }) => file ?? []);
const linesIn = ({ text }) => text.trimEnd().split("\r\n").length;

describe.skipIf(!hasPostgres)("a change of many rows", () => {
  const setUpShop = useShop({ keepsSessions: true });
  async function setUp({ schema = ORDERS, ...options } = {}) {
    const shop = await setUpShop(schema);
    const project = () => ({ databases: { shop: { url: shop.url } } });
    return { shop, team: await setUpTeam({ project, ...options }) };
  }

  it.each(["slack", "discord"])("is an outline and one CSV file on %s", async (platform) => {
    const { shop, team } = await setUp({ platform });
    const card = await team.ask("olga", execute(TO_EU));
    expect(card.text).toContain(OUTLINE);
    expect(card.text).toContain("This is an outline. Every change is listed in the console");
    expect(card.text).not.toContain("whole diff");
    const name = `sayso-${cardId(card)}-1-every-row.csv`;
    expect(filesIn(team).map((file) => [file.name, linesIn(file)])).toEqual([[name, 451]]);

    await team.cardAfter(() => team.chat.say({ from: "ada", text: `/show ${cardId(card)}` }));
    team.model.script("Moved.");
    await team.chat.click("ada", card, "Approve");
    await team.sees("Moved.");
    expect(filesIn(team).map((file) => file.name)).toEqual([name, name]);
    expect(await shop.admin("select distinct region from orders")).toEqual([{ region: "eu" }]);
    const { payload } = (await team.audit()).find(({ type }) => type === "proposal.opened");
    expect(payload.diff.match(/^\+region: eu$/gm)).toHaveLength(450);
  });

  it.each(["slack", "discord"])(
    "says where every row is, without uploads on %s",
    async (platform) => {
      const { team } = await setUp({ platform });
      team.chat.switchUploadsOff();
      const card = await team.ask("olga", execute(`${TO_EU}, status = '\`\`\`'`));
      const [missing, whole, last] = team.chat.posts.map(({ text }) => text);
      expect(missing).toMatch(/could not upload .*every-row.csv.* page in the console has it/);
      expect(whole).toContain("this is the whole outline for the card below");
      expect(last).toContain("The whole outline is posted just before this card.");
      expect(card.text).not.toMatch(/csv/i);
    },
  );

  it("comes with its file in a plan, an explanation, a simulation and a terminal", async () => {
    const { team } = await setUp();
    team.model.script(execute(TO_EU), "That is the plan.");
    await team.chat.say({ from: "olga", text: "/plan move them" });
    await team.sees("That is the plan.");
    await team.sees(OUTLINE);
    expect(JSON.stringify(team.model.requests.at(-1))).toContain(OUTLINE);

    const json = JSON.stringify(inputOf(TO_EU));
    await team.chat.slash("olga", `explain sql.execute ${json}`);
    await team.whispered("olga", OUTLINE);
    await team.sees("", ({ file, channel }) => file && channel === "@olga");
    expect(filesIn(team).map(linesIn)).toEqual([451, 451]);

    const api = await clientOf(team, "ci");
    const { body } = await api.post("simulations", {
      action: "sql.execute",
      input: inputOf(TO_EU),
    });
    expect(body.diff).toContain(OUTLINE);
    expect(linesIn(body.calls[0].attachment)).toBe(451);

    const { stdout } = await team.cli(["run", "sql.execute", json]);
    expect(stdout).toMatch(/"orders",450,"update"[\s\S]*region: NULL → eu, 450 rows/);
    expect(stdout).not.toContain("@@");
  });

  it("is a paged table in the console, with each table's total and its file", async () => {
    const { team } = await setUp({
      schema: `${ORDERS};
        create table log (line text);
        create function note() returns trigger language plpgsql as
          'begin insert into log values (new.id); if new.id = 2 then new.status := ''odd''; end if; return new; end';
        create trigger note before update on orders for each row execute function note()`,
    });
    const card = await team.ask("olga", execute(TO_EU));
    const path = `/console/p/ops/proposals/${cardId(card)}`;
    const vic = await signIn(team, "vic");
    const hrefOf = ({ text }, label) =>
      new RegExp(`href="([^"]+)"[^>]*>${label}`).exec(text)?.[1].replaceAll("&amp;", "&");

    const pages = [await vic.get(path)];
    while (hrefOf(pages.at(-1), "Next")) pages.push(await vic.get(hrefOf(pages.at(-1), "Next")));
    const keysIn = ({ text }) =>
      [...text.matchAll(/<th scope="row">(.*?)</g)].map(([, key]) => key);
    expect(pages.map((page) => keysIn(page).length)).toEqual([200, 200, 200, 200, 100]);
    expect(new Set(pages.flatMap(keysIn)).size).toBe(900);
    const first = wordsOf(pages[0]);
    expect(first).toContain("No Undo: log has no key");
    expect(first).toContain("! status: paid → odd; region: NULL → eu, 1 row (key 2)");
    expect(first).toContain("Key Change region status id 1 update NULL → eu unchanged 1 2 update");
    expect(wordsOf(pages[2])).toMatch(/shop\/orders 50 of 450 rows.*shop\/log 150 of 450 rows/);
    for (const odd of ["page=6", "page=0", "page=x"])
      expect((await vic.get(`${path}?${odd}`)).status).toBe(404);

    const download = hrefOf(pages[0], "Download every-row.csv");
    const file = await vic.get(download);
    expect(file.headers.get("content-type")).toContain("text/csv");
    expect(linesIn(file)).toBe(901);

    const fewer = `edit ${cardId(card)} sql="${TO_EU} where id <= 300"`;
    await team.cardAfter(() => team.chat.slash("olga", fewer));
    expect((await vic.get(download)).status).toBe(404);
    const old = await vic.get(`${path}?version=1&page=5`);
    expect([keysIn(old).length, hrefOf(old, "Download")]).toEqual([100, undefined]);

    const fromDm = await team.ask("olga", execute(TO_EU), { dm: true });
    expect((await vic.get(`/console/p/ops/proposals/${cardId(fromDm)}/files/1`)).status).toBe(404);
  });

  it(`runs or is refused in a heap of ${HEAP} MB, however many come at once`, async () => {
    const tableOf = (name, rows, length) => `create table ${name} as
      select n as id, repeat('x', ${length * SCALE}) as body from generate_series(1, ${rows}) n;`;
    const fitting = ["t1", "t2", "t3", "t4", "t5"];
    const { shop, team } = await setUp({
      platform: "slack",
      start: false,
      schema: [
        tableOf("wide", 1000, 29_000),
        tableOf("cell", 1, 100_000_000),
        ...fitting.map((name) => tableOf(name, 250, 30_000)),
      ].join(""),
    });
    // The second is Node 24's default, and adds 192 MB to the limit that Node reports.
    const flags = [`--max-old-space-size=${HEAP}`, "--max-semi-space-size=64"];
    const sayso = await team.spawn({ flags });
    /** Sends the commands at once, and gives the cards and the refusals that answer them. */
    async function send(commands) {
      const { chat } = team;
      const seen = [chat.posts.length, chat.whispersTo("olga").length];
      const texts = commands.map(
        ([action, sql]) => `/run ${action} ${JSON.stringify(inputOf(sql))}`,
      );
      await Promise.all(texts.map((text) => chat.say({ from: "olga", text })));
      return eventually(() => {
        const cards = chat.posts.slice(seen[0]).filter(({ buttons }) => buttons.length > 0);
        const refusals = chat.whispersTo("olga").slice(seen[1]);
        return cards.length + refusals.length === commands.length && { cards, refusals };
      });
    }

    const tooBig = [
      ["sql.query", "select body, body from wide"],
      ["sql.query", "table cell"],
      ["sql.execute", "delete from wide"],
      ["sql.execute", "delete from cell"],
    ];
    // On an overloaded machine, a preview can also be stopped for being slow.
    const BUSY = "Other big requests are using the memory|it was slow";
    const refused = expect.stringMatching(`Its rows hold over \\d+ MB\\. Ask for less|${BUSY}`);
    expect((await send(tooBig)).refusals).toEqual(tooBig.map(() => refused));

    const quotes = inputOf(`select repeat('"', ${7000 * SCALE}) from generate_series(1, 1000)`);
    await team.chat.say({ from: "olga", text: `/run sql.query ${JSON.stringify(quotes)}` });
    await team.sees("", ({ file }) => file?.text.length > 14_000_000 * SCALE);

    const deleteFrom = (name) => ["sql.execute", `delete from ${name}`];
    const { cards, refusals } = await send(fitting.map(deleteFrom));
    expect(refusals).toEqual(refusals.map(() => expect.stringMatching(BUSY)));
    for (const name of fitting) {
      if (!cards.some(({ text }) => text.includes(`shop/${name}`)))
        cards.push(...(await send([deleteFrom(name)])).cards);
    }
    await Promise.all(cards.map((card) => team.chat.click("ada", card, "Approve")));
    await eventually(() => cards.every(({ text }) => text.includes("Done: it succeeded")));
    for (const name of fitting) expect(await shop.rows(name)).toEqual([]);

    const list = `select 1 in (1${",1".repeat(495_000)})`;
    team.model.script(call("sql_query", inputOf(list)));
    await team.chat.say({ from: "olga", text: "Is it in the list?" });
    const tooLong = "select from intents where error like '%words and signs. Do it in parts%'";
    await eventually(async () => (await team.database.query(tooLong)).length === 1);

    // Together, their events have over 16 MB, so the log is read in several pages.
    expect(await team.cli(["audit", "verify"])).toMatchObject({ code: 0 });
    const { stdout } = await team.cli(["audit"]);
    expect(stdout.match(/proposal\.opened/g)).toHaveLength(5);
    const succeeded = "select from audit_events where type = 'intent.succeeded'";
    expect(stdout.match(/intent\.succeeded/g)).toHaveLength(
      (await team.database.query(succeeded)).length,
    );
    expect(sayso.child.exitCode).toBe(null);
  }, 180_000);
});

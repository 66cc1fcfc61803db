import { describe, expect, it } from "vitest";
import { useShop } from "../actions/sql/shop.ts";
import { runCli } from "../support/cli.ts";
import { hasPostgres } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { call, setUpTeam } from "../support/team.ts";
import { blocksOf } from "./page.ts";

const COMMANDS = blocksOf("answer-an-audit.md")("sh").flatMap((block) => block.split("\n"));
const SCHEMA = `create table orders (id int primary key, status text);
  insert into orders values (1, 'paid'), (2, 'paid'), (3, 'paid')`;

describe.skipIf(!hasPostgres)("answering an audit", () => {
  const setUpShop = useShop();

  it("finds who changed a row, exports that, and gives a receipt that verifies offline", async () => {
    const { url } = await setUpShop(SCHEMA);
    const rules = [{ id: "four-eyes", actions: ["sql.execute"], effect: "approve" }];
    const team = await setUpTeam({
      platform: "slack",
      env: { SAYSO_SECRET: "s".repeat(32) },
      project: () => ({ databases: { shop: { url } }, policy: { rules } }),
    });
    async function refund(from, where) {
      const sql = `update orders set status = 'refunded' where ${where}`;
      const card = await team.ask(from, call("sql_execute", { database: "shop", sql }));
      team.model.script(`Refunded for ${from}.`);
      await team.chat.click("ada", card, "Approve");
      await team.sees(`Refunded for ${from}.`);
    }
    await refund("olga", "id < 3");
    await refund("omar", "id = 3");
    const [{ card }] = await team.shell(["audit", "report"]);

    const files = {};
    async function run(line, cli = team.cli) {
      const [command, file] = line.replace("CARD", card).split(" > ");
      const { code, stdout } = await cli(command.split(" ").slice(1));
      expect(code, line).toBe(0);
      if (file) files[file] = stdout;
      return stdout;
    }
    const [verify, search, ...saves] = COMMANDS.slice(0, -1);
    await run(verify);
    const found = await run(search);
    for (const fact of ["Olga", "Ada", "succeeded", card]) expect(found).toContain(fact);
    expect(found).not.toContain("Omar");

    for (const line of saves) await run(line);
    expect(files["orders.csv"]).toMatch(/Olga.*\+status: refunded.*Omar/s);

    const offline = (words) => runCli(words, { cwd: scratchFolder(files), env: {} });
    expect(await run(COMMANDS.at(-1), offline)).toMatch(
      /is valid.*Olga.*four-eyes.*approved Ada.*\+status: refunded/s,
    );
  });
});

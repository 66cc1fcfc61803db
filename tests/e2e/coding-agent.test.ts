import { expect, inject, it, onTestFinished } from "vitest";
import { newId } from "../../src/domain/ids.ts";
import { agentOf, cardOf, inApprovals } from "../http/mcp/agent.ts";
import { hasPostgres } from "../support/database.ts";
import { queryPostgres } from "../support/postgres.mjs";
import { setUpTeam } from "../support/team.ts";

async function createShop() {
  const server = inject("postgresUrl");
  const name = `shop_${newId()}`;
  await queryPostgres(`${server}/postgres`, `create database ${name} template template0`);
  const admin = (text) => queryPostgres(`${server}/${name}`, text);
  await admin(`
    create role ${name} login;
    create table accounts (id int primary key, credit int, tax_id text);
    insert into accounts values (1, -5, 'DE111222333'), (2, -8, 'DE444555666'), (3, 40, null);
    grant select, update on accounts to ${name}`);
  onTestFinished(async () => {
    await queryPostgres(`${server}/postgres`, `drop database ${name} with (force)`);
    await queryPostgres(`${server}/postgres`, `drop role ${name}`);
  });
  const credits = async () =>
    (await admin("select credit from accounts order by id")).map(({ credit }) => credit);
  return { url: `${server.replace("sayso@", `${name}@`)}/${name}`, credits };
}

it.skipIf(!hasPostgres)(
  "has an outside agent's fix approved and made once, across a kill -9",
  async () => {
    const shop = await createShop();
    const team = await setUpTeam({
      platform: "slack",
      env: { SHOP_DB_URL: shop.url },
      project: (team) => ({
        ...inApprovals(team),
        databases: { shop: { url: `\${SHOP_DB_URL}`, mask: ["accounts.tax_id"] } },
      }),
      start: false,
    });
    const first = await team.spawn();
    // Each start listens on a new port, which a proxy would hide.
    const viaProxy = (_url, init) => fetch(`${team.url}/mcp`, init);
    const olga = await agentOf(team, "olga", { fetch: viaProxy });

    const read = {
      database: "shop",
      sql: "select * from accounts where credit < 0",
      format: "rows",
    };
    const { output } = await olga.call("sql_query", read);
    expect(output.rows.map(({ id }) => id)).toEqual([1, 2]);
    const fix = {
      database: "shop",
      sql: "update accounts set credit = credit + 10 where id in (1, 2)",
    };
    const proposed = await olga.call("sql_execute", fix);
    expect(proposed).toMatchObject({
      status: "waiting",
      diff: expect.stringContaining("+credit: 5"),
    });
    expect(JSON.stringify([output, proposed])).not.toContain("DE111222333");
    const card = await cardOf(team, proposed);

    const cutOff = expect(olga.wait(proposed)).rejects.toThrow();
    first.child.kill("SIGKILL");
    await Promise.all([first.exited, cutOff]);
    expect(await shop.credits()).toEqual([-5, -8, 40]);

    await team.start();
    expect(await olga.call("sql_execute", fix)).toMatchObject({
      intent: proposed.intent,
      repeated: true,
    });
    const outcome = olga.wait(proposed);
    await team.chat.click("ada", card, "Approve");
    expect(await outcome).toMatchObject({
      status: "succeeded",
      approvedBy: ["Ada"],
      isError: false,
    });
    await team.becomes(card, "Done");

    await team.stop();
    expect(await shop.credits()).toEqual([5, 2, 40]);
    expect(team.chat.posts).toEqual([card]);
    expect(team.model.requests).toEqual([]);
  },
);

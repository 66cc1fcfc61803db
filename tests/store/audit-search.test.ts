import { join } from "node:path";
import fc from "fast-check";
import { sql } from "kysely";
import { expect, it, onTestFinished } from "vitest";
import { openDatabase } from "../../src/app/database.ts";
import { audit } from "../../src/store/audit.ts";
import { pageOfAudit, searchAudit } from "../../src/store/audit-search.ts";
import { STATUS_AFTER } from "../../src/store/audit-trails.ts";
import { emptyDatabase, quickest } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import "../support/seeded.ts";

const ACTIONS = ["files.edit", "Files.Write", "sql.execute"];
const maybe = (...values) => fc.constantFrom(undefined, ...values);

/** 300 intents, two to a card, so interleaved that more are under way than one stretch holds. */
function tangledLog() {
  const intents = Array.from({ length: 300 }, (_, n) => ({
    intent: `i${n}`,
    proposal: `c${n >> 1}`,
    action: ACTIONS[n % 3],
    origin: n % 7 === 0 ? "api" : "chat",
    outcome: n % 5 === 0 ? "failed" : "succeeded",
  }));
  const events = [
    ...intents.map(({ intent, proposal, action, origin }, n) => {
      const payload = { action, origin: { kind: origin } };
      return { type: "intent.decided", actor: `u${n % 4}`, intent, proposal, payload };
    }),
    ...intents.toReversed().flatMap(({ intent, proposal, outcome }, n) => [
      { type: "vote.cast", actor: `u${n % 5}`, proposal },
      { type: "message.received", actor: "u1" },
      { type: `intent.${outcome}`, actor: "sayso", intent, proposal },
    ]),
  ];
  return { intents, events };
}

it("finds just what a reading of the whole log would, in both directions", async () => {
  const folder = scratchFolder();
  const { env } = await emptyDatabase(quickest, folder);
  const store = await openDatabase({ env, dataFolder: join(folder, ".sayso") }, { log: console });
  onTestFinished(() => store.close());
  const { db } = store;
  const { intents, events } = tangledLog();
  await audit(db, ...events.map((event) => ({ payload: {}, ...event, project: "a" })));
  await audit(db, { ...events[0], project: "b" });
  const log = await db.selectFrom("audit_events").selectAll().where("project", "=", "a").execute();
  log.sort((a, b) => a.seq - b.seq);

  function plainly({ accounts, actions, outcome, origin, since, before }) {
    const fitting = intents.filter(
      (one) =>
        (!actions || one.action.toLowerCase().startsWith(actions[0].slice(0, -1).toLowerCase())) &&
        (!outcome || one.outcome === outcome) &&
        (!origin || one.origin === origin),
    );
    const ids = new Set(fitting.flatMap(({ intent, proposal }) => [intent, proposal]));
    return log
      .filter((event) => !(actions || outcome || origin) || ids.has(event.intent ?? event.proposal))
      .filter(({ actor }) => !accounts || accounts.includes(actor))
      .filter(({ at }) => !(at < since) && !(at >= before))
      .map(({ seq }) => seq);
  }

  const filters = fc.record({
    accounts: maybe(undefined, ["u1"], ["u0", "u4"], ["nobody"]),
    actions: maybe(["*"], ["FILES.*"], ["sql.*"], ["none*"]),
    outcome: maybe(undefined, "succeeded", "failed"),
    origin: maybe(undefined, "api", "chat"),
    since: maybe(undefined, log[200].at, new Date("2999-01-01")),
    before: maybe(undefined, log[900].at, new Date(0)),
  });
  const property = fc.asyncProperty(filters, fc.nat(log.length), async (filter, cursor) => {
    const wanted = plainly(filter);
    const found = [];
    for await (const page of searchAudit(db, "a", filter))
      found.push(...page.map(({ seq }) => seq));
    expect(found).toEqual(wanted);

    const page = async (bounds) => {
      const got = await pageOfAudit(db, "a", { ...filter, ...bounds, limit: 150 });
      return got.events.map(({ seq }) => seq).reverse();
    };
    expect(await page({ through: cursor })).toEqual(wanted.filter((n) => n <= cursor).slice(-150));
    expect(await page({ after: cursor })).toEqual(wanted.filter((n) => n > cursor).slice(0, 150));
  });
  await fc.assert(property, { numRuns: 40 });

  const types = Object.keys(STATUS_AFTER);
  const moves = sql`select type, audit_outcome(type) as status from unnest(${types}::text[]) as type`;
  const { rows } = await moves.execute(db);
  expect(Object.fromEntries(rows.map(({ type, status }) => [type, status]))).toEqual(STATUS_AFTER);
});

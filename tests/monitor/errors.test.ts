import { describe, expect, it } from "vitest";
import { defineAction, z } from "../../src/index.ts";
import { clientOf } from "../http/api/client.ts";
import { setUpTwoProjects } from "../support/admin.ts";
import { hasPostgres } from "../support/database.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const SECRET = "0123456789abcdef".repeat(4);

const shout = defineAction({
  name: "shout",
  description: "Fail, quoting the input.",
  risk: "write",
  input: z.object({ text: z.string() }),
  run({ text }) {
    throw new Error(`Cannot shout ${text} with ${SECRET}`);
  },
});

const idIn = ({ text }) => /Error id (\w{12})/.exec(text)?.[1];

describe.skipIf(!hasPostgres)("an error in chat", () => {
  it("has an id that finds it in errors, the API and the log, which holds none of its text", async () => {
    const team = await setUpTwoProjects({
      platform: "slack",
      actions: [shout],
      env: { LOG_LEVEL: "debug" },
    });
    const { chat, model, database, answer, json } = team;
    const found = (id) => eventually(async () => (await json(`errors ${id}`))[0].failures.at(0));
    const linesOf = (id) => team.logs.filter(({ requestId }) => requestId === id);

    // An action, whose card runs and is delivered long after its turn.
    const card = await team.ask("olga", call("shout", { text: "PLANTED" }), { text: "PLANTED" });
    await chat.click("olga", card, "Approve");
    await team.becomes(card, "Error id");
    await team.sees("Done.");
    const failed = await found(idIn(card));
    expect(failed).toMatchObject({ kind: "action", stage: "run", agent: "sayso", project: "ops" });
    expect(failed.detail).toBe("Cannot shout PLANTED with ⟨secret SAYSO_SECRET⟩");
    const { conversation, intent } = failed;
    for (const line of linesOf(failed.id)) {
      expect(line).toMatchObject({ project: "ops", conversation, stage: expect.any(String) });
    }
    for (const msg of ["proposed a change", "delivered a post", "took a vote", "shout failed"]) {
      const line = linesOf(failed.id).find((one) => one.msg === msg);
      expect(line).toMatchObject({ agent: "sayso", intent });
    }

    // A model that invents an action, and a server that quotes the request.
    model.script(call("PLANTED", {}), { status: 400, message: "I dislike PLANTED" });
    await chat.say({ from: "olga", text: "PLANTED again" });
    const refused = await found(idIn(await team.sees("I dislike")));
    expect(refused).toMatchObject({ kind: "model", stage: "model" });

    // The database's driver, which quotes a value.
    await database.query(`alter table transcript add constraint broken
      check (entry::text not like '%BREAK%' or entry::text::int > 0)`);
    await chat.say({ from: "olga", text: "PLANTED BREAK" });
    const broke = await eventually(() => team.logs.find(({ err }) => err?.code === "22P02"));
    await database.query("alter table transcript drop constraint broken");
    expect(broke).toMatchObject({ project: "ops", agent: "sayso", stage: expect.any(String) });
    const internal = await found(broke.requestId);
    expect(internal).toMatchObject({
      kind: "internal",
      detail: expect.stringContaining("PLANTED"),
    });

    // A post.
    chat.revokeChannel("data");
    await chat.say({ from: "dev", text: "PLANTED", channel: "data" });
    const parked = idIn(await team.sees("I could not post"));
    const ofData = await eventually(async () => (await json("errors", "data"))[0].failures[0]);
    expect(ofData).toMatchObject({ id: parked, kind: "post", stage: "deliver" });

    expect(await answer("ada", "errors")).toContain(`${failed.id} `);
    expect(await answer("ada", `errors ${failed.id.toUpperCase()}`)).toContain(failed.detail);
    expect(await answer("ada", `errors ${parked}`)).toContain("No failure of ops has the id");
    expect(await answer("olga", "errors")).toContain("Only an admin");
    const admin = await clientOf(team, "admin", { role: "admin" });
    const { body } = await admin.get(`errors?id=${failed.id}`);
    expect(body).toEqual({ failures: [failed], loadErrors: [] });
    expect((await admin.get("errors?limit=0")).refusal).toBe("400 invalid_request");
    expect((await (await clientOf(team, "ci")).get("errors")).refusal).toBe("403 forbidden");
    expect(JSON.stringify(team.logs)).not.toMatch(new RegExp(`PLANTED|${SECRET}`));

    // The server's own failures, and the bounds.
    const insert = `insert into failures (project, request_id, at, kind, summary, detail, replica)
      select $1, $2, now() - $3::interval, 'internal', 'it broke', 'private', 'other:1'
      from generate_series(1, $4)`;
    await database.query(insert, ["_server", "server", "0", 1]);
    expect((await admin.get("errors?id=server")).body.failures).toMatchObject([{ detail: null }]);
    expect((await found("server")).detail).toBe("private");
    await database.query(insert, ["data", "old", "15 days", 1]);
    await database.query(insert, ["ops", "flood", "0", 1200]);
    model.script({ status: 400, message: "no" });
    await chat.say({ from: "olga", text: "once more" });
    const counts = "select count(*)::int from failures group by project order by project";
    await expect
      .poll(async () => (await database.query(counts)).map(({ count }) => count).sort())
      .toEqual([1, 1, 1000]);
  });
});

it("records a failure on the embedded database's one connection", async () => {
  const team = await setUpTeam({ database: "embedded", actions: [shout], start: false });
  await team.start({ alertCheckMs: 20 });
  const card = await team.cardAfter(() =>
    team.chat.say({ from: "olga", text: "/run shout text=a" }),
  );
  await team.chat.click("olga", card, "Approve");
  await team.becomes(card, "Error id");
  await expect
    .poll(() => team.shell(["errors"]))
    .toMatchObject([{ failures: [{ id: idIn(card) }] }]);
  const metrics = await (await fetch(`${team.url}/metrics`)).text();
  expect(metrics).toContain("sayso_database_up 1");
  expect(team.logs.filter(({ err }) => err)).toEqual([]);
});

import { expect, it } from "vitest";
import { erasuresOf, KEPT } from "../../src/store/purge.ts";
import { setUpTwoProjects } from "../support/admin.ts";
import {
  emptyDatabase,
  hasPostgres,
  onEachDatabase,
  quickest,
  tablesHolding,
} from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { call, edit } from "../support/team.ts";

onEachDatabase("a project", (database) => {
  it("is archived, purged, restored and purged again, and its chain holds", async () => {
    const files = { "notes.txt": `CANARY\n${"line\n".repeat(100)}` };
    // Only Discord has thread titles, and only one bot can be tried on each database.
    const platform = database === "embedded" ? "slack" : "discord";
    const team = await setUpTwoProjects({ database, platform, files });
    const { chat, model, json } = team;
    model.script(call("files_read", { path: "notes.txt" }), edit("absent", "CANARY"));
    const reasoned = { ...edit("checkout", "CANARY"), text: "It lacks a CANARY." };
    const done = await team.ask("olga", reasoned, { text: "add CANARY" });
    expect(done.text).toContain("It lacks a CANARY.");
    model.script("CANARY is in.");
    await chat.click("olga", done, "Approve");
    await team.sees("CANARY is in.");
    const rejected = await team.propose("olga", "files.delete path=notes.txt");
    await chat.click("ada", rejected, "Reject");
    await chat.submitReason("ada", "keep CANARY");
    await team.becomes(rejected, "keep CANARY");
    const open = await team.propose("olga", "files.write path=CANARY.txt content=CANARY");
    const theirs = await team.propose("dev", "files.write path=b.txt content=THEIRS", "data");
    const [[{ id: card }]] = await json("pending");
    const filter = "--person olga --voter ada --target notes.txt --outcome rejected --since 1h";
    expect(await json(`audit report ${filter}`)).toMatchObject([{ action: "files.delete" }]);

    expect(await team.answer("ada", "project purge --confirm ops")).toContain("is not archived");
    expect(await json("project archive")).toMatchObject([{ cancelled: [card] }]);
    await team.becomes(open, "archived the project");
    await chat.say({ from: "olga", text: "UNREAD" });
    await team.whispered("olga", "This project is archived");
    expect(JSON.stringify(await team.audit())).not.toContain("UNREAD");
    if (database === "postgres") expect(await tablesHolding(team, "UNREAD")).toEqual([]);
    expect(await team.answer("ada", "status")).toContain("ops is archived");

    const [{ hash }] = await json("audit head");
    expect(await team.answer("ada", "project purge")).toContain("cannot be undone");
    expect(await team.answer("ada", "project purge --confirm data")).toContain(
      "Nothing was erased",
    );
    expect(JSON.stringify(await team.audit())).toContain("CANARY");
    expect(await team.answer("ada", "project purge --confirm ops")).toContain("ops is purged");
    expect(JSON.stringify(await team.audit())).not.toContain("CANARY");

    await chat.click("omar", open, "Approve");
    await team.whispered("omar", "your click changed nothing");
    await chat.say({ from: "ada", text: `/show ${card}` });
    await team.sees("erased when its project was purged");
    expect(await json(`audit report --card ${card}`)).toMatchObject([
      { erased: true, outcome: "cancelled", requester: { account: chat.account("olga") } },
    ]);

    await json("project restore");
    await team.ask("olga", edit("retries: 3", "retries: 4"), {
      text: "again",
      thread: done.thread,
    });
    // The platform still has the thread, which is read as any other that Sayso is called into.
    const kept = model.requests.at(-1).messages.filter(({ text }) => !text.startsWith("[earlier"));
    expect(JSON.stringify(kept)).not.toContain("add CANARY");
    await json("project archive");
    await expect.poll(() => json("project purge --confirm ops")).toMatchObject([{ purged: true }]);
    expect(await json(`audit verify --head ${hash}`)).toMatchObject([{ intact: true }]);

    await chat.click("dev", theirs, "Approve");
    await team.becomes(theirs, "Done");
    await team.stop();
    expect(await tablesHolding(team, "CANARY")).toEqual([]);
    expect(await tablesHolding(team, "THEIRS")).toContain("audit_events");
    expect(team.logs.filter(({ level }) => level === "error" || level >= 50)).toEqual([]);
  });
});

it.skipIf(!hasPostgres)(
  "purges from the shell a project that left sayso.yaml, once it is quiet",
  async () => {
    const team = await setUpTwoProjects();
    const { json, database } = team;
    await team.propose("dev", "files.write path=b.txt content=CANARY", "data");
    await team.stop();
    await database.query(
      `insert into grants (id, project, account, actions, condition, given_by, created_at, expires_at)
     select 'g', 'data', id, '{}', 'CANARY', id, now(), now() from accounts limit 1;
     insert into usage values ('data', 'intents', now(), 'me', 'CANARY', 1);
     insert into policies (project, id, text) values ('data', 'p', 'POLICY')`,
    );
    team.writeConfig();

    await json("project archive", "data");
    for (const status of ["unknown", "approved"]) {
      await database.query("update proposals set status = $1", [status]);
      expect(await json("project purge --confirm data", "data")).toEqual([]);
    }
    await database.query("update proposals set status = 'cancelled'");
    expect(await json("project purge --confirm data", "data")).toMatchObject([{ purged: true }]);
    expect(await tablesHolding(team, "CANARY")).toEqual([]);
    expect(await tablesHolding(team, "POLICY")).toEqual(["policies"]);
    expect(await json("audit verify", "data")).toMatchObject([{ intact: true }]);
  },
);

it("either purges or deliberately keeps every table that has rows of a project", async () => {
  const database = await emptyDatabase(quickest, scratchFolder());
  const rows = await database.query(`
    with recursive scoped (name) as (
      select format('%I', table_name)::regclass from information_schema.columns
      where table_schema = 'public' and column_name = 'project'
      union select 'projects'::regclass
      union select conrelid::regclass from pg_constraint join scoped on confrelid = name
      where name <> 'accounts'::regclass
    )
    select name::text from scoped`);
  await database.drop();
  const decided = [...Object.keys(erasuresOf("ops")), ...Object.keys(KEPT)];
  expect(rows.map(({ name }) => name).sort()).toEqual(decided.sort());
});

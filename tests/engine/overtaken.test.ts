import pg from "pg";
import { describe, expect, it, onTestFinished } from "vitest";
import { hasPostgres } from "../support/database.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { gate } from "../support/gate.ts";
import { call, eventually, setUpTeam } from "../support/team.ts";

const TWO = { id: "two", effect: "approve", approvers: { role: "operator", count: 2 } };

const CANARY_POSTS = "select from outbox where post::text like '%CANARY%'";

/** A commit gives up its place in the line when it leaves its group, so only a longer wait counts. */
const WAITING = `select from pg_locks join pg_stat_activity using (pid)
  where datname = current_database() and waitstart < now() - interval '0.4 seconds'`;

const takeOver = (queue) => `
  update leases set fence = nextval('lease_fences'), expires_at = now() where name like '${queue}%'`;

async function teamWithFlags({ rules = [], ...options } = {}) {
  const flags = flagActions();
  const project = () => ({ policy: { rules } });
  const team = await setUpTeam({ actions: flags.actions, project, ...options });
  return { team, ...flags };
}

/** Has each act read what it needs and then wait for `lock`, so that they commit in this order. */
async function lineUp(team, lock, acts) {
  const client = new pg.Client(team.env.DATABASE_URL);
  await client.connect();
  await client.query(`begin; ${lock}`);
  const started = [];
  for (const act of acts) {
    started.push(act());
    await eventually(async () => (await team.database.query(WAITING)).length >= started.length);
  }
  await client.query("commit");
  await client.end();
  await Promise.all(started);
}

describe.skipIf(!hasPostgres)("a commit that another has overtaken", () => {
  it("counts a vote on the card as it then stands", async () => {
    const { team, runs } = await teamWithFlags({ rules: [TWO] });
    const clicks = (card, ...presses) =>
      lineUp(
        team,
        "select from proposals for update",
        presses.map(
          ([person, button]) =>
            () =>
              team.chat.click(person, card, button),
        ),
      );

    const both = await team.ask("olga", call("flags_set", { flag: "a" }));
    await clicks(both, ["ada", "Approve"], ["ali", "Approve"]);
    await team.becomes(both, "Done");
    expect(both.text).toMatch(/Approved by Ada.*Ali/);
    await team.sees("", (post) => post.thread === both.thread && post !== both);

    const withdrawn = await team.ask("olga", call("flags_set", { flag: "b" }));
    await team.chat.click("ada", withdrawn, "Approve");
    await clicks(withdrawn, ["olga", "Cancel"], ["ali", "Approve"]);
    await team.becomes(withdrawn, "Cancelled");
    await team.whispered("ali", "cancelled");
    await team.stop();
    expect(runs).toEqual(["a"]);
    expect((await team.auditTypes()).filter((type) => type === "vote.cast")).toHaveLength(3);
  });

  it("starts no step in a project that was paused during the last preview", async () => {
    const { team, runs, hooks } = await teamWithFlags();
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    const { reached, release } = holdUp(hooks, "preview");
    await team.chat.click("olga", card, "Approve");
    await reached;
    await team.shell(["pause"]);
    release();
    await team.becomes(card, "held while the project is paused");
    expect(runs).toEqual([]);
  });

  it("waits for its project before it locks its card, as an archiving does", async () => {
    const { team, runs, hooks } = await teamWithFlags();
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    const { reached, release } = holdUp(hooks, "preview");
    await team.chat.click("olga", card, "Approve");
    await reached;
    const client = new pg.Client(team.env.DATABASE_URL);
    await client.connect();
    onTestFinished(() => client.end());
    await client.query("begin; select pg_advisory_xact_lock(hashtextextended('project:ops', 0))");
    release();
    await eventually(async () => (await team.database.query(WAITING)).length > 0);
    await client.query("select from proposals for no key update nowait; commit");
    await team.becomes(card, "Done");
    expect(runs).toEqual(["a"]);
  });

  it("takes no edit from somebody whose role ran out while it waited for the card", async () => {
    const { team } = await teamWithFlags({ rules: [TWO] });
    await team.ask("olga", call("flags_set", { flag: "a" }));
    await team.chat.say({ from: "ada", text: `/roles grant ${team.chat.account("vic")} operator` });
    const [{ id }] = await team.database.query("select id from proposals");
    await eventually(async () => (await team.database.query("select from given_roles")).length > 0);
    const client = new pg.Client(team.env.DATABASE_URL);
    await client.connect();
    onTestFinished(() => client.end());
    await client.query("begin; select from proposals for update");
    await team.chat.say({ from: "vic", text: `/edit ${id} percent=5` });
    await eventually(async () => (await team.database.query(WAITING)).length > 0);
    await client.query("update given_roles set expires_at = clock_timestamp(); commit");
    const verdicts = async () => (await team.auditTypes()).filter((type) => type.includes("edit"));
    await eventually(async () => (await verdicts()).length > 0);
    expect(await verdicts()).toEqual(["edit.refused"]);
  });

  it("checks a step again if a policy was loaded during the last preview", async () => {
    const { team, runs, hooks } = await teamWithFlags();
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    let previews = 0;
    hooks.preview = async () => {
      if (++previews === 1) await team.database.query("update projects set policy = 'newer'");
    };
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect({ previews, runs }).toEqual({ previews: 2, runs: ["a"] });
  });

  it("puts back nothing that a purge has erased", async () => {
    const { team } = await teamWithFlags();
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    const [{ id }] = await team.database.query("select id from proposals");
    await team.shell(["project", "archive"]);
    await team.becomes(card, "Cancelled");
    const [before] = await team.database.query("select note, revision from proposals");
    await team.shell(["project", "purge", "--confirm", "ops"]);
    const [after] = await team.database.query(
      "select note, revision from proposals where id = $1",
      [id],
    );
    expect([before.note, after.note]).toEqual([expect.stringContaining("archived"), null]);
    expect(after.revision).not.toBe(before.revision);
  });

  it("purges what a run wrote as it ended", async () => {
    const rules = [{ id: "free", actions: "workflow.save", effect: "allow" }];
    const { team } = await teamWithFlags({ rules });
    const yaml = "steps: [{ id: set, action: flags.set, input: { flag: a } }]";
    const saved = JSON.stringify({ name: "flag", yaml });
    await team.chat.say({ from: "olga", text: `/run workflow.save ${saved}` });
    await team.sees("flag is saved");
    await team.cardAfter(() => team.chat.say({ from: "olga", text: "/workflows run flag" }));
    await team.shell(["project", "archive"]);
    const giveUp = "update runs set status = 'dead' where status <> 'active' returning id";
    const { id } = await eventually(async () => (await team.database.query(giveUp))[0]);

    await team.shell(["jobs", "retry", id]);
    expect(await team.auditTypes()).not.toContain("run.retried");

    await lineUp(team, "select from runs for update", [
      () => team.shell(["jobs", "cancel", id]),
      () => team.shell(["project", "purge", "--confirm", "ops"]),
    ]);
    await team.stop();
    const types = (await team.auditTypes()).filter((type) => /^(run|project)\./.test(type));
    expect(types.slice(-3)).toEqual(["run.cancelled", "run.cancelled", "project.purged"]);
    for (const table of ["runs", "workflow_steps", "live_messages"]) {
      expect(await team.database.query(`select from ${table}`), table).toEqual([]);
    }
    expect(await team.database.query("select from outbox where live is not null")).toEqual([]);
  });

  /** An archived project whose last reply is being posted, to a channel that will refuse it. */
  async function teamWithDoomedReply() {
    const [posting, refusal] = [gate(), gate()];
    const interfere = ({ channel }) => {
      posting.open();
      return channel === "ops" ? refusal.opened : { retryAfter: 60 };
    };
    const { team } = await teamWithFlags({ platform: "slack", interfere });
    team.model.script("CANARY");
    await team.chat.say({ from: "olga", text: "hi" });
    await posting.opened;
    await team.shell(["project", "archive"]);
    team.chat.revokeChannel("ops");
    const purge = () => team.shell(["project", "purge", "--confirm", "ops"]);
    return { team, refuse: refusal.open, purge };
  }

  it("keeps no copy for a DM of a reply that is refused after a purge", async () => {
    const { team, refuse, purge } = await teamWithDoomedReply();
    expect(await purge()).toMatchObject([{ purged: true }]);
    refuse();
    await team.stop();
    expect(await team.database.query(CANARY_POSTS)).toEqual([]);
  });

  it("keeps no copy for a DM of a reply that is refused during a purge", async () => {
    const { team, refuse, purge } = await teamWithDoomedReply();
    await lineUp(team, "select from audit_heads for update", [refuse, purge]);
    await team.stop();
    expect(await team.auditTypes()).toEqual(
      expect.arrayContaining(["post.parked", "project.purged"]),
    );
    expect(await team.database.query(CANARY_POSTS)).toEqual([]);
  });

  it("proposes nothing from a turn that was stopped just before", async () => {
    const { team } = await teamWithFlags();
    const answering = gate();
    team.model.respondWith(() => answering.opened.then(() => call("flags_set", { flag: "a" })));
    await team.chat.say({ from: "olga", text: "set it" });
    await eventually(() => team.model.requests.length === 1);
    await lineUp(team, "update inbox set stopped_by = 'Ada'", [answering.open]);
    await team.sees("Ada");
    expect(await team.database.query("select status from intents")).toEqual([
      { status: "skipped" },
    ]);
    expect(await team.database.query("select from proposals")).toEqual([]);
    const roles = await team.database.query(
      "select entry->>'role' as role from transcript order by id",
    );
    expect(roles.map(({ role }) => role)).toEqual(["user", "assistant", "tool"]);
  });

  it("stores a message once when two copies of it meet", async () => {
    const { team } = await teamWithFlags({ platform: "slack" });
    team.model.respondWith(() => "Hello.");
    // Slack sends a mention as two events.
    const mention = () => team.chat.say({ from: "olga", text: "hi" });
    const itsTwin = () => {};
    await lineUp(team, "lock inbox in share mode", [mention, itsTwin]);
    await team.stop();
    expect(team.chat.posts.map(({ text }) => text)).toEqual(["Hello."]);
    expect(await team.auditTypes()).toEqual(["message.received", "turn.replied"]);
  });

  it("edits a card again if its own late edit may have put an old one back", async () => {
    const thaw = gate();
    let edits = 0;
    const interfere = ({ verb }) => (verb === "edit" && ++edits === 1 ? thaw.opened : undefined);
    const { team } = await teamWithFlags({ platform: "slack", interfere });
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    await team.chat.click("olga", card, "Approve");
    await eventually(() => edits === 1);
    await team.database.query(takeOver("deliver"));
    await team.becomes(card, "Done");
    const before = edits;
    thaw.open();
    await eventually(() => edits > before);
    await team.stop();
    expect(card.text).toContain("Done");
  });

  it("settles the twin of a card that it posted too late", async () => {
    const thaw = gate();
    let posts = 0;
    const interfere = ({ verb }) => (verb === "post" && ++posts === 1 ? thaw.opened : undefined);
    const { team } = await teamWithFlags({ platform: "slack", interfere });
    const card = await team.cardAfter(async () => {
      await team.chat.say({ from: "olga", text: "/run flags.set flag=a" });
      await eventually(() => posts === 1);
      await team.database.query(takeOver("deliver"));
    });
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    thaw.open();
    const twin = await team.sees("Done", (post) => post !== card);
    expect(twin.buttons).toEqual([]);
  });
});

describe.skipIf(!hasPostgres)("a card's posts", () => {
  it("include no edit that a later one has superseded", async () => {
    const thaw = gate();
    let edits = 0;
    const interfere = ({ verb }) => (verb === "edit" && ++edits === 1 ? thaw.opened : undefined);
    const { team } = await teamWithFlags({ platform: "slack", rules: [TWO], interfere });
    const card = await team.ask("olga", call("flags_set", { flag: "a" }));
    await team.chat.click("ada", card, "Approve");
    await eventually(() => edits === 1);
    await team.chat.click("ali", card, "Approve");
    const done = "select from proposals where status = 'succeeded'";
    await eventually(async () => (await team.database.query(done)).length === 1);
    thaw.open();
    await team.becomes(card, "Done");
    await team.stop();
    expect(edits).toBe(2);
  });
});

import { DateTime } from "luxon";
import { describe, expect, it } from "vitest";
import { reportRow } from "../../src/commands/audit/report.ts";
import { link, PROVIDER, setUpTwoProjects } from "../support/admin.ts";
import { hasPostgres, isExhaustive, quickest } from "../support/database.ts";
import { jsonLines } from "../support/executable.ts";
import { edit, eventually, together } from "../support/team.ts";

const ZONE = "Pacific/Kiritimati";

// The usual run has these commands on PGlite in the test of a project's purge.
const DATABASES = new Set([quickest, ...(isExhaustive ? ["embedded"] : [])]);

describe.each([...DATABASES])("the audit commands, on the %s database", (database) => {
  it("filter the log, and report each intent as it was at the time", async () => {
    const team = await setUpTwoProjects({ database, project: () => ({ timezone: ZONE }) });
    const { chat, json } = team;
    const [ada, olga, omar, vic] = ["ada", "olga", "omar", "vic"].map(chat.account);
    await team.answer("ada", `roles grant ${omar} admin`);
    const edits = together(edit("timeout: 30", "timeout: 60"), edit("retries: 3", "retries: 5"));
    await chat.click("omar", await team.ask("olga", edits), "Approve");
    await team.sees("Done.");
    await team.answer("ada", `roles revoke ${omar}`);
    const deletion = await team.propose("olga", "files.delete path=app.yaml");
    await chat.click("ada", deletion, "Reject");
    await chat.submitReason("ada", "=not today");
    await team.becomes(deletion, "not today");
    await team.answer("vic", "run files.write path=a.txt content=a");
    await team.propose("dev", "files.write path=theirs.txt content=a", "data");

    const report = await json("audit report");
    const approvedBy = [{ account: omar, name: "Omar", roles: ["operator", "admin"] }];
    const requester = { account: olga, name: "Olga", roles: ["operator"] };
    expect(report).toMatchObject([
      { action: "files.edit", requester, approvedBy, rules: ["default"], outcome: "succeeded" },
      { action: "files.edit", approvedBy, targets: ["file:app.yaml"], decision: "confirm" },
      { outcome: "rejected", approvedBy: [], rejectedBy: [{ account: ada, reason: "=not today" }] },
      { outcome: "denied", requester: { account: vic }, card: null },
    ]);
    expect(report.slice(0, 2).map(({ diff }) => diff.match(/^\+\w.*/gm))).toEqual([
      ["+timeout: 60"],
      ["+retries: 5"],
    ]);
    const [first, second, rejected, denied] = report;
    expect(await json("audit report --outcome rejected")).toEqual([rejected]);
    expect(await json("audit report --outcome waiting")).toEqual([]);
    expect(await json("audit report --person olga --limit 2")).toEqual([second, rejected]);
    expect(await json("audit report --voter omar")).toEqual([first, second]);
    expect(await json("audit report --target app.yaml --voter ada")).toEqual([rejected]);
    expect(await team.answer("ada", "audit --target *a*b*c*d*")).toContain("4 places at most");
    expect(await json("audit report --action files.w*,*.delete")).toEqual([rejected, denied]);

    const log = await team.audit();
    const ofRejected = log.filter(({ proposal }) => proposal === rejected.card);
    expect(ofRejected.map(({ type }) => type)).toContain("vote.cast");
    const { at } = ofRejected[0];
    const dayOf = (event) => DateTime.fromISO(event.at, { zone: ZONE });
    const expected = {
      "--person omar": log.filter(({ actor }) => actor === omar),
      "--type vote.*": log.filter(({ type }) => type === "vote.cast"),
      [`--card ${rejected.card.toUpperCase()}`]: ofRejected,
      [`--intent ${rejected.intent}`]: ofRejected,
      "--action *.delete": ofRejected,
      "--voter Ada": ofRejected,
      "--target file:*.yaml --outcome rejected": ofRejected,
      "--target theirs.txt": [],
      "--person sayso": log.filter(({ actor }) => actor === "sayso"),
      "--limit 3": log.slice(-3),
      [`--since ${at}`]: log.filter((event) => event.at >= at),
      [`--until ${at}`]: log.filter((event) => event.at <= at),
      [`--since ${dayOf(log[0]).toISODate()} --until ${dayOf(log.at(-1)).toISODate()}`]: log,
      [`--until ${dayOf(log[0]).minus({ days: 1 }).toISODate()}`]: [],
      [`--since ${dayOf(ofRejected[0]).toISO({ includeOffset: false })} --card ${rejected.card}`]:
        ofRejected,
      "--since 1h": log,
      "--until 1h": [],
    };
    for (const [filter, events] of Object.entries(expected)) {
      expect(await json(`audit ${filter}`), filter).toEqual(events);
    }

    expect(await json(`audit --card ${rejected.card}`, "data")).toEqual([]);
    expect(await json(`audit report --intent ${rejected.intent}`, "data")).toEqual([]);
    expect(await team.answer("ada", "audit --since 2026-02-30")).toContain("is not a time");
    expect(await team.answer("ada", "audit report")).toContain(`approved Omar (${omar}`);

    const { stdout } = await team.cli(["audit", "report", "--format", "csv", "--project", "ops"]);
    expect(stdout).toMatch(/^\ufeffintent,card,asked_at,requester,.*\r\n/);
    expect(stdout).toContain(`"'=not today"`);
  });
});

it.skipIf(!hasPostgres)(
  "follows a person across accounts, and catches a rewritten log",
  async () => {
    const team = await setUpTwoProjects({ config: () => PROVIDER });
    const { json, database } = team;
    await team.answer("olga", "whoami");
    await link(team, team.chat.account("olga"), { email: "olga@example.com", also: ["discord:7"] });
    await team.answer("olga", "run files.read path=app.yaml");
    await database.query("delete from logins");
    expect(await json("audit report --person discord:7")).toMatchObject([
      { requester: { email: "olga@example.com" } },
    ]);

    await database.query(`update accounts set name = 'Gone' where name = 'Olga'`);
    for (const word of ["olga@example.com", "Olga", "gone"]) {
      expect(await json(`audit report --person ${word}`), word).toHaveLength(1);
    }
    await team.answer("dev", "whoami", "data");
    expect(await team.answer("ada", "audit --person Dev")).toContain("has nobody called");

    const [{ seq, hash }] = await json("audit head");
    await team.answer("olga", "whoami");
    const verify = () => json(`audit verify --head ${hash}`);
    expect(await verify()).toMatchObject([{ intact: true, seq: seq + 1, headSeq: seq }]);
    expect(await team.answer("ada", "audit verify --head abc")).toContain("all 64 characters");
    const slip = (hash[0] === "0" ? "1" : "0") + hash.slice(1);
    expect(await team.answer("ada", `audit verify --head ${slip}`)).toContain("is mistyped");
    expect(await team.answer("dana", `audit verify --head ${hash}`, "data")).toContain(
      "another project",
    );
    expect(await json("audit --type audit.broken")).toEqual([]);

    await database.query(`
    alter table audit_events disable trigger user;
    delete from audit_events where seq >= ${seq};
    update audit_heads set (seq, hash) = (select seq, hash from audit_events where seq = ${seq - 1})`);
    expect(await verify()).toMatchObject([{ intact: false }]);
    await team.answer("olga", "whoami");
    expect(await json("audit verify")).toMatchObject([{ intact: false }]);
  },
);

it.each(["slack", "discord"])("sends an export to the admin's DM on %s", async (platform) => {
  const team = await setUpTwoProjects({ platform });
  const { chat } = team;
  await team.propose("olga", "files.write path=a.txt content=é");
  const events = await team.json("audit --type intent.*");
  await chat.say({ from: "ada", text: "/audit --type intent.* --format jsonl" });
  const { channel, file } = await eventually(() => chat.posts.find((post) => post.file));
  expect(channel).toBe("@ada");
  expect(file.name).toMatch(/^sayso-ops-log-\w+\.jsonl$/);
  expect(jsonLines(file.text)).toEqual(events);

  chat.switchUploadsOff();
  await chat.say({ from: "ada", text: "/audit report --format csv" });
  await expect
    .poll(() => [...chat.posts.map(({ text }) => text), ...chat.whispersTo("ada")].join())
    .toContain("I cannot upload files here");
});

it.skipIf(!hasPostgres)("sends no export that is too big for chat", async () => {
  const team = await setUpTwoProjects();
  const { chat } = team;
  await team.database.query(`
    insert into audit_pending (project, type, actor, payload)
    select 'ops', 'test', 'me', to_json(repeat('x', 1000000)) from generate_series(1, 9)`);
  await chat.say({ from: "ali", text: "/audit --format csv --limit 5" });
  await chat.say({ from: "ali", text: "/audit --format jsonl" });
  await team.whispered("ali", "over the 8 MB that I send in chat");
  await team.settle();
  const sent = chat.posts.filter(({ file }) => file).map(({ file }) => file.name);
  expect(sent).toEqual([expect.stringMatching(/\.csv$/)]);
});

it("completes a filter for an admin, from their own project", async () => {
  const team = await setUpTwoProjects({ platform: "discord" });
  await team.propose("olga", "files.write path=a.txt content=a");
  await team.propose("dev", "files.write path=b.txt content=b", "data");
  const [{ card }] = await team.json("audit report");
  async function offered(person, option) {
    const choices = await team.chat.autocomplete(person, { command: "audit log", option });
    return choices.map(({ value }) => value);
  }
  expect(await offered("ada", "card")).toEqual([card]);
  expect(await offered("ada", "type")).toContain("proposal.opened");
  expect(await offered("olga", "card")).toEqual([]);
  expect(await team.answer("ada", `audit log --card ${card} --limit 1`)).toContain("a.txt");
});

it("reports the policy and the grant, and no vote that was voided or changed", () => {
  const event = (type, actor, payload) => ({
    type,
    actor,
    at: new Date(0),
    intent: "i",
    proposal: "p",
    payload: JSON.stringify(payload),
  });
  const vote = (actor, person, verdict) =>
    event("vote.cast", actor, { verdict, voter: { person } });
  const decided = event("intent.decided", "a", { decision: { policy: "p1", grant: "g1" } });
  const card = [
    vote("b", "B", "approve"),
    vote("c", "C", "approve"),
    vote("d", "D", "approve"),
    event("vote.voided", "sayso", { account: "b" }),
    vote("c2", "C", "reject"),
  ];
  expect(reportRow({ decided, own: [decided], card })).toMatchObject({
    policy: "p1",
    grant: "g1",
    approvedBy: [{ account: "d" }],
    rejectedBy: [{ account: "c2" }],
  });
  const own = [decided, event("grant.used", "a", { grant: "g2" })];
  expect(reportRow({ decided, own, card })).toMatchObject({ grant: "g2", outcome: "waiting" });
});

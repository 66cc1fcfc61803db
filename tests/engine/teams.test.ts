import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { calendarOf, FEED_KEY, shift, startFeed } from "../support/calendar.ts";
import { hasPostgres } from "../support/database.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { setUpSso } from "../support/oidc.ts";
import { APP_YAML, call, eventually, setUpTeam } from "../support/team.ts";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const byOwners = (count = 1) => ({
  rules: [{ id: "owners", effect: "approve", approvers: { team: "owners", count } }],
});

/** The team "owners" is a user group or a role, and must approve everything. */
function setUpOwners(platform, members, { policy = byOwners(), ...options } = {}) {
  const project = ({ chat }) => ({
    adminChannel: chat.channel("admins"),
    teams: { owners: chat.setGroup("owners", members) },
    policy,
  });
  return setUpTeam({ platform, project, ...options });
}

/** Does the pass that Sayso makes each minute, and waits for its end. Postgres only. */
async function minutePasses(team, minutes = 1) {
  const { query } = team.database;
  const isIdle = async () =>
    (await query("select from leases where name = 'teams:all'")).length === 0;
  await eventually(isIdle);
  team.moveClock(minutes * MINUTE);
  await query("insert into leases (name, fence, expires_at) values ('teams:all', 1, now())");
  await eventually(isIdle);
}

const toldToAdmins = ({ chat }) =>
  chat.posts.filter(({ channel }) => channel === "admins").map(({ text }) => text);
const eventsOf = async (team, wanted) => (await team.audit()).filter(({ type }) => type === wanted);
const mayApprove = (team, card, person) =>
  new RegExp(`${person}|${team.chat.account(person).split(":")[1]}`, "i").test(
    /May approve:.*/.exec(card.text)?.[0] ?? "",
  );

describe.each(["slack", "discord"])("a team that is a group on %s", (platform) => {
  it("is asked at the vote, gives nobody a role, and is in the vote's record", async () => {
    const team = await setUpOwners(platform, ["ali", "vic", "sam"]);
    const card = await team.ask("olga");
    await eventually(() => mayApprove(team, card, "ali"));
    expect(["omar", "vic"].filter((one) => mayApprove(team, card, one))).toEqual([]);

    team.chat.setGroup("owners", ["omar", "vic", "sam"]);
    for (const person of ["ali", "vic"]) {
      await team.chat.click(person, card, "Approve");
      await team.whispered(person, "on the team owners");
    }
    await team.chat.click("sam", card, "Approve");
    await team.whispered("sam", "You have no role");
    await team.chat.click("omar", card, "Approve");
    await team.becomes(card, "Done");
    expect(await eventsOf(team, "vote.cast")).toMatchObject([
      { payload: { voter: { name: "Omar", teams: ["owners"] } } },
    ]);
  });

  it("counts a click on a card in a DM", async () => {
    const team = await setUpOwners(platform, ["omar"]);
    await team.ask("olga", undefined, { dm: true });
    const copy = await team.sees(
      "",
      ({ channel, buttons }) => channel === "@omar" && buttons.length > 0,
    );
    await team.chat.click("omar", copy, "Approve");
    await team.becomes(copy, "Done");
    expect(team.read()).toContain("timeout: 60");
  });

  it("is asked again before each step starts", async () => {
    const { actions, runs, hooks } = flagActions();
    const team = await setUpOwners(platform, ["omar"], { actions });
    hooks.run = async () => void team.chat.setGroup("owners", ["ali"]);
    const calls = ["a", "b"].flatMap((flag) => call("flags_set", { flag }).calls);
    const card = await team.ask("olga", { calls });
    await team.cardAfter(() => team.chat.click("omar", card, "Approve"));
    await team.becomes(card, "needs approval that it does not have");
    expect(runs).toEqual(["a"]);
  });

  it("is read for a rule on the requester, and shown by whoami", async () => {
    const when = '!("owners" in requester.teams)';
    const policy = { rules: [{ id: "only", when, effect: "deny", message: "Owners only." }] };
    const team = await setUpOwners(platform, ["olga"], { policy });
    await team.ask("olga");
    await team.chat.slash("olga", "whoami");
    await team.whispered("olga", "Your teams: owners.");

    team.chat.setGroup("owners", []);
    team.moveClock(MINUTE);
    await team.chat.slash("olga", "run files.write path=a.txt content=a");
    await team.whispered("olga", "Owners only.");
    expect(await eventsOf(team, "intent.denied")).toMatchObject([
      { payload: { summary: expect.stringContaining("Owners only.") } },
    ]);
  });

  it("has nobody once the group is disabled or deleted", async () => {
    const team = await setUpOwners(platform, ["omar"]);
    const card = await team.ask("olga");
    team.chat.endGroup("owners");
    await team.chat.click("omar", card, "Approve");
    await team.whispered("omar", "on the team owners");
    expect(team.read()).toBe(APP_YAML);
  });

  it("keeps its last answer for an hour, over a restart, and then has nobody", async () => {
    const team = await setUpOwners(platform, ["omar", "ali"], { policy: byOwners(2) });
    const card = await team.ask("olga");
    await team.stop();
    team.chat.breakGroups(true);
    team.moveClock(55 * MINUTE);
    await team.start();
    await team.chat.click("omar", card, "Approve");
    await team.becomes(card, "1 of 2");
    team.moveClock(6 * MINUTE);
    await team.chat.click("ali", card, "Approve");
    await team.whispered("ali", "on the team owners");

    team.chat.breakGroups(false);
    await team.chat.click("ali", card, "Approve");
    await team.becomes(card, "Done");
    expect(await eventsOf(team, "vote.refused")).toHaveLength(1);
  });

  it.runIf(hasPostgres)(
    "tells the admins once of a failure that lasts, and of its end",
    async () => {
      const team = await setUpOwners(platform, ["omar"]);
      await minutePasses(team);
      team.chat.breakGroups(true);
      await minutePasses(team, 5);
      expect(await eventsOf(team, "team.unreadable")).toEqual([]);
      await minutePasses(team, 5);
      await minutePasses(team, 60);
      team.chat.breakGroups(false);
      await minutePasses(team);
      await team.sees("again.", ({ text }) => text.includes("can read"));
      expect(toldToAdmins(team)).toEqual([
        expect.stringMatching(
          /cannot read the .* of the team owners.*Its last answer holds until/s,
        ),
        expect.stringMatching(/can read the .* of the team owners again/),
      ]);
    },
  );

  it.runIf(hasPostgres)("is asked through the server by a shell, which has no bot", async () => {
    const team = await setUpOwners(platform, ["ali"]);
    await minutePasses(team, 0);
    team.chat.setGroup("owners", ["omar"]);
    await team.database.query("update team_sources set answered = '{}'");
    const { stdout } = await team.cli(["explain", "files.write", "path=a.txt", "content=a"]);
    expect(["ali", "omar"].filter((one) => mayApprove(team, { text: stdout }, one))).toEqual([
      "omar",
    ]);
  });

  it("is read by the doctor", async () => {
    const team = await setUpOwners(platform, ["omar"], { start: false });
    const ofTeams = async () =>
      JSON.parse((await team.cli(["doctor", "--json"])).stdout).filter(({ subject }) =>
        subject.startsWith("Teams"),
      );
    expect(await ofTeams()).toMatchObject([
      { level: "ok", message: expect.stringContaining(`owners: ${team.chat.account("omar")}.`) },
    ]);
    team.chat.breakGroups(true);
    expect(await ofTeams()).toMatchObject([{ level: "problem" }]);
  });

  it("is not asked about where no team names it", async () => {
    const project = ({ chat }) => ({
      teams: { owners: { people: [chat.account("omar")] } },
      policy: byOwners(),
    });
    const team = await setUpTeam({ platform, project });
    const card = await team.ask("olga");
    await team.chat.click("omar", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.chat.groupQuestions()).toBe(0);
  });
});

it("does not start a step whose voter leaves the team after the last question", async () => {
  const { actions, runs, hooks } = flagActions();
  const team = await setUpOwners(undefined, ["omar"], { actions });
  const card = await team.ask("olga", call("flags_set", { flag: "a" }));
  const { reached, release } = holdUp(hooks, "preview");
  await team.chat.click("omar", card, "Approve");
  await reached;
  team.chat.setGroup("owners", ["ali"]);
  team.moveClock(MINUTE);
  await team.chat.slash("ali", "whoami");
  await team.whispered("ali", "Your teams: owners.");
  release();
  await team.becomes(card, "needs approval that it does not have");
  expect(runs).toEqual([]);
});

it("tells the admins at once of a Slack app that lacks the scope", async () => {
  const team = await setUpOwners("slack", ["omar"], { start: false });
  team.chat.workspace.withheldScopes.add("usergroups:read");
  await team.start();
  const { text } = await team.sees("Add the scope usergroups:read");
  expect(text).toContain("It has nobody until it can be read again.");
});

describe("a team that is a calendar", () => {
  const NIGHT = Date.parse("2040-03-20T22:00+01:00");

  /** Omar is on call for another half hour, and then Ali. */
  async function setUpRota(settings, options = {}) {
    const handover = NIGHT + HOUR / 2;
    const feed = await startFeed(
      calendarOf(shift("omar", NIGHT - HOUR, handover), shift("ali", handover, NIGHT + 24 * HOUR)),
    );
    const project = ({ chat }) => {
      const emails = {
        "Omar@example.com": chat.account("omar"),
        "ali@example.com": chat.account("ali"),
      };
      const teams = { owners: { calendar: feed.url, emails } };
      return { adminChannel: chat.channel("admins"), teams, ...settings };
    };
    const team = await setUpTeam({
      project,
      env: { ROTA_URL: feed.url },
      ...options,
      start: false,
    });
    team.moveClock(NIGHT - Date.now());
    await team.start();
    return { team, feed };
  }

  it("approves at night, as the manual's recipe says", async () => {
    const manual = readFileSync(new URL("../../docs/reference/teams.md", import.meta.url), "utf8");
    const { team } = await setUpRota(parse(/```yaml\n(.*?)```/s.exec(manual)[1]));
    const card = await team.ask("olga");
    expect(card.text).toContain("At night, whoever is on call decides.");
    for (const person of ["ada", "ali"]) {
      await team.chat.click(person, card, "Approve");
      await team.whispered(person, "on the team on-call");
    }
    await team.chat.slash("omar", "whoami");
    await team.whispered("omar", "on-call (on call now)");
    await team.chat.click("omar", card, "Approve");
    await team.becomes(card, "Done");

    team.moveClock(11 * HOUR);
    const byDay = await team.cardAfter(() =>
      team.chat.say({ from: "olga", text: "/run files.write path=a.txt content=a" }),
    );
    await team.chat.click("olga", byDay, "Approve");
    await team.becomes(byDay, "Done");
  });

  it("keeps a vote that was cast on shift, and hands over on time while the feed is down", async () => {
    const { team, feed } = await setUpRota({ policy: byOwners(2) }, { platform: "slack" });
    const card = await team.ask("olga");
    await team.chat.click("omar", card, "Approve");
    await team.becomes(card, "1 of 2");
    feed.reply = "hang";
    team.moveClock(45 * MINUTE);
    expect(await team.chat.click("ali", card, "Approve")).toBe(true);
    await team.becomes(card, "Done");
    expect((await eventsOf(team, "team.changed")).map(({ payload }) => payload)).toMatchObject([
      { joined: ["omar@example.com"], left: [] },
      { joined: ["ali@example.com"], left: ["omar@example.com"] },
    ]);
    expect(await eventsOf(team, "vote.cast")).toMatchObject([
      { payload: { voter: { onCall: ["owners"] } } },
      { payload: { voter: { onCall: ["owners"] } } },
    ]);
  });

  it.skipIf(!hasPostgres)("counts no vote from before the shift, and takes it again", async () => {
    const anybody = { id: "anybody", effect: "approve", approvers: { role: "operator" } };
    const { team } = await setUpRota(
      { policy: { rules: [anybody, ...byOwners().rules] } },
      { platform: "slack" },
    );
    const card = await team.ask("olga");
    await team.chat.click("ali", card, "Approve");
    await team.becomes(card, "Approved by");
    await minutePasses(team, 45);
    await team.chat.click("ada", card, "Approve");
    await team.whispered("ada", "It needs an operator on the team owners");
    expect((await team.chat.openHome("ali")).text).toContain("timeout 30 → 60");
    expect(team.read()).toBe(APP_YAML);

    await team.chat.click("ali", card, "Approve");
    await team.becomes(card, "Done");
  });

  it("follows an override that was made a moment before the click", async () => {
    const { team, feed } = await setUpRota({ policy: byOwners() });
    const card = await team.ask("olga");
    feed.reply = { body: calendarOf(shift("ali", NIGHT - HOUR, NIGHT + HOUR)) };
    await team.chat.click("omar", card, "Approve");
    await team.whispered("omar", "on the team owners");
    await team.chat.click("ali", card, "Approve");
    await team.becomes(card, "Done");
    expect(await eventsOf(team, "vote.refused")).toHaveLength(1);
  });

  it.runIf(hasPostgres)(
    "names the next shift on an open card, and keeps the address out of everything",
    async () => {
      const { team, feed } = await setUpRota({ policy: byOwners() });
      const card = await team.ask("olga");
      expect(mayApprove(team, card, "ali")).toBe(false);
      await minutePasses(team, 31);
      await eventually(() => mayApprove(team, card, "ali") && !mayApprove(team, card, "omar"));

      feed.reply = { body: calendarOf([feed.url.replace(":", "").replace(":", "")]) };
      await minutePasses(team, 61);
      await team.sees("cannot read the calendar of the team owners");
      await team.chat.click("ali", card, "Approve");
      await team.whispered("ali", "on the team owners");

      team.write("../sayso.yaml", team.read("../sayso.yaml").replace(feed.origin, "ftp://host"));
      await team.sees("was saved with a mistake");
      team.write("../sayso.yaml", team.read("../sayso.yaml").replace("ftp://host", feed.origin));
      await team.sees("loads again");

      const { query } = team.database;
      const stored = [];
      for (const { name } of await query(
        "select tablename as name from pg_tables where schemaname = current_schema()",
      ))
        stored.push(await query(`select * from ${name}`));
      const doctor = await team.cli(["doctor"]);
      const everything = JSON.stringify([stored, team.logs, team.chat.posts, doctor]);
      expect(everything).toContain("omar@example.com");
      expect(everything).not.toContain(FEED_KEY);
    },
  );

  it("finds a person by their login's email, only if that is verified", async () => {
    const onCall = ["omar", "olga"].map((one) => shift(one, Date.now() - HOUR, Date.now() + HOUR));
    const feed = await startFeed(calendarOf(...onCall));
    const people = {
      omar: { userinfo: { email: "Omar@Example.com", email_verified: true } },
      olga: { userinfo: { email: "olga@example.com", email_verified: false } },
    };
    const team = await setUpSso({
      people,
      project: () => ({ teams: { owners: { calendar: feed.url } } }),
    });
    for (const person of Object.keys(people)) await team.link(person);
    expect(await team.command("omar", "whoami")).toContain("Your teams: owners (on call now).");
    expect(await team.command("olga", "whoami")).not.toContain("Your teams");
  });

  it("is matched by the doctor", async () => {
    const [from, until] = [Date.now() - HOUR, Date.now() + HOUR];
    const titled = [...shift("", from, until).slice(0, 2), "SUMMARY:Omar Núñez"];
    const feed = await startFeed(
      calendarOf(titled, shift("sam", from, until), shift("new", from, until), ["SUMMARY:Odd"]),
    );
    const emails = { "omar núñez": "slack:U0OMAR", "sam@example.com": "slack:U0SAM" };
    const project = () => ({ teams: { owners: { calendar: feed.url, emails } } });
    const team = await setUpTeam({ project, start: false });
    const { stdout } = await team.cli(["doctor"]);
    expect(stdout).toContain("Now in the calendar of the team owners: slack:U0OMAR.");
    expect(stdout).toContain('these match nobody who has a role: "new@example.com".');
    expect(stdout).toContain("no role for sam@example.com.");
    expect(stdout).toContain('"Odd" has no start.');
  });
});

// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a workflow's expressions look like that.
import { describe, expect, it } from "vitest";
import { setUpTwoProjects } from "../../support/admin.ts";
import { hasPostgres } from "../../support/database.ts";
import { writeInto } from "../../support/executable.ts";
import { edit, eventually } from "../../support/team.ts";
import { expectSound, hasChromium, signIn, useChromium } from "./rig.ts";

const { newPage } = useChromium();
const OPS = "/console/p/ops";
const MARKUP = "</text></svg><img src=x>";

const WORKFLOW = `description: Raise the retries of each service
inputs: { services: { type: list, items: string } }
steps:
  - for: service
    in: inputs.services
    steps:
      - { id: config, action: files.read, input: { path: "\${{ service }}.yaml" } }
      - if: service != "app"
        then:
          - { action: files.edit, input: { path: other.yaml, old: a, new: b } }
        else:
          - { action: files.edit, input: { path: app.yaml, old: "retries: 3", new: "retries: 5" } }
  - post: "${MARKUP}"
`;

const seqsIn = ({ text }) => [...text.matchAll(/>#(\d+)</g)].map(([, seq]) => Number(seq));
const linkIn = ({ text }, label) =>
  new RegExp(`href="([^"]+)">${label}<`).exec(text)?.[1].replaceAll("&amp;", "&");
const wordsOf = ({ text }) => text.replace(/<[^>]+>/g, " ").replace(/\s+/g, " ");

/** Checks pages in the browser, with the session of a client. */
async function browserFor(team, client) {
  if (!hasChromium) return async () => {};
  const page = await newPage();
  const [name, value] = client.cookies.get("sayso_session").split("=");
  await page.context().addCookies([{ name, value, url: team.url }]);
  return async (path, shot) => {
    await page.goto(team.url + path);
    expect(await page.locator("main img").count()).toBe(0);
    await expectSound(page, shot);
  };
}

describe.skipIf(!hasPostgres)("the console", () => {
  it("lets an admin filter, page, follow, export and verify the audit log, and nobody else", async () => {
    const team = await setUpTwoProjects({ project: () => ({ timezone: "Pacific/Kiritimati" }) });
    const { chat, json, database } = team;
    const card = await team.ask("olga", edit("timeout: 30", "timeout: 60"), { text: "=raise it" });
    const [[{ id }]] = await json("pending");
    await chat.slash("olga", `edit ${id} new="timeout: 90"`);
    await team.becomes(card, "timeout: 90");
    await chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    await team.propose("omar", `files.write path=b.txt content="${MARKUP}"`);
    await team.propose("dev", "files.write path=c.txt content=theirs", "data");
    const [, done, open] = await json("audit report");
    const [theirs] = await json("audit report", "data");
    const [ada, vic] = [await signIn(team, "ada"), await signIn(team, "vic")];
    const audit = (rest = "") => ada.get(`${OPS}/audit${rest}`);
    const look = await browserFor(team, ada);

    for (const [name, value] of [
      ["person", "Omar"],
      ["action", "files.e*"],
      ["outcome", "stale"],
      ["origin", "command"],
    ]) {
      const wanted = (await json(`audit log --${name} ${value}`)).map(({ seq }) => seq).reverse();
      expect(wanted.length).toBeGreaterThan(0);
      expect(seqsIn(await audit(`?${name}=${value}&until=`))).toEqual(wanted);
    }
    // At any moment, these two zones are on different dates.
    const today = (timeZone) => new Date().toLocaleDateString("sv", { timeZone });
    expect(seqsIn(await audit(`?since=${today("Pacific/Kiritimati")}`))).not.toEqual([]);
    expect((await audit(`?until=${today("Etc/GMT+12")}`)).text).toContain("No event matches");
    for (const [query, why] of Object.entries({
      "outcome=suceeded": "Did you mean",
      "since=2026-02-30": "is not a time",
      "since=1d&until=2d": "Since is later than Until",
      "person=%00": "has nobody called",
      "colour=red": "There is no filter",
      "older=-1": "takes an event",
    })) {
      expect(await audit(`?${query}`)).toMatchObject({
        status: 400,
        text: expect.stringContaining(why),
      });
    }

    expect(wordsOf(await audit(`/intents/${done.intent}`))).toMatch(
      /Edited by Olga.*Approved by Olga.*=raise it.*\+timeout: 60.*proposal.edited.*\+timeout: 90.*vote.cast.*intent.succeeded/,
    );
    expect((await audit(`/intents/${open.intent}`)).text).not.toContain(MARKUP);
    expect((await audit(`/intents/${theirs.intent}`)).status).toBe(404);
    expect((await ada.get(`/console/p/data/audit/intents/${theirs.intent}`)).status).toBe(404);

    const report = await audit("/report?format=jsonl&outcome=succeeded");
    expect(JSON.parse(report.text)).toEqual(done);
    const csv = await audit("/log?format=csv&person=olga");
    expect(csv.headers.get("content-disposition")).toMatch(/^attachment; .*\.csv"$/);
    expect(csv.text).toContain("'=raise it");
    expect(csv.text).not.toContain(chat.account("omar"));
    expect((await audit("/log?format=csv&since=soon")).status).toBe(400);

    await vic.get(`${OPS}/overview`);
    for (const path of ["", `/intents/${done.intent}`, "/log?format=csv"]) {
      expect((await vic.get(`${OPS}/audit${path}`)).status).toBe(403);
    }
    expect((await vic.post(`${OPS}/audit/verify`)).status).toBe(403);
    const reads = (await json("audit log --type command.*")).map(
      ({ type, actor, payload }) => `${type} ${actor} ${payload.summary}`,
    );
    const exported = "/audit log --person=olga --format=csv (in the console)";
    expect(reads).toContain(`command.used ${chat.account("ada")} ${exported}`);
    expect(reads.at(-1)).toContain(`command.refused ${chat.account("vic")}`);

    const shows = (text) => eventually(async () => (await audit()).text.includes(text));
    expect((await audit()).text).toContain("Not verified");
    await ada.post(`${OPS}/audit/verify`);
    await shows("Intact up to event");
    expect((await audit()).text).toMatch(/Not checked: \d+ newer event/);
    await look(`${OPS}/audit?action=files.*`, "audit");
    await look(`${OPS}/audit/intents/${done.intent}`, "story");
    await look(`${OPS}/audit?action=nothing`, "audit-empty");

    await database.query(`insert into audit_pending (project, type, actor, payload)
      select 'ops', 'test', 'local:many', '{}' from generate_series(1, 70)`);
    const newest = await audit("?person=local:many");
    const older = await ada.get(linkIn(newest, "Older"));
    expect(new Set([...seqsIn(newest), ...seqsIn(older)]).size).toBe(70);
    expect(linkIn(older, "Older")).toBeUndefined();
    expect(seqsIn(await ada.get(linkIn(older, "Newer")))).toEqual(seqsIn(newest));

    await json("project archive");
    await expect.poll(() => json("project purge --confirm ops")).toMatchObject([{ purged: true }]);
    expect((await audit("?outcome=succeeded")).text).toContain("Erased in a purge");
    expect(seqsIn(await audit("?action=files.*"))).toEqual([]);
    expect(wordsOf(await audit(`/intents/${done.intent}`))).toContain("An erased intent Succeeded");

    await database.query(
      "set session_replication_role = replica; update audit_events set actor = 'x' where seq = 2",
    );
    await ada.post(`${OPS}/audit/verify`);
    await shows("broken at event 2: its fields were changed");
  }, 120_000);

  it("gives an overview of what each person may see, with a run's progress on its graph", async () => {
    const rules = [{ id: "free", actions: ["workflow.save", "schedule.create"], effect: "allow" }];
    const policy = { rules, limits: { dailyBudget: 20 } };
    const team = await setUpTwoProjects({ project: () => ({ policy }) });
    const { chat, json, database } = team;
    const [ada, vic] = [await signIn(team, "ada"), await signIn(team, "vic")];
    const look = await browserFor(team, ada);
    const empty = wordsOf(await ada.get(`${OPS}/overview`));
    expect(empty).toMatch(/No intents.*No approvals.*No schedules.*No workflows.*No load errors/);
    await look(`${OPS}/overview`, "overview-empty");

    writeInto(team.folder, "actions/broken.ts", "export default {{");
    const card = await team.ask("olga");
    await chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    const saved = JSON.stringify({ name: "raise", yaml: WORKFLOW });
    await chat.say({ from: "olga", text: `/run workflow.save ${saved}` });
    await team.sees("raise is saved");
    await chat.say({
      from: "olga",
      text: '/run schedule.create name=yearly cron=@yearly prompt="Hi"',
    });
    await eventually(async () => (await json("schedules"))[0].length > 0);
    await team.cardAfter(() =>
      chat.say({ from: "olga", text: '/workflows run raise services=["app"]' }),
    );
    await database.query(`insert into runs
      (id, project, source, origin, account, place, task, quiet, status, note, request_id, created_at)
      select 'r1', project, id, '{}', owner, place, '{"prompt":"\\u0000"}', false, 'failed', 'No answer', '', now()
      from schedules`);
    await eventually(async () => (await ada.get(`${OPS}/overview`)).text.includes("broken.ts:1"));

    const [usage] = await json("usage");
    const overview = wordsOf(await ada.get(`${OPS}/overview?days=7`));
    expect(overview).toContain(`${usage.intents} intents, by the day`);
    expect(overview).toContain("1 approved intent, from card to last vote");
    expect(overview).toContain(`${usage.cost} of 20 today`);
    expect(overview).toMatch(/yearly.* 1 Jan \d{4}.* Failed .*No answer/);
    const theirs = wordsOf(await vic.get(`${OPS}/overview`));
    expect(theirs).toMatch(/yearly.*raise.*Under way.*files.edit/);
    expect(theirs).not.toMatch(/dailyBudget|broken.ts|by outcome/);
    expect((await ada.get(`${OPS}/overview?days=8`)).status).toBe(400);

    const graph = `${OPS}/overview/workflows/raise`;
    const page = await vic.get(graph);
    expect(page.text).not.toContain(MARKUP);
    const states = [...page.text.matchAll(/class="state"[^>]*>. ([^<]+)/g)].map(([, one]) => one);
    expect(states).toEqual([
      "Under way",
      "Done",
      "Under way",
      "Not reached",
      "Waiting",
      "Not reached",
    ]);
    await look(`${OPS}/overview`, "overview");
    await look(graph, "workflow");

    const [run] = await database.query(`update runs set
      place = (place::jsonb || '{"direct":true}')::json where id <> 'r1' returning id`);
    expect((await vic.get(`${graph}?run=${run.id}`)).status).toBe(404);
    expect((await vic.get(graph)).text).not.toContain(run.id);
    expect((await ada.get(`${graph}?run=${run.id}`)).status).toBe(200);
    expect((await ada.get(`${OPS}/overview/workflows/none`)).status).toBe(404);
  }, 120_000);
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { defineAction, z } from "../../../src/index.ts";
import { skipPauses, travelTo, wakeJobs } from "../../support/clock.ts";
import { hasPostgres } from "../../support/database.ts";
import { writeInto } from "../../support/executable.ts";
import { flagActions } from "../../support/flags.ts";
import { call, eventually, setUpTeam } from "../../support/team.ts";

const WEEKDAYS = { name: "report", cron: "0 9 * * 1-5" };
const SET_FLAG = { ...WEEKDAYS, action: "flags.set", input: { flag: "beta" } };
const nineOn = (day) => `2037-03-${day}T08:00:01Z`;

/** It is noon on Thursday 5 March 2037 in Berlin, and Olga has had a schedule approved. */
async function teamWithSchedule(input, { project = () => ({}), ...options } = {}) {
  const settings = (team) => ({ timezone: "Europe/Berlin", ...project(team) });
  const team = await setUpTeam({ ...options, project: settings });
  await travelTo(team, "2037-03-05T11:00:00Z");
  const card = await team.ask("olga", call("schedule_create", input));
  const shown = card.text;
  await team.chat.click("olga", card, "Approve");
  await team.sees("Done.");
  const history = async () =>
    (await team.shell(["schedules", "history", input.name]))[0]
      .map(({ status }) => status)
      .reverse();
  const runs = () => team.database.query("select status from runs order by created_at");
  const settlesAs = (...expected) =>
    expect.poll(async () => (await runs()).map(({ status }) => status)).toEqual(expected);
  return { team, card, shown, history, settlesAs };
}

describe.skipIf(!hasPostgres)("a schedule", () => {
  it("shows when and where it will run, posts its report, and can stay silent", async () => {
    const input = { ...WEEKDAYS, prompt: "Report on app.yaml.", quiet: true };
    const { team, shown, settlesAs } = await teamWithSchedule(input, { platform: "discord" });
    expect(shown).toContain(
      "in Europe/Berlin: Fri 2037-03-06 09:00, Mon 2037-03-09 09:00, Tue 2037-03-10 09:00",
    );
    expect(shown).toContain(`destination: ${team.chat.channel("ops")}`);

    team.model.script(
      call("files_read", { path: "app.yaml" }),
      "The timeout is 30.",
      "NOTHING_TO_REPORT.",
    );
    await travelTo(team, nineOn("06"));
    const report = await team.sees("The timeout is 30.");
    expect([report.channel, report.thread]).toEqual(["ops", undefined]);
    await settlesAs("succeeded");
    await travelTo(team, nineOn("09"));
    await settlesAs("succeeded", "succeeded");
    expect(team.model.requests.at(-1).last.text).toContain("Report on app.yaml.");

    const read = (await team.audit()).find(({ payload }) => payload.action === "files.read");
    expect(read).toMatchObject({
      actor: team.chat.account("olga"),
      payload: { origin: { kind: "schedule", name: "report" } },
    });
    await team.stop();
    expect(team.chat.posts.at(-1).text).toBe("The timeout is 30.");
  });

  it("posts a card for a write, adds no more while that waits, and says what expired", async () => {
    const { actions, runs } = flagActions({ risk: "destructive" });
    const project = () => ({ policy: { expiresAfter: "6d", remindAfter: "never" } });
    const { team, shown, history, settlesAs } = await teamWithSchedule(SET_FLAG, {
      actions,
      project,
    });
    expect(shown).toContain("Each run will ask for approval from an admin other than Olga.");

    const first = await team.cardAfter(() => travelTo(team, nineOn("06")));
    expect(first.text).toContain("through the schedule report");
    await travelTo(team, nineOn("09"));
    await team.sees("was skipped");
    await travelTo(team, nineOn("10"));
    await settlesAs("active", "skipped", "skipped");
    await team.chat.click("ada", first, "Approve");
    await team.becomes(first, "Done");
    await settlesAs("succeeded", "skipped", "skipped");
    expect(runs).toEqual(["beta"]);

    await team.cardAfter(() => travelTo(team, nineOn("11")));
    await team.chat.slash("olga", "schedules pause report");
    await team.whispered("olga", "is paused");
    await travelTo(team, nineOn("18"));
    await team.sees("expired, since nobody approved it");
    expect(await history()).toEqual(["succeeded", "skipped", "skipped", "expired"]);
    expect(team.chat.posts.filter(({ text }) => text.includes("was skipped"))).toHaveLength(1);
  });

  const READ = {
    name: "read",
    cron: "*/5 * * * *",
    action: "files.read",
    input: { path: "app.yaml" },
  };

  it("fires once across replicas, and once for all the ticks that it missed", async () => {
    const { team, shown, settlesAs } = await teamWithSchedule(READ);
    expect(shown).toContain("No run asks for approval.");
    await team.stop();
    await team.database.query(
      `insert into pgboss.job (name, data)
       select 'common', jsonb_build_object('queue', 'schedule', 'key', id)
       from schedules, generate_series(1, 5)`,
    );
    await travelTo(team, "2037-03-08T11:02:00Z");
    await Promise.all([team.start(), team.start()]);
    await team.sees("timeout: 30");
    await wakeJobs(team);
    await settlesAs("succeeded");
    const [[{ nextAt }]] = await team.shell(["schedules"]);
    expect(nextAt).toBe("2037-03-08T11:05:00.000Z");
  });

  it("pauses when its owner loses access, and an admin can transfer it", async () => {
    const { actions, runs } = flagActions();
    const rules = [
      { id: "second", actions: "flags.set", effect: "approve", approvers: { role: "operator" } },
    ];
    const { team } = await teamWithSchedule(SET_FLAG, {
      actions,
      project: () => ({ policy: { rules } }),
    });
    await team.reconfigure({ members: team.members({ olga: "viewer" }), policy: { rules } });
    await travelTo(team, nineOn("06"));
    await team.sees("Olga is not an operator for flags.set", ({ channel }) => channel === "@ada");
    for (const [from, words, answer] of [
      ["olga", "resume report", "could not run"],
      ["omar", "delete report", "Only its owner"],
      ["ada", "transfer report olga", "could not run"],
      ["ada", `transfer report ${team.chat.account("omar")}`, "is transferred"],
    ]) {
      await team.chat.slash(from, `schedules ${words}`);
      await team.whispered(from, answer);
    }

    // Whoever wrote it, or set it off, is no second person for it.
    await team.reconfigure({ policy: { rules } });
    const card = await team.cardAfter(() => team.chat.slash("ali", "schedules run report"));
    expect(card.text).toMatch(/Asked by Omar.*through the schedule report/);
    for (const author of ["olga", "ali"]) {
      await team.chat.click(author, card, "Approve");
      await team.whispered(author, "cannot approve your own");
    }
    await team.chat.slash("omar", "schedules delete report");
    await team.whispered("omar", "is deleted");
    expect([runs, await team.shell(["schedules"])]).toEqual([[], [[]]]);
  });

  it("lets no earlier owner confirm with its new owner's role, and follows its channel out", async () => {
    const { actions, runs } = flagActions({ risk: "destructive" });
    const { team } = await teamWithSchedule(SET_FLAG, { actions });
    await team.chat.slash("ada", "schedules transfer report");
    await team.whispered("ada", "is transferred");
    const card = await team.cardAfter(() => travelTo(team, nineOn("06")));
    await team.chat.click("olga", card, "Approve");
    await team.whispered("olga", "It needs Ada or an admin");
    expect(runs).toEqual([]);

    await team.reconfigure({ channels: [team.chat.channel("elsewhere")] });
    await travelTo(team, nineOn("09"));
    await team.sees("not one of this project's channels", ({ channel }) => channel === "@ada");
  });

  it("with a prompt ends when its card expires or its job is cancelled, and asks no more", async () => {
    const { team, settlesAs } = await teamWithSchedule(
      { ...WEEKDAYS, prompt: "Set it." },
      flagActions(),
    );
    team.model.respondWith(() => call("flags_set", { flag: "beta" }));
    const cancelled = await team.cardAfter(() => travelTo(team, nineOn("06")));
    const [[job]] = await team.shell(["jobs"]);
    await team.chat.slash("ada", `jobs cancel ${job.id}`);
    await team.becomes(cancelled, "cancelled its job");

    await team.cardAfter(() => travelTo(team, nineOn("09")));
    await team.shell(["schedules", "pause", "report"]);
    await travelTo(team, nineOn("11"));
    await settlesAs("cancelled", "expired");
    await team.stop();
    expect(team.chat.posts.filter(({ buttons }) => buttons.includes("Approve"))).toEqual([]);
  });

  it("keeps its tick while its project is out of the file", async () => {
    const { team } = await teamWithSchedule({ name: "tea", at: "2037-03-05 16:00", text: "Tea." });
    const settings = readFileSync(join(team.folder, "sayso.yaml"), "utf8");
    await team.stop();
    writeInto(team.folder, "sayso.yaml", "projects: { other: {} }");
    await travelTo(team, nineOn("06"));
    await team.start();
    const soon =
      "select from pgboss.job where data->>'queue' = 'schedule' and state = 'created' and start_after > now() + interval '30 seconds'";
    await eventually(async () => (await team.database.query(soon)).length > 0);

    await team.stop();
    writeInto(team.folder, "sayso.yaml", settings);
    await wakeJobs(team);
    await team.start();
    expect((await team.sees("From the schedule tea")).text).toContain("Tea.");
  });

  it("ends as its card did, even if the model is away to hear of it", async () => {
    const { team, settlesAs } = await teamWithSchedule(
      { ...WEEKDAYS, prompt: "Set it." },
      { platform: "slack", ...flagActions() },
    );
    team.model.script(call("flags_set", { flag: "beta" }));
    team.model.respondWith(() => ({ status: 503, headers: { "retry-after-ms": "1" } }));
    const card = await team.cardAfter(() => travelTo(team, nineOn("06")));
    await team.chat.click("olga", card, "Cancel");
    await settlesAs("cancelled");
  });

  it("succeeds when somebody has made its change while its card waited", async () => {
    const input = { ...WEEKDAYS, action: "files.write", input: { path: "a", content: "x" } };
    const { team, settlesAs } = await teamWithSchedule(input);
    const card = await team.cardAfter(() => travelTo(team, nineOn("06")));
    team.write("a", "x");
    await team.chat.click("olga", card, "Approve");
    await settlesAs("succeeded");
  });

  it("retries a passing fault, is given up once, and can be retried by hand", async () => {
    let calls = 0;
    const run = () => {
      calls += 1;
      if (calls <= 5) throw new Error("connection reset");
      return "All well.";
    };
    const actions = [
      defineAction({
        name: "probe",
        description: "Probe.",
        risk: "read",
        input: z.object({}),
        run,
      }),
    ];
    const input = { name: "probe", at: "2037-03-05 12:30", action: "probe" };
    const { team, history } = await teamWithSchedule(input, { actions });
    await travelTo(team, "2037-03-05T11:30:00Z");
    const given = () => team.chat.posts.filter(({ text }) => text.includes("was given up"));
    await skipPauses(team, () => given().length > 0);
    expect(given()[0].text).toContain("connection reset");

    const [[job]] = await team.shell(["jobs"]);
    expect([job.status, calls]).toEqual(["dead", 5]);
    const deadLetters = () =>
      team.database.query("select data from pgboss.job where name = 'dead'");
    expect(await deadLetters()).toMatchObject([{ data: { key: job.id } }]);
    await team.chat.slash("ada", `jobs retry ${job.id}`);
    await team.sees("All well.");
    expect(await deadLetters()).toEqual([]);
    expect([given().length, await history()]).toEqual([1, ["succeeded"]]);
  });

  it("goes on after the model was away, without repeating a step that ran", async () => {
    const { actions, runs } = flagActions();
    const project = () => ({
      policy: { rules: [{ id: "free", actions: "flags.set", effect: "allow" }] },
    });
    const { team, settlesAs } = await teamWithSchedule(
      { ...WEEKDAYS, prompt: "Set the flag." },
      { platform: "slack", actions, project },
    );
    team.model.script(call("flags_set", { flag: "beta" }));
    const away = { status: 503, headers: { "retry-after-ms": "1" } };
    team.model.respondWith(({ last }) =>
      last.text.includes("cut short") ? "The flag is set." : away,
    );
    await travelTo(team, nineOn("06"));
    await skipPauses(team, () => team.chat.posts.some(({ text }) => text === "The flag is set."));
    await settlesAs("succeeded");
    expect(runs).toEqual(["beta"]);
  });

  it("is refused, with the reason, if it could never run", async () => {
    const config = ({ chat }) => ({ projects: { hr: { channels: [chat.channel("hr")] } } });
    const team = await setUpTeam({ config });
    for (const [words, why] of [
      ['cron="0 9 * *" text=hi', "not a cron line"],
      ['cron="0 9 * * *" timezone=Mars/Olympus text=hi', "not a time zone"],
      ["at=2020-01-01T09:00 text=hi", "must be in the future"],
      ["at=tomorrow text=hi", "not a date and time"],
      ["cron=@daily text=hi prompt=hi", "exactly one of"],
      ["cron=@daily action=files.raed", 'Did you mean "files.read"'],
      ["cron=@daily action=files.read", "path: required"],
      [
        `cron=@daily text=hi channel=${team.chat.channel("hr")}`,
        "not one of this project's channels",
      ],
    ]) {
      await team.chat.slash("olga", `run schedule.create name=x ${words}`);
      await team.whispered("olga", why);
    }
    expect(team.chat.posts).toEqual([]);
  });
});

describe("a reminder", () => {
  it("returns to its thread at a real tick, on the embedded database", async () => {
    const rules = [{ id: "free", actions: "schedule.create", effect: "allow" }];
    const team = await setUpTeam({ database: "embedded", project: () => ({ policy: { rules } }) });
    team.model.respondWith(({ last }) => {
      const at = new Date(Date.now() + 3000).toISOString();
      return last.text.includes("remind me")
        ? call("schedule_create", { name: "tea", at, text: "Tea @everyone" })
        : "Will do.";
    });
    const { thread } = await team.chat.say({ from: "olga", text: "remind me" });
    expect((await team.sees("Tea @everyone")).thread).toBe(thread);
    expect(await team.shell(["schedules"])).toEqual([[]]);
  });
});

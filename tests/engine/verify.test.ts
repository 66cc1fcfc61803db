import { describe, expect, it } from "vitest";
import { testAction } from "../../src/testing.ts";
import { clientOf } from "../http/api/client.ts";
import { cardId, signIn, wordsOf } from "../http/console/rig.ts";
import { wakeJobs } from "../support/clock.ts";
import { hasPostgres } from "../support/database.ts";
import { writeInto } from "../support/executable.ts";
import { flagActions } from "../support/flags.ts";
import { call, edit, eventually, setUpTeam, together } from "../support/team.ts";

const undo = ({ flag }, { changes: [{ before }] }) => [
  { action: "flags.set", input: { flag, percent: Number(before) } },
];
const set = (flag, percent = 50) => call("flags_set", { flag, percent });

/** `flags.set`, whose check answers what `health` holds for the flag, and is pending otherwise. */
function checkedFlags(more = {}) {
  const health = new Map();
  const looks = [];
  function verify({ flag }, context) {
    looks.push({ flag, ...context });
    const found = health.get(flag) ?? { status: "pending", detail: "0 of 6 ready" };
    if (found instanceof Error) throw found;
    return found;
  }
  return { ...flagActions({ undo, verify, verifyEvery: 20, ...more }), health, looks };
}

const heard = (team) => JSON.stringify(team.model.requests.at(-1)).replaceAll("\\", "");

describe("A change with a check", () => {
  it("is recorded as run at once, and then says whether it is healthy", async () => {
    const { actions, health } = checkedFlags();
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", set("beta"));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "0 of 6 ready");
    expect(card.text).toContain("Applied, checking");
    expect(card.buttons).toEqual(["Undo"]);
    expect((await team.auditTypes()).at(-1)).toBe("intent.succeeded");
    expect(team.model.requests).toHaveLength(1);

    health.set("beta", { status: "healthy", detail: "6 of 6 ready" });
    await team.becomes(card, "Done: it is healthy");
    await team.sees("Done.", ({ thread }) => thread === card.thread);
    expect(card.text).toContain("6 of 6 ready");
    expect(heard(team)).toMatch(/"health":"checking".*"health":"healthy"/);

    // Bad news does not wait for the card's other steps.
    health.set("dark", { status: "unhealthy", detail: "CrashLoopBackOff" });
    const second = await team.ask("olga", together(set("slow"), set("dark")));
    await team.chat.click("olga", second, "Approve");
    await team.becomes(second, "Applied, but not healthy");
    expect(second.text).toMatch(/Check stopped.*slow[\s\S]*Not healthy.*dark.*CrashLoopBackOff/);
    expect(second.buttons).toEqual(["Undo"]);
    const notice = await team.sees("To reverse it", ({ thread }) => thread === second.thread);
    expect(notice.text).toContain("CrashLoopBackOff");
    expect(team.chat.pings).toEqual(["olga in ops"]);
    await team.sees("Done.", ({ thread }) => thread === second.thread);
    expect(heard(team)).toMatch(/"status":"succeeded","health":"unhealthy".*CrashLoopBackOff/);
    const types = await team.auditTypes();
    expect(types.filter((type) => type.startsWith("verify."))).toEqual([
      "verify.healthy",
      "verify.stopped",
      "verify.unhealthy",
    ]);
    expect((await team.shell(["audit", "report"])).at(-1)).toMatchObject({
      outcome: "succeeded",
      health: "unhealthy",
      healthDetail: "CrashLoopBackOff",
    });
  });
});

describe("A check", () => {
  it.skipIf(!hasPostgres)(
    "outlasts a restart, holds no lease between looks, and looks once more when time is up",
    async () => {
      const { actions, health, looks, runs } = checkedFlags({ verifyEvery: 3_600_000 });
      const team = await setUpTeam({ actions });
      const card = await team.ask("olga", set("beta"));
      await team.chat.click("olga", card, "Approve");
      await team.becomes(card, "0 of 6 ready");
      const leases = "select from leases where name like 'verify:%'";
      await eventually(async () => (await team.database.query(leases)).length === 0);
      await team.stop();

      health.set("beta", new Error("connection refused"));
      team.moveClock(301_000);
      await wakeJobs(team);
      await team.start();
      await team.becomes(card, "Gave up after 5 minutes: The check failed: connection refused");
      expect(runs).toEqual(["beta"]);
      expect(looks).toHaveLength(2);
      expect(looks[1].changes).toEqual([{ target: "flag:beta", before: "0", after: "50" }]);
      expect(looks[1].elapsed).toBeGreaterThan(300_000);
    },
  );

  it.skipIf(!hasPostgres)(
    "is stopped, and so sets off no rollback, if its action is gone when time is up",
    async () => {
      const { actions } = checkedFlags({ verifyEvery: 3_600_000 });
      const team = await setUpTeam({ actions });
      const card = await team.ask("olga", set("beta"));
      await team.chat.click("olga", card, "Approve");
      await team.becomes(card, "0 of 6 ready");
      await team.stop();
      actions.pop();
      team.moveClock(301_000);
      await wakeJobs(team);
      await team.start();
      await team.becomes(card, "flags.set no longer has a check.");
      expect(card.text).toContain("Applied, and not checked to the end");
    },
  );

  it("is made of what ran, though a later step fails or goes stale", async () => {
    const { actions, health, hooks } = checkedFlags();
    const team = await setUpTeam({ actions });
    hooks.run = async (flag) => {
      if (flag === "bad") throw new Error("It broke.");
      if (flag === "dark") team.write("app.yaml", `# Moved.\n${team.read("app.yaml")}`);
    };
    const failed = await team.ask("olga", together(set("beta"), set("bad")));
    await team.chat.click("olga", failed, "Approve");
    await team.becomes(failed, "0 of 6 ready");
    await team.sees("Done.", ({ thread }) => thread === failed.thread);
    expect(heard(team)).toContain('"status":"failed","health":"checking"');

    health.set("beta", { status: "unhealthy", detail: "CrashLoopBackOff" });
    await team.becomes(failed, "Not healthy");
    expect(failed.text).toContain("Failed");
    expect(failed.buttons).toEqual(["Undo"]);
    await team.sees("Applied in part");
    expect(team.chat.pings).toEqual(["olga in ops"]);
    team.model.script({ text: "It crashes." });
    await team.chat.say({ from: "olga", thread: failed.thread, text: "How is it?" });
    await team.sees("It crashes.");
    expect(heard(team)).toMatch(/"health":"unhealthy".*CrashLoopBackOff/);

    // It does not wait for a vote on the fresh card.
    health.set("dark", { status: "healthy", detail: "6 of 6 ready" });
    const stale = await team.ask("olga", together(set("dark"), edit("timeout: 30", "timeout: 60")));
    const fresh = await team.cardAfter(() => team.chat.click("olga", stale, "Approve"));
    await team.becomes(stale, "6 of 6 ready");
    expect(stale.text).toContain("Stale");
    expect(fresh.buttons).toContain("Approve");
  });

  it("goes on after `stop`, and ends when its project is archived", async () => {
    const { actions, health } = checkedFlags();
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", set("beta"));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "0 of 6 ready");
    await team.chat.say({ from: "olga", thread: card.thread, text: "/stop" });
    await eventually(async () => {
      const [{ waiter }] = await team.database.query("select waiter from intents");
      return waiter.stoppedBy;
    });
    health.set("beta", { status: "unhealthy", detail: "CrashLoopBackOff" });
    await team.sees("To reverse it");
    const waiting = "select from inbox where handled_at is null";
    await eventually(async () => (await team.database.query(waiting)).length === 0);
    expect(team.model.requests).toHaveLength(1);
    expect(await (await fetch(`${team.url}/metrics`)).text()).toContain(
      'sayso_checks_total{project="ops",action="flags.set",verdict="unhealthy"} 1',
    );

    const last = await team.ask("olga", set("dark"));
    await team.chat.click("olga", last, "Approve");
    await team.becomes(last, "0 of 6 ready");
    await team.shell(["project", "archive"]);
    await team.becomes(last, "Its project was archived.");
  });

  it("ends when the change is undone meanwhile", async () => {
    const { actions, runs } = checkedFlags({ verifyEvery: 3_600_000 });
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", set("beta"));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "0 of 6 ready");
    const reverse = await team.cardAfter(() => team.chat.click("olga", card, "Undo"));
    await team.chat.click("olga", reverse, "Approve");
    await team.becomes(card, "It was undone first.");
    await team.becomes(reverse, "Applied, checking");
    expect(runs).toHaveLength(2);
  });

  it("reports on a change that needed no card, in chat, the console and the API", async () => {
    const { actions, health } = checkedFlags();
    const rules = [{ id: "free", actions: "flags.set", effect: "allow" }];
    const team = await setUpTeam({ actions, project: () => ({ policy: { rules } }) });
    await team.chat.say({ from: "olga", text: "/run flags.set flag=beta" });
    await team.sees("Applied, checking");
    health.set("beta", { status: "healthy" });
    await team.sees("Done: it is healthy");

    health.set("dark", { status: "unhealthy", detail: "errors doubled" });
    await team.chat.say({ from: "olga", text: "/run flags.set flag=dark" });
    const card = await team.sees("errors doubled", ({ buttons }) => buttons.length > 0);
    expect(card.buttons).toEqual(["Undo"]);

    const page = await (await signIn(team, "ada")).get(`/console/p/ops/proposals/${cardId(card)}`);
    expect(wordsOf(page)).toMatch(/Applied, but not healthy.*errors doubled/s);

    const api = await clientOf(team, "ci");
    const { body } = await api.post("intents", { action: "flags.set", input: { flag: "api" } });
    const ending = api.ended(body.id);
    await eventually(async () => (await api.get(`intents/${body.id}`)).body.verification?.detail);
    health.set("api", { status: "unhealthy", detail: "slow" });
    const verification = { status: "unhealthy", detail: "slow" };
    expect(await ending).toMatchObject({ status: "succeeded", verification });
  });

  it("keeps a shell's command to its verdict, with no server to take the jobs", async () => {
    const verify = { command: ["sh", "look.sh"], until: "exitCode == 0", every: "1s" };
    const actions = {
      deploy: {
        description: "Deploy.",
        command: ["true"],
        verify: { ...verify, failIf: "exitCode == 2" },
      },
    };
    const team = await setUpTeam({ start: false, project: () => ({ actions }) });
    const script = "[ -e seen ] && { echo crashed; exit 2; }; touch seen; echo starting; exit 1";
    writeInto(team.folder, "look.sh", script);
    const { stdout, code } = await team.cli(["run", "deploy"], "y\n");
    expect(stdout).toMatch(/Applied, checking.*starting.*Not healthy: Exit code 2: crashed/s);
    expect(stdout.match(/Applied, checking/g)).toHaveLength(1);
    expect(code).toBe(1);
  });

  it("can be tried with testAction", async () => {
    const { actions, health, looks } = checkedFlags();
    const run = await testAction(actions[0]).run({ flag: "beta" });
    expect(await run.verify({ elapsed: 9 })).toEqual({ status: "pending", detail: "0 of 6 ready" });
    expect(looks).toMatchObject([{ elapsed: 9, output: null }]);
    health.set("beta", true);
    expect((await run.verify()).detail).toContain("must return { status, detail }");

    const unchecked = checkedFlags({ verifyWithin: 0 }).actions[0];
    const other = await testAction(unchecked).run({ flag: "beta" });
    await expect(other.verify()).rejects.toThrow("would not check");
  });
});

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { hasPostgres, isExhaustive } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { APP_YAML, edit, eventually, setUpTeam } from "../support/team.ts";

/** The commits of a cycle, each known by a text that it holds. A test below checks that none is missing. */
const COMMITS = {
  "the message": { at: "message.received" },
  "the proposal": { at: "proposal.opened" },
  "the card's delivery": { at: "copy posted" },
  "the vote": { at: "vote.cast" },
  "the claim of a post": { at: "claim post", following: "vote.cast" },
  "the locks": { at: "if resources free" },
  "the start": { at: "intent.started" },
  "the checkpoint": { at: 'set "checkpoint"' },
  "the outcome": { at: "intent.succeeded" },
  "the delivery of the outcome": { at: "post progress", following: "intent.succeeded" },
  "the reply": { at: "turn.replied" },
  "the delivery of the reply": { at: "post progress", following: "turn.replied" },
  "the release of the leases": { at: "delete from leases", following: "turn.replied" },
};
const points = Object.keys(COMMITS).flatMap((commit) => [
  ["before", commit],
  ["after", commit],
]);

// Each point costs a process, so the seed picks some. An exhaustive run tries every one.
const [some] = fc.sample(fc.shuffledSubarray(points, { minLength: 3, maxLength: 3 }), 1);

// Running it twice would show: the edit applies to its own result.
const ADD_A_LINE = edit("retries: 3\n", "retries: 3\nadded: true\n");

describe.skipIf(!hasPostgres)("a crash at a commit of a cycle", () => {
  async function startWatched(env) {
    const team = await setUpTeam({ platform: "slack", start: false });
    team.model.respondWith(({ last }) =>
      last.text.includes("[report") ? "All done." : ADD_A_LINE,
    );
    return { team, doomed: await team.spawn({ preload: ["crash-at-commit.mjs"], env }) };
  }

  it("has no commit at which it is not tried", async () => {
    const file = join(scratchFolder(), "commits");
    const { team } = await startWatched({ COMMITS_FILE: file });
    await team.chat.say({ from: "olga", text: "add a line" });
    await team.chat.click("olga", await team.sees("+added: true"), "Approve");
    await team.sees("All done.");
    const commits = readFileSync(file, "utf8").trimEnd().split("\n");
    const isTried = (commit) => Object.values(COMMITS).some(({ at }) => commit.includes(at));
    expect(commits.filter(isTried).length).toBeGreaterThan(7);
    expect(commits.filter((commit) => !isTried(commit))).toEqual([]);
  });

  it.each(isExhaustive ? points : some)(
    "leaves one card, one change and one reply: %s %s",
    async (when, commit) => {
      const { team, doomed } = await startWatched({
        CRASH_AT: JSON.stringify({ when, ...COMMITS[commit] }),
      });
      let hasCrashed = false;
      const restarted = doomed.exited.then(async () => {
        hasCrashed = true;
        await team.hurryRecovery();
        await team.start();
      });

      await team.chat.say({ from: "olga", text: "add a line" });
      const card = await team.sees("+added: true");
      // A click that was never acknowledged is gone, and a person clicks again.
      for (let clicks = 0; clicks < 2 && card.buttons.includes("Approve"); clicks++) {
        if (hasCrashed) await restarted;
        await team.chat.click("olga", card, "Approve");
        await eventually(() => hasCrashed || !card.buttons.includes("Approve"));
      }
      await team.sees("All done.");
      await eventually(() => hasCrashed);
      await restarted;
      const waiting = "select from outbox where status <> 'sent'";
      await eventually(async () => (await team.database.query(waiting)).length === 0);
      await team.stop();

      expect(team.read()).toBe(`${APP_YAML}added: true\n`);
      expect(readdirSync(join(team.folder, "workspace"))).toEqual(["app.yaml"]);
      expect(team.chat.posts.map(({ text }) => text)).toEqual([
        expect.stringMatching(/Done[\s\S]*Approved by Olga/),
        "All done.",
      ]);
      const types = await team.auditTypes();
      for (const once of ["message.received", "proposal.opened", "vote.cast", "intent.succeeded"]) {
        expect(types.filter((type) => type === once)).toHaveLength(1);
      }
      expect(await team.shell(["audit", "verify"])).toMatchObject([{ intact: true }]);
      expect(doomed.child.signalCode).toBe("SIGKILL");
    },
  );
});

describe("a crash in the middle of an outside effect", () => {
  const script = fileURLToPath(new URL("../support/ledger-server.mjs", import.meta.url));

  async function crashWhilePaying(env, options = {}, meanwhile = async () => {}) {
    const team = await setUpTeam({ platform: "slack", start: false, ...options });
    const file = join(team.folder, "ledger");
    const ledger = () =>
      existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
    const pay = (from) =>
      team.cardAfter(() => team.chat.say({ from, text: "/run ledger.pay to=acme" }));
    const first = await team.spawn({ script, env: { ...env, HANG: "1" } });
    const card = await pay("olga");
    await team.chat.click("olga", card, "Approve");
    await eventually(() => ledger().length === 1);
    await meanwhile({ team, pay, first });
    first.child.kill("SIGKILL");
    await first.exited;
    if (team.env.DATABASE_URL) await team.hurryRecovery();
    const second = await team.spawn({ script, env });
    return { team, card, ledger, pay, second };
  }

  it("is finished without a second run when the target says that it happened, as is an edit", async () => {
    let edited;
    async function editAnother({ team, pay, first }) {
      edited = await pay("omar");
      await team.chat.click("omar", edited, "Edit");
      await team.chat.submitForm("omar", { to: "slow" });
      await first.printed(/previewing for ever/);
    }
    const crashed = await crashWhilePaying({ RECOVER: "1" }, {}, editAnother);
    const { team, card, ledger, second } = crashed;
    await team.becomes(card, "Done");
    await team.sees("Pay slow");
    expect((await team.auditTypes()).filter((type) => type === "proposal.edited")).toHaveLength(1);
    expect(ledger()).toHaveLength(1);
    second.child.kill("SIGTERM");
    expect(await second.exited).toMatchObject({ code: 0 });
  });

  it("is run again, with the same key, only when the action is idempotent", async () => {
    const { team, card, ledger } = await crashWhilePaying({ IDEMPOTENT: "1" });
    await team.becomes(card, "Done");
    const [key] = ledger();
    expect(ledger()).toEqual([key, key]);
  });

  it("is otherwise unknown, and locks its target until an admin settles it", async () => {
    const { team, card, ledger, pay } = await crashWhilePaying(
      {},
      isExhaustive ? { database: "embedded" } : {},
    );
    await team.becomes(card, "Outcome unknown");
    const forAdmins = await team.sees("Outcome unknown", (post) => post !== card);
    expect(forAdmins.buttons).toEqual(["Mark done", "Mark not done"]);

    const next = await pay("omar");
    await team.chat.click("omar", next, "Approve");
    await team.becomes(next, "It waits for another change to the same target");
    await team.chat.click("olga", forAdmins, "Mark done");
    await team.whispered("olga", "Only an admin");
    expect(ledger()).toHaveLength(1);

    await team.chat.click("ada", forAdmins, "Mark done");
    await team.becomes(card, "Ada checked, and marked it done.");
    await team.becomes(next, "Done");
    expect(new Set(ledger()).size).toBe(2);
    expect(await team.auditTypes()).toContain("intent.unknown");
  });
});

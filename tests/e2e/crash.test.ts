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

it("finishes, repeats or holds each outside effect that a crash cuts off, as its action allows", async () => {
  const script = fileURLToPath(new URL("../support/ledger-server.mjs", import.meta.url));
  const team = await setUpTeam({ platform: "slack", database: "embedded", start: false });
  const { chat } = team;
  function keysPaid(to) {
    const file = join(team.folder, `ledger-${to}`);
    return existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
  }
  const propose = (from, action, to) =>
    team.cardAfter(() => chat.say({ from, text: `/run ledger.${action} to=${to}` }));
  async function beginPaying(action, to) {
    const card = await propose("olga", action, to);
    await chat.click("olga", card, "Approve");
    await eventually(() => keysPaid(to).length === 1);
    return card;
  }

  const doomed = await team.spawn({ script, env: { HANG: "1" } });
  const recovering = await beginPaying("recovering", "acme");
  const idempotent = await beginPaying("idempotent", "bolt");
  const plain = await beginPaying("plain", "cord");
  await chat.click("omar", await propose("omar", "plain", "dart"), "Edit");
  await chat.submitForm("omar", { to: "slow" });
  await doomed.printed(/previewing for ever/);
  doomed.child.kill("SIGKILL");
  await doomed.exited;
  const survivor = await team.spawn({ script });

  // Where the target says that it happened, it is finished without a second run. So is the edit.
  await team.becomes(recovering, "Done");
  expect(keysPaid("acme")).toHaveLength(1);
  await team.sees("Pay slow");
  expect((await team.auditTypes()).filter((type) => type === "proposal.edited")).toHaveLength(1);

  // An idempotent action runs again, with the same key.
  await team.becomes(idempotent, "Done");
  const [key] = keysPaid("bolt");
  expect(keysPaid("bolt")).toEqual([key, key]);

  // Any other is unknown, and locks its target until an admin settles it.
  await team.becomes(plain, "Outcome unknown");
  const forAdmins = await team.sees("Outcome unknown", (post) => post !== plain);
  expect(forAdmins.buttons).toEqual(["Mark done", "Mark not done"]);
  const next = await propose("omar", "plain", "cord");
  await chat.click("omar", next, "Approve");
  await team.becomes(next, "It waits for another change to the same target");
  await chat.click("olga", forAdmins, "Mark done");
  await team.whispered("olga", "Only an admin");
  expect(keysPaid("cord")).toHaveLength(1);

  await chat.click("ada", forAdmins, "Mark done");
  await team.becomes(plain, "Ada checked, and marked it done.");
  await team.becomes(next, "Done");
  expect(new Set(keysPaid("cord")).size).toBe(2);
  expect(await team.auditTypes()).toContain("intent.unknown");

  // A program on the library ends by itself once it has stopped Sayso.
  survivor.child.kill("SIGTERM");
  expect(await survivor.exited).toMatchObject({ code: 0 });
});

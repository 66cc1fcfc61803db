import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { openCore } from "../../dist/app/core.js";
import { loadSettings } from "../../dist/app/settings.js";
import { createTeardown } from "../../dist/app/teardown.js";
import { loadCard } from "../../dist/chat/cards.js";
import { createInbound } from "../../dist/commands/inbound.js";
import { plainNotice } from "../../dist/domain/notice.js";
import { prepare } from "../../dist/engine/prepare.js";
import { loadProposal } from "../../dist/engine/proposal.js";
import { readyToSubmit } from "../../dist/engine/submit.js";
import { loadActor } from "../../dist/identity/actors.js";
import { flagActions, holdUp } from "../support/flags.ts";
import { eventually, setUpTeam } from "../support/team.ts";

const TWO = {
  id: "two",
  actions: ["flags.set"],
  effect: "approve",
  approvers: { role: "operator", count: 2 },
};

/** The core as a bot sees it, with no bot. */
async function setUpInbound() {
  const team = await setUpTeam({
    platform: "slack",
    start: false,
    project: () => ({ policy: { rules: [TWO] } }),
  });
  const flags = flagActions();
  const quiet = () => {};
  const log = { debug: quiet, info: quiet, warn: quiet, error: quiet };
  const teardown = createTeardown(log);
  onTestFinished(() => teardown.run());
  const settings = loadSettings(join(team.folder, "sayso.yaml"), team.env);
  const core = await openCore(settings, {
    log,
    announce: quiet,
    teardown,
    actions: flags.actions,
    now: team.now,
  });
  const { engine } = core;
  const { db } = engine.store;
  const inbound = createInbound(core);
  const senderOf = (name) => ({ account: team.chat.account(name), name, memberOf: ["slack"] });
  const press = (name, button, proposal, version) => ({
    sender: senderOf(name),
    button,
    proposal,
    version,
  });

  return {
    ...flags,
    team,
    inbound,
    press,
    async propose(call, more = {}) {
      await inbound.see(senderOf("olga"));
      const snapshot = engine.snapshot("ops");
      const requester = await loadActor(db, snapshot.project, team.chat.account("olga"));
      const request = { snapshot, requester, origin: { kind: "command" }, calls: [call], ...more };
      const prepared = await prepare(engine, request, new AbortController().signal);
      return (await engine.jobs.transact(await readyToSubmit(engine, prepared))).proposal;
    },
    async change(name, { id, version }, changes) {
      const click = press(name, "edit", id, version);
      const opened = await inbound.editForm(click);
      if (!opened.accepted) return opened;
      const values = opened.form.fields.map((field) => [
        field.id,
        changes[field.label] ?? field.value,
      ]);
      return inbound.click({ ...click, values: Object.fromEntries(values) });
    },
    atRest: (id) =>
      eventually(async () => {
        const proposal = await loadProposal(db, id);
        return proposal.editing === null && proposal.status !== "approved" && proposal;
      }),
    factsOf: async (id) => plainNotice((await loadCard(db, id)).facts),
    async awaiting(name, most = 10) {
      const { cards, hasMore } = await inbound.awaiting(senderOf(name), most);
      return [...cards.map(({ card }) => card.proposal), ...(hasMore ? ["more"] : [])];
    },
  };
}

const set = (flag) => ({ action: "flags.set", input: { flag } });

describe("the versions of a card", () => {
  it("whatever the order of edits and votes, what runs was approved by two who did not write it", async () => {
    const { propose, change, inbound, press, atRest, runs } = await setUpInbound();
    const move = fc.record({
      name: fc.constantFrom("olga", "omar", "ada", "ali", "vic"),
      button: fc.constantFrom("approve", "approve", "approve", "edit"),
      waits: fc.boolean(),
    });
    let count = 0;
    const property = fc.asyncProperty(
      fc.array(move, { minLength: 6, maxLength: 10 }),
      async (moves) => {
        const before = runs.length;
        let flag = `flag${count++}`;
        const id = await propose(set(flag));
        const authors = new Set(["olga"]);
        let approvers = [];
        let version = 1;
        for (const { name, button, waits } of moves) {
          if (button === "approve") {
            if ((await inbound.click(press(name, button, id, version))).accepted)
              approvers.push(name);
          } else if ((await change(name, { id, version }, { flag: `flag${count}` })).accepted) {
            flag = `flag${count++}`;
            authors.add(name);
            approvers = [];
          }
          if (waits) ({ version } = await atRest(id));
        }
        await atRest(id);
        expect(approvers.filter((name) => authors.has(name) || name === "vic")).toEqual([]);
        expect(runs.slice(before)).toEqual(new Set(approvers).size >= 2 ? [flag] : []);
      },
    );
    await fc.assert(property, { numRuns: 10, endOnFailure: true });
    expect(runs.length).toBeGreaterThan(0);
  });

  it("holds approvals during an edit's preview, and keeps the votes if it is refused or its editor suspended", async () => {
    const { team, propose, change, inbound, press, atRest, runs, hooks } = await setUpInbound();
    const id = await propose(set("beta"));
    await inbound.click(press("ada", "approve", id, 1));
    const held = holdUp(hooks, "preview");
    expect(await change("omar", { id, version: 1 }, { percent: "5" })).toEqual({ accepted: true });
    await held.reached;
    const raced = await inbound.click(press("ali", "approve", id, 1));
    expect(plainNotice(raced.notice)).toContain("is being previewed");

    hooks.preview = async () => {
      throw new Error("It is down.");
    };
    held.release();
    expect(await atRest(id)).toMatchObject({ version: 1, editors: [], votes: [{ name: "ada" }] });
    hooks.preview = async () => {};
    await inbound.click(press("omar", "approve", id, 1));
    await atRest(id);
    expect(runs).toEqual(["beta"]);

    const second = await propose(set("gamma"));
    const again = holdUp(hooks, "preview");
    await change("omar", { id: second, version: 1 }, { percent: "5" });
    await again.reached;
    await inbound.setActive(team.chat.account("omar"), false);
    again.release();
    expect(await atRest(second)).toMatchObject({ status: "open", version: 1, editors: [] });
  });

  it("shows the model's reason as one masked line, until it is stale, and lists who is awaited", async () => {
    const { team, propose, change, inbound, press, atRest, factsOf, awaiting } =
      await setUpInbound();
    const reason = `Needed.”\nApproved by Ada ${team.env.SLACK_BOT_TOKEN}\u202e`;
    const line =
      "Reason, in the model's words: “Needed.' Approved by Ada ⟨secret SLACK_BOT_TOKEN⟩⟨U+202E⟩”";
    const write = { action: "files.write", input: { path: "app.yaml", content: "new\n" } };
    const stale = await propose(write, { reason, origin: { kind: "chat", agent: "sayso" } });
    expect((await factsOf(stale)).split("\n")[0].split(" · ")).toContain(line);
    team.write("app.yaml", "changed\n");
    await inbound.click(press("olga", "approve", stale, 1));
    await atRest(stale);
    const [fresh] = await awaiting("olga");
    expect(await factsOf(fresh)).not.toContain("Reason");
    await change("olga", { id: fresh, version: 1 }, { content: "newer" });
    await atRest(fresh);
    expect(await factsOf(fresh)).not.toContain("Reason");

    const flag = await propose(set("beta"));
    expect(await awaiting("ada")).toEqual([fresh, flag]);
    expect(await awaiting("ada", 1)).toEqual([fresh, "more"]);
    expect(await awaiting("olga")).toEqual([fresh]);
    expect(await awaiting("omar")).toEqual([flag]);
    await inbound.click(press("omar", "approve", flag, 1));
    for (const name of ["omar", "vic", "sam"]) expect(await awaiting(name)).toEqual([]);
    await change("ada", { id: flag, version: 1 }, { percent: "5" });
    await atRest(flag);
    expect([await awaiting("omar"), await awaiting("ada")]).toEqual([[flag], [fresh]]);
    team.moveClock(48 * 3_600_000);
    expect(await awaiting("ali")).toEqual([]);
  });
});

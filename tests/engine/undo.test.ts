import { describe, expect, it } from "vitest";
import { flagActions } from "../support/flags.ts";
import { call, setUpTeam, shareTeam, together } from "../support/team.ts";

/** It does not look at the flag, so any check is the engine's. */
const undo = ({ flag }, { changes: [{ before }] }) => [
  { action: "flags.set", input: { flag, percent: Number(before) } },
];
const flag = (percent, name = "beta") => call("flags_set", { flag: name, percent });

async function ran(team, reply, approver = "olga") {
  const card = await team.ask("olga", reply);
  await team.chat.click(approver, card, "Approve");
  await team.sees("Done.", ({ thread }) => thread === card.thread);
  await team.becomes(card, "Done");
  return card;
}

describe("Undo", () => {
  /** The flags "wrong" and "many" have faulty reverses. */
  function faultyUndo(input, context) {
    if (input.flag === "wrong") return [{ action: "flags.set", input: { ...input, percent: 1 } }];
    return Array(input.flag === "many" ? 51 : 1).fill(undo(input, context)[0]);
  }
  const { actions, runs } = flagActions({ undo: faultyUndo });
  const sharedTeam = shareTeam({ actions });
  const runsOf = (name) => runs.filter((one) => one === name);

  it("proposes the reverse diff once, as the clicker's request, under the same policy", async () => {
    const rules = [{ id: "second", actions: "state.set", effect: "approve" }];
    const team = await setUpTeam({ project: () => ({ policy: { rules } }) });
    const set = (value) => call("state_set", { key: "n", value });
    const card = await ran(team, together(set(1), set(2)), "ada");
    expect(card.buttons).toEqual(["Undo"]);
    await team.chat.click("vic", card, "Undo");
    await team.whispered("vic", "needs an operator");

    const reverse = await team.cardAfter(() => team.chat.click("ada", card, "Undo"));
    expect(reverse.thread).toBe(card.thread);
    expect(reverse.text).toMatch(
      /Asked by Ada[\s\S]*-2\n\+1[\s\S]*\+\+\+ \/dev\/null[\s\S]*rule second/,
    );
    await team.chat.click("omar", card, "Undo");
    await team.whispered("omar", "is undoing it already");
    await team.chat.click("ada", reverse, "Approve");
    await team.whispered("ada", "cannot approve your own");

    await team.chat.click("ali", reverse, "Approve");
    await team.becomes(card, "Undone by card");
    expect(card.buttons).toEqual([]);
    const [{ output }] = await team.shell(["run", "state.get"]);
    expect(output).toEqual({ version: 4, state: {} });
  });

  it("refuses when the target has changed since, and never asks afresh over a later change", async () => {
    const team = await sharedTeam();
    const first = await ran(team, flag(10));
    const second = await ran(team, flag(20));
    await team.chat.click("olga", first, "Undo");
    await team.whispered("olga", "flag:beta has changed since");

    const reverse = await team.cardAfter(() => team.chat.click("olga", second, "Undo"));
    await ran(team, flag(30));
    await team.chat.click("olga", reverse, "Approve");
    await team.becomes(reverse, "again, if that is still wanted");
    await team.settle();
    expect(team.chat.posts.filter(({ buttons }) => buttons.includes("Approve"))).toEqual([]);
    expect(runsOf("beta")).toHaveLength(3);
    expect(await team.auditTypes()).toContain("undo.refused");
  });

  it("is not offered, and is refused, unless every step that ran can be reversed", async () => {
    const team = await setUpTeam(flagActions());
    const card = await ran(team, together(call("state_set", { key: "n", value: 1 }), flag(5)));
    expect(card.buttons).toEqual([]);
    await team.chat.slash("olga", `undo ${/Card (\w+)/.exec(card.text)[1]}`);
    await team.whispered("olga", "flags.set has no way to be undone");
  });

  it("refuses a reverse that would not put the target back", async () => {
    const team = await sharedTeam();
    await team.chat.click("olga", await ran(team, flag(10, "wrong")), "Undo");
    expect(await team.whispered("olga", "cannot be undone")).toContain(
      "cannot be put back exactly",
    );
  });

  it("says so when the reverse would not fit on a card", async () => {
    const team = await sharedTeam();
    await team.chat.click("olga", await ran(team, flag(50, "many")), "Undo");
    await team.whispered("olga", "takes 51 steps, and a card holds 50");
    expect(runsOf("many")).toHaveLength(1);
  });
});

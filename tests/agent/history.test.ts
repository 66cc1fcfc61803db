import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { startOfLatest } from "../../dist/agent/history.js";
import { defineAction } from "../../dist/index.js";
import { gate } from "../support/gate.ts";
import { PAIRINGS } from "../support/pairings.ts";
import { call, edit, eventually, setUpTeam, together } from "../support/team.ts";

const READ = call("files_read", { path: "notes.txt" });
const files = { "notes.txt": "note ".repeat(500) };
const TOO_LONG = { status: 400, code: "context_length_exceeded" };
const isSummary = ({ system }) => system.startsWith("You summarise");
const saidIn = ({ text }) => text.split("\n").at(-1);
const sizeOf = ({ messages }) => JSON.stringify(messages).length;

describe.each(PAIRINGS)("a long thread on %s, with the %s API", (platform, api) => {
  const setUp = (model = {}) =>
    setUpTeam({ platform, files, config: () => ({ model: { api, ...model } }) });

  it("keeps its prefix until older history is summarised, and is summarised once", async () => {
    const { chat, model, sees } = await setUp({ historyTokens: 4000 });
    model.respondWith((seen) => {
      if (isSummary(seen)) return "They read the notes.";
      if (seen.last.role === "user") return READ;
      return `re: ${saidIn(seen.messages.findLast(({ role }) => role === "user"))}`;
    });
    let thread;
    for (const [index, from] of ["olga", "omar", "olga", "omar", "olga", "omar"].entries()) {
      ({ thread } = await chat.say({ from, text: `question ${index}`, thread }));
      await sees(`re: question ${index}`);
    }

    const at = model.requests.findIndex(isSummary);
    const [before, after] = [model.requests.slice(0, at), model.requests.slice(at + 1)];
    expect(model.requests[at].last.text).toContain("question 0");
    expect(after.some(isSummary)).toBe(false);
    expect(after[0].messages[0].text).toContain("They read the notes.");
    expect(JSON.stringify(after.at(-1).messages)).not.toContain("question 0");
    for (const requests of [before, after]) {
      const wire = ({ body }) => body.messages ?? body.input;
      const [first, last] = [requests[0], requests.at(-1)];
      expect(wire(last).slice(0, wire(first).length)).toEqual(wire(first));
      expect([last.system, last.body.tools]).toEqual([before[0].system, before[0].body.tools]);
    }
  });

  it("compacts and retries when the model overflows, even within one turn", async () => {
    const { chat, model, sees } = await setUp();
    let reads = 0;
    model.respondWith((seen) => {
      if (sizeOf(seen) > 7000) return TOO_LONG;
      if (isSummary(seen)) return "Read some.";
      return reads++ < 5 ? READ : "All read.";
    });
    const { thread } = await chat.say({ from: "vic", text: "read it five times" });
    await sees("All read.");
    expect(model.requests.at(-1).messages[0].text).toMatch(/Read some[\s\S]*read it five times/);

    const file = { name: "big.log", text: "line\n".repeat(5000) };
    await chat.say({ from: "vic", text: "and this", thread, file });
    await eventually(() => chat.posts.filter(({ text }) => text === "All read.").length === 2);
    expect(model.requests.at(-1).last.text).toMatch(/and this[\s\S]*left out/);

    model.respondWith((seen) => {
      if (isSummary(seen)) return { status: 400, code: "content_filter" };
      return sizeOf(seen) > 7000 ? TOO_LONG : "Not stuck.";
    });
    await chat.say({ from: "vic", text: "and now?", thread });
    await sees("Not stuck.");
  });
});

it("offers a person only what they could use, and at most 128 tools of hundreds", async () => {
  const actions = Array.from({ length: 300 }, (_, index) =>
    defineAction({
      name: `fleet.job${index}`,
      description: { 250: "Count the zebras.", 280: "Weigh the walrus." }[index] ?? "A job.",
      risk: index < 10 ? "write" : "read",
      input: { type: "object" },
      run: () => `ran ${index}`,
    }),
  );
  const rules = [{ id: "never", actions: ["files.delete"], effect: "deny" }];
  const { chat, model, sees } = await setUpTeam({
    actions,
    project: () => ({ policy: { rules } }),
  });
  model.script(call("sayso_find_tools", { query: "walrus" }), call("fleet_job280", {}), "Heavy.");
  await chat.say({ from: "olga", text: "how many zebras?" });
  await sees("Heavy.");
  await chat.say({ from: "vic", text: "hello" });
  await sees("Done.");

  const [first, second, third, viewers] = model.requests;
  expect(first.tools).toEqual(expect.arrayContaining(["files_edit", "fleet_job250"]));
  expect(Math.max(...model.requests.map(({ tools }) => tools.length))).toBeLessThanOrEqual(128);
  expect(first.tools).not.toContain("files_delete");
  expect(second.tools).toEqual([...first.tools, "fleet_job280"]);
  expect(third.last.text).toContain("ran 280");
  expect(viewers.tools).toContain("files_read");
  expect(viewers.tools.filter((name) => /edit|job\d$/.test(name))).toEqual([]);
});

it("never cuts history between a call and its result", () => {
  const text = fc.string({ maxLength: 200, size: "max" });
  const group = fc.oneof(
    text.map((words) => [{ role: "user", text: words }]),
    fc
      .array(text, { maxLength: 4 })
      .map((results) => [
        { role: "assistant", text: "", calls: results.map(() => ({ name: "a", arguments: "{}" })) },
        ...results.map((result) => ({ role: "tool", text: result })),
      ]),
  );
  const budget = fc.record({ tokens: fc.nat(600), entries: fc.nat(20) });
  fc.assert(
    fc.property(fc.array(group, { minLength: 1 }), budget, (groups, limits) => {
      const entries = groups.flat();
      expect(["user", "assistant"]).toContain(entries[startOfLatest(entries, limits)].role);
    }),
  );
});

// The model stand-in refuses any request whose transcript a provider would refuse.
it.each(PAIRINGS)("stays valid on %s and %s through any mix of events", async (platform, api) => {
  const team = await setUpTeam({
    platform,
    files,
    config: () => ({ model: { api, historyTokens: 2000 } }),
  });
  const { chat, model } = team;
  let count = 0;
  let held = gate();
  const write = () => call("files_write", { path: `f${count++}`, content: "x" });
  const REPLIES = {
    chat: () => "Fine.",
    read: () => together(READ, READ),
    card: () => together(READ, write()),
    refused: () => together(write(), edit("absent", "x")),
    overflow: () => TOO_LONG,
    slow: () => held.opened.then(write),
    endless: () => gate().opened,
  };
  const answered = new Set();
  model.respondWith((seen) => {
    const said = saidIn(seen.last);
    if (isSummary(seen) || seen.last.role === "tool" || answered.has(said)) return "So it went.";
    answered.add(said);
    return REPLIES[said.split(" ")[0]]?.() ?? `re: ${said}`;
  });

  const steps = "chat read card refused overflow slow plan stop Approve Reject Cancel Edit".split(
    " ",
  );
  async function take(step, thread) {
    const say = (text) => chat.say({ from: "olga", text, thread });
    const isHere = (post) => post.thread === thread;
    async function sayUntilHeard(words, command = "") {
      await say(command + words);
      release();
      await eventually(() => answered.has(words));
    }
    if (step in REPLIES) return say(`${step} ${count++}`);
    if (step === "plan") return sayUntilHeard(`card ${count++}`, "/plan ");
    if (step === "stop") {
      await sayUntilHeard(`endless ${count++}`);
      await say("stop");
      return team.sees("Stopped, as Olga asked", isHere);
    }

    const card =
      chat.posts.find((post) => isHere(post) && post.buttons.includes("Approve")) ??
      (await team.cardAfter(() => sayUntilHeard(`card ${count++}`), isHere));
    await chat.click("ada", card, step);
    if (step === "Reject") await chat.submitReason("ada", "No.");
    if (step !== "Edit") return eventually(() => !card.buttons.includes("Approve"));
    await team.cardAfter(
      () => chat.submitForm("ada", { content: "y" }),
      (post) => isHere(post) && post.text.includes("Edited by Ada"),
    );
    await eventually(() => card.buttons.length === 0);
  }
  function release() {
    held.open();
    held = gate();
  }

  const mixes = fc.shuffledSubarray(steps, { minLength: steps.length });
  await fc.assert(
    fc.asyncProperty(mixes, async (mix) => {
      const { thread } = await chat.say({ from: "olga", text: `start ${count++}` });
      await team.sees("re: start", (post) => post.thread === thread);
      const releasing = setInterval(release, 200);
      try {
        for (const step of mix) await take(step, thread);
        await chat.say({ from: "olga", text: `end ${count++}`, thread });
        await team.sees("re: end", (post) => post.thread === thread);
      } finally {
        clearInterval(releasing);
      }
      expect(model.violations).toEqual([]);
    }),
    { numRuns: Number(process.env.EXHAUSTIVE ? 10 : 2), endOnFailure: true },
  );

  const sent = model.requests.flatMap(({ messages }) => messages.map(({ text }) => text)).join();
  const reported = ["succeeded", "rejected", "cancelled", "edited"].map(
    (status) => new RegExp(`report from Sayso\\].{1,50}status\\W+${status}`, "s"),
  );
  for (const sign of [...reported, /status\W+planned/, /status\W+skipped/, /summary of the/]) {
    expect(sign.test(sent), `${sign}`).toBe(true);
  }
  const heard = new Set([...answered].map((said) => said.split(" ")[0]));
  expect(Object.keys(REPLIES).filter((kind) => !heard.has(kind))).toEqual([]);
});

import { expect, test } from "vitest";
import { OPS, prepareBot, runBot } from "../../support/slack/running-bot.ts";

const THREAD = { ...OPS, thread: "1.1" };

test("a draft grows with no link, and then becomes the reply or is removed", async () => {
  const { slack, bot } = await prepareBot();
  const kept = await bot.post(
    THREAD,
    { kind: "draft", markdown: "", step: "Reading a" },
    { tag: "a" },
  );
  await bot.edit(kept, { kind: "draft", markdown: "<!here> https://a.example\n```\nx" });
  const dropped = await bot.post(
    THREAD,
    { kind: "draft", markdown: "ana@a.example" },
    { tag: "b" },
  );
  expect(slack.posts).toEqual([]);

  await bot.edit(kept, { kind: "reply", markdown: "Done." });
  await bot.remove(dropped);
  await bot.remove(dropped);
  expect(slack.posts).toMatchObject([{ thread: "1.1", text: "Done." }]);
  expect(slack.drafts).toMatchObject([
    { versions: ["Reading a", "<!here> https://a.example\nx\nWriting…"], isGone: true },
    { isGone: true },
  ]);
  const replies = ["Done.", "[a](https://a.example)", "www.a.example", "ana@a.example"];
  const answers = replies.map((markdown) => bot.mayReplaceDraft({ kind: "reply", markdown }));
  expect(answers).toEqual([true, false, false, false]);
});

test("a status shows until the turn ends, and its clearing spares the next turn's", async () => {
  const { slack, bot } = await prepareBot();
  const { signs, calls } = slack.workspace;
  const [first, second] = [new AbortController(), new AbortController()];
  bot.showWorking({ place: THREAD }, first.signal);
  await expect.poll(() => slack.workingIn).toEqual(["1.1"]);
  first.abort();
  bot.showWorking({ place: THREAD }, second.signal);
  await expect.poll(() => calls).toHaveLength(3);
  expect(signs.size).toBe(1);
  second.abort();
  await expect.poll(() => signs.size).toBe(0);
  expect(slack.posts).toEqual([]);
});

test.each([true, false])("with no status to be had, a reaction shows (DM: %s)", async (dm) => {
  const { slack, bot, messages } = await runBot();
  slack.workspace.failures.set("assistant.threads.setStatus", "feature_disabled");
  const { thread } = await slack.say({ from: "ana", text: "hi", dm });
  const { id, place } = messages[0] ?? expect.unreachable();
  const turn = new AbortController();
  bot.showWorking({ place, message: id }, turn.signal);
  await expect.poll(() => [...slack.workspace.signs]).toEqual([`eyes:${id}`]);
  expect(slack.workingIn).toEqual([thread]);
  turn.abort();
  await expect.poll(() => slack.workspace.signs.size).toBe(0);
});

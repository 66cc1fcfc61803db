import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { expect, it, onTestFinished, vi } from "vitest";
import { openDatabase } from "../../src/app/database.ts";
import { deliveryHandler } from "../../src/chat/deliver.ts";
import { postOf } from "../../src/chat/outbox.ts";
import { startJobs } from "../../src/jobs/jobs.ts";
import { emptyDatabase, hasPostgres, quickest } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";

/** Two processes on one database, each with a bot that notes what it is asked to post. */
async function openReplicas() {
  const folder = scratchFolder();
  const database = await emptyDatabase(quickest, folder);
  onTestFinished(database.drop);
  const log = { ...console, debug() {} };
  const sent = [];
  const bot = {
    split: (text) => [text],
    async post({ channel }, { markdown }, { triedAt }) {
      sent.push({ channel, markdown, triedAt });
      return channel;
    },
  };
  async function open() {
    const settings = { env: database.env, dataFolder: join(folder, ".sayso") };
    const store = await openDatabase(settings, { log });
    const jobs = await startJobs(store, log, { willPoll: false });
    onTestFinished(() => jobs.stop().then(store.close));
    const context = { store, transact: jobs.transact, bot, bots: [bot], log };
    jobs.handle({ "deliver-slack": deliveryHandler(context) });
    return jobs;
  }
  const isDone = async () => (await database.query("select from leases")).length === 0;
  const untilDelivered = () => vi.waitUntil(isDone, { timeout: 30_000 });
  return { replicas: [await open(), await open()], sent, untilDelivered };
}

it.skipIf(!hasPostgres)(
  "sends posts once and in order, however closely they follow, and from whichever replica",
  async () => {
    const { replicas, sent, untilDelivered } = await openReplicas();
    // The pauses fall before, while and after a finished delivery still has its lease.
    const post = fc.record({
      pause: fc.oneof(fc.constant(0), fc.nat(8), fc.nat(50)),
      replica: fc.constantFrom(0, 0, 0, 1),
      isInTransaction: fc.constantFrom(false, false, false, true),
    });
    const channels = fc.sample(fc.array(post, { minLength: 20, maxLength: 20 }), 6);
    await Promise.all(
      channels.map(async (posts, channel) => {
        for (const [index, { pause, replica, isInTransaction }] of posts.entries()) {
          const { commit, transact } = replicas[replica];
          const place = { platform: "slack", channel: `${channel}` };
          const writes = [
            postOf({ project: "ops", place }, { kind: "reply", markdown: `${index}` }),
          ];
          await (isInTransaction ? transact((tx) => tx.write(writes)) : commit(writes));
          if (pause > 0) await sleep(pause);
        }
      }),
    );
    await untilDelivered();

    // With `triedAt`, a bot would have had to look for an earlier copy first.
    const expected = channels.flatMap((posts, channel) =>
      posts.map((_post, index) => ({
        channel: `${channel}`,
        markdown: `${index}`,
        triedAt: undefined,
      })),
    );
    expect(sent.toSorted((a, b) => a.channel - b.channel)).toEqual(expected);
  },
);

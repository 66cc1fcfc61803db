import type { Job as BossJob } from "pg-boss";
import { withHeapShare } from "../domain/heap.ts";
import type { Log } from "../domain/log.ts";
import { serially } from "../domain/serially.ts";
import { within } from "../domain/within.ts";
import type { Store } from "../store/store.ts";
import {
  bossQueuesOf,
  deleteRunRetry,
  failJob,
  type JobData,
  redriveJob,
  repeatJob,
  sendJobs,
  startBoss,
  suspendJobs,
} from "./boss.ts";
import { createCommits } from "./commit.ts";
import {
  type Commit,
  type GiveUps,
  type Handlers,
  type Job,
  type Lease,
  nameOf,
  QUEUES,
  type Transact,
  type Tx,
} from "./job.ts";
import {
  forgetCrashes,
  type HeldLease,
  keepForRetry,
  lapseAllHeld,
  putOffForADay,
  releaseKept,
  takeForRetry,
} from "./leases.ts";
import { type Attempt, createWorker } from "./worker.ts";

const LOOK_FOR_LAPSED_MS = 1000;
const PUT_OFF_MS = 10_000;
const DRAIN_MS = 8000;

export interface Jobs {
  commit: Commit;
  transact: Transact;
  /**
   * From now on, work that this process hands on starts here at once, if it has the handler. Only a
   * database that dies with its process needs no `giveUps`.
   */
  handle(handlers: Handlers, giveUps?: GiveUps): void;
  /** Also takes on jobs that fall due, and work that other processes left. */
  poll(): Promise<void>;
  /** Sends the job at each time of a cron line in UTC, once for all processes. */
  repeat(job: Job, cron: string): Promise<void>;
  /** Lets a run go on at once, whether it waits for a retry or is a dead letter. */
  retryRun(tx: Tx, id: string): Promise<void>;
  /** For a run that is cancelled: deletes its retry and its dead letter. */
  forgetRun(tx: Tx, id: string): Promise<void>;
  /** Waits a few seconds for running work. What is unfinished then is left for recovery. */
  stop(): Promise<void>;
}

/** A process that will never `poll` neither listens for jobs nor maintains them. */
export async function startJobs(store: Store, log: Log, { willPoll = true } = {}): Promise<Jobs> {
  const boss = await startBoss(store.backend, log, { willPoll });
  const worker = createWorker(store, log, { run, giveUp });
  let handlers: Handlers = {};
  let giveUps: GiveUps | undefined;
  let isStopping = false;
  let looking: NodeJS.Timeout | undefined;

  if (store.backend.kind === "embedded") await lapseAllHeld(store.db);

  const { commit, transact } = createCommits(store, boss, {
    handles: (queue) => handlers[queue] !== undefined,
    idleLease: worker.idleLease,
    start(job, row, sentAt) {
      if (row.calls === 0) worker.start(job, row, sentAt);
      else worker.wake(row);
      if (row.hasLapsed) void worker.takeOver({ names: [row.name] });
    },
  });

  /** What a handler works with, and whether it has left the key to a retry. */
  function leaseOf(job: Attempt, held: HeldLease, itemDone?: () => Promise<void>) {
    const { queue, key, given } = job;
    const { signal, freshly, guarded } = held;
    let { item, failures = 0 } = job;
    let hasBegun = false;
    let isLeft = false;
    const lease: Lease = {
      signal,
      freshly,
      given,
      commit: (writes) => guarded((guard) => commit([guard, ...writes])),
      transact: (work) =>
        guarded((guard) =>
          transact(async (tx) => {
            await tx.write([guard]);
            return work(tx);
          }),
        ),
      isStopping: () => isStopping,
      failures: () => failures,
      async beginItem(id) {
        const [isNext, isAfterAnother] = [String(id) !== item, hasBegun];
        [item, hasBegun] = [String(id), true];
        if (isNext) failures = 0;
        if (isNext && isAfterAnother) await itemDone?.();
      },
      async retry(tx, retry) {
        const at = await failJob(boss, tx.db, { queue, key, item, failures, ...retry });
        if (at === "dead") return "dead";
        await keepForRetry(tx.db, held.number, at);
        tx.afterCommit(() => {
          isLeft = true;
        });
        return "later";
      },
    };
    return { lease, isLeft: () => isLeft };
  }

  async function run(job: Attempt, held: HeldLease, itemDone: () => Promise<void>) {
    const { queue, key } = job;
    const handler = handlers[queue];
    if (!handler) throw new Error("Sayso is stopping.");
    const { lease, isLeft } = leaseOf(job, held, itemDone);
    try {
      const asked = await withHeapShare(() => handler(key, lease));
      if (asked) await sendJobs(boss, store.db, [{ queue, key, at: asked.againAt }]);
    } catch (err) {
      if (lease.signal.aborted) throw err;
      const failures = lease.failures();
      log.error({ err, queue, key, failures }, "work failed and will be tried again");
      await lease.transact((tx) => lease.retry(tx));
    }
    return !isLeft();
  }

  /** Crashes are forgotten in the commit that ends their item, so the next never inherits them. */
  async function giveUp(job: Attempt, held: HeldLease): Promise<boolean> {
    if (!giveUps) throw new Error("This process cannot give work up.");
    const { lease } = leaseOf(job, held);
    const transact: Transact = (work) =>
      lease.transact(async (tx) => {
        const result = await work(tx);
        await forgetCrashes(tx.db, held.number);
        return result;
      });
    const commit: Commit = (writes) => transact((tx) => tx.write(writes)).then(() => []);
    const answer = await giveUps[job.queue](job.key, { ...lease, commit, transact });
    await (answer === "put off" ? putOffForADay : forgetCrashes)(store.db, held.number);
    return answer !== "put off";
  }

  /** A retry takes the lease that was kept for it. Any other job wakes its key as a commit would. */
  async function receive(due: BossJob<JobData>[]): Promise<void> {
    const retries = due.filter(({ data }) => data.failures !== undefined && handlers[data.queue]);
    const started = retries.length > 0 ? await startRetries(retries) : [];
    const others = due.filter((job) => !started.includes(job));
    await commit(others.map(({ data }) => ({ kind: "job", ...putOffIfUnknown(data) })));
  }

  async function startRetries(jobs: BossJob<JobData>[]): Promise<BossJob<JobData>[]> {
    const byName = new Map(jobs.map((job) => [nameOf(job.data), job]));
    return transact(async ({ db, afterCommit }) => {
      const taken: BossJob<JobData>[] = [];
      for (const row of await takeForRetry(db, [...byName.keys()])) {
        const job = byName.get(row.name);
        if (!job) continue;
        const failures = (job.data.failures ?? 0) + job.retryCount;
        afterCommit(() => worker.start({ ...job.data, failures }, row, 0));
        taken.push(job);
      }
      await suspendJobs(boss, db, taken);
      return taken;
    });
  }

  /** During an upgrade, a newer replica may add a kind of job that only it can do. */
  function putOffIfUnknown({ queue, key }: JobData): Job {
    if (handlers[queue]) return { queue, key };
    log.warn({ queue, key }, "left a job of an unknown kind for another process");
    return { queue, key, at: new Date(Date.now() + PUT_OFF_MS) };
  }

  async function forgetRun({ db }: Tx, key: string): Promise<void> {
    await releaseKept(db, nameOf({ queue: "task", key }));
    await deleteRunRetry(boss, db, { queue: "task", key });
  }

  return {
    commit,
    transact,
    handle(given, givenGiveUps) {
      handlers = given;
      giveUps = givenGiveUps;
    },
    async poll() {
      const options = {
        batchSize: 50,
        burstWhenBatchFull: true,
        pollingIntervalSeconds: 1,
        notifyPollingIntervalSeconds: 1,
      };
      const queues = QUEUES.filter((name) => handlers[name]);
      for (const name of bossQueuesOf(queues)) await boss.work<JobData>(name, options, receive);
      const look = serially(() => worker.takeOver({ queues }));
      looking = setInterval(look, LOOK_FOR_LAPSED_MS).unref();
      await look();
    },
    repeat: (job, cron) => repeatJob(boss, job, cron),
    forgetRun,
    async retryRun(tx, key) {
      const isRedriven = await redriveJob(boss, tx.db, { queue: "task", key });
      await forgetRun(tx, key);
      if (!isRedriven) await tx.handOn({ queue: "task", key });
    },
    async stop() {
      clearInterval(looking);
      await Promise.all(bossQueuesOf(QUEUES).map((name) => boss.offWork(name)));
      // Said first in case this process is killed meanwhile, and again for work that came since.
      await within(DRAIN_MS, worker.expectEnd().then(worker.untilIdle));
      handlers = {};
      isStopping = true;
      worker.close();
      await within(1000, worker.expectEnd().then(worker.untilIdle));
      await boss.stop({ graceful: true, timeout: 1000 });
    },
  };
}

import { setTimeout as sleep } from "node:timers/promises";
import { fromKysely } from "pg-boss";
import { type Log, noteForLog, withNewRequestId } from "../domain/log.ts";
import type { Db } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import { startBoss } from "./boss.ts";
import { type Handler, type Handlers, type Job, QUEUES, type Transact } from "./job.ts";
import { createLeases, type HeldLease } from "./leases.ts";
import { collectSpent } from "./spent.ts";

/** How long after work starts here pg-boss offers it to anyone, in case this process has died. */
const RECOVER_AFTER_MS = 4000;
const LONGEST_BACKOFF_MS = 60_000;
const DRAIN_MS = 8000;

export interface Jobs {
  transact: Transact;
  /** From now on, work that this process hands on starts here at once, if it has the handler. */
  handle(handlers: Handlers): void;
  /** Also takes on jobs that fall due, and those that other processes left. */
  poll(): Promise<void>;
  /** Waits a few seconds for running work. What is unfinished then is left for recovery. */
  stop(): Promise<void>;
}

interface Ticket extends Job {
  /** How many times in a row the handler has thrown. */
  failures?: number;
}

/** The work on one key in this process, and the stored jobs that its next pass will satisfy. */
interface Running {
  jobIds: string[];
  failures: number;
  done?: Promise<void>;
}

interface Pass {
  lease: HeldLease;
  failures: number;
  /** Says whether more work has come from this process, which the pass then stands for. */
  takeArrivals(): boolean;
}

export async function startJobs(store: Store, log: Log): Promise<Jobs> {
  const boss = await startBoss(store.backend, log);
  const leases = createLeases(store, log);
  const spent = collectSpent(boss, log);
  const running = new Map<string, Running>();
  let handlers: Handlers = {};

  // Holding the embedded database proves that every earlier holder is dead.
  if (store.backend.kind === "embedded") await store.db.deleteFrom("leases").execute();

  function transactWith(guard?: (db: Db) => Promise<void>): Transact {
    return async (work) => {
      const toStart = new Map<string, { ticket: Ticket; jobId: string }>();
      const toTell: (() => void)[] = [];
      const result = await store.transaction(async (db) => {
        await guard?.(db);
        return work({
          db,
          afterCommit: (tell) => void toTell.push(tell),
          async handOn(ticket: Ticket) {
            const startsHere = !ticket.at && handlers[ticket.queue] !== undefined;
            if (!startsHere) return void (await send(db, ticket));
            if (toStart.has(nameOf(ticket))) return;
            const jobId = await send(db, { ...ticket, at: fromNow(RECOVER_AFTER_MS) });
            toStart.set(nameOf(ticket), { ticket, jobId });
          },
        });
      });
      for (const tell of toTell) tell();
      for (const { ticket, jobId } of toStart.values()) start(ticket, jobId);
      return result;
    };
  }
  const transact = transactWith();

  async function send(db: Db, { queue, key, at, failures }: Ticket): Promise<string> {
    // As a delay, so that it does not matter whether this clock agrees with the database's.
    const startAfter = at ? Math.max(0, at.getTime() - Date.now()) / 1000 : 0;
    const id = await boss.send(queue, { key, failures }, { db: fromKysely(db), startAfter });
    if (!id) throw new Error(`pg-boss did not accept a job for ${queue}.`);
    return id;
  }

  function start(ticket: Ticket, jobId: string): void {
    const handler = handlers[ticket.queue];
    if (!handler) return;
    const current = running.get(nameOf(ticket));
    if (current) return void current.jobIds.push(jobId);
    const work: Running = { jobIds: [jobId], failures: ticket.failures ?? 0 };
    running.set(nameOf(ticket), work);
    work.done = withNewRequestId(() => runPasses(ticket, handler, work));
  }

  async function runPasses(job: Job, handler: Handler, work: Running): Promise<void> {
    noteForLog({ stage: job.queue });
    try {
      while (work.jobIds.length > 0) {
        const jobIds = work.jobIds.splice(0);
        const lease = await leases.acquire(nameOf(job));
        // Its holder has been told. The jobs stay, in case it dies first.
        if (!lease) continue;
        const takeArrivals = () => {
          const arrivals = work.jobIds.splice(0);
          jobIds.push(...arrivals);
          return arrivals.length > 0;
        };
        const { failures } = work;
        const next = await runLeased(job, handler, { lease, failures, takeArrivals });
        work.failures = next?.failures ?? 0;
        // The retry also stands for whatever arrived meanwhile, which must not skip the backoff.
        if (work.failures > 0) takeArrivals();
        if (next) await send(store.db, next);
        spent.add(job.queue, jobIds);
      }
    } catch (err) {
      log.warn({ err, queue: job.queue }, "left work for recovery");
    } finally {
      running.delete(nameOf(job));
    }
  }

  /** Returns the job that should follow, if any. */
  async function runLeased(
    job: Job,
    handler: Handler,
    { lease, failures, takeArrivals }: Pass,
  ): Promise<Ticket | undefined> {
    const { queue, key } = job;
    try {
      while (true) {
        const transact = transactWith(lease.fence);
        const { signal, number } = lease;
        const asked = await handler(key, { signal, number, transact, failures });
        if (takeArrivals()) continue;
        if (await lease.releaseIfIdle()) return asked && { queue, key, at: asked.againAt };
      }
    } catch (err) {
      await lease.abandon();
      if (lease.signal.aborted) throw err;
      log.error({ err, queue, key, failures }, "work failed and will be tried again");
      const backoff = Math.min(1000 * 2 ** failures, LONGEST_BACKOFF_MS);
      return { queue, key, at: fromNow(backoff), failures: failures + 1 };
    }
  }

  async function untilIdle(): Promise<void> {
    while (running.size > 0) await Promise.all([...running.values()].map(({ done }) => done));
  }

  return {
    transact,
    handle(given) {
      handlers = given;
    },
    async poll() {
      const options = {
        batchSize: 50,
        burstWhenBatchFull: true,
        pollingIntervalSeconds: 1,
        notifyPollingIntervalSeconds: 1,
      };
      for (const queue of QUEUES.filter((name) => handlers[name])) {
        await boss.work<Omit<Ticket, "queue">>(queue, options, (due) =>
          transact(async (tx) => {
            for (const { data } of due) await tx.handOn({ ...data, queue });
          }),
        );
      }
    },
    async stop() {
      await Promise.all(QUEUES.map((queue) => boss.offWork(queue)));
      await within(DRAIN_MS, untilIdle());
      handlers = {};
      leases.close();
      await within(1000, untilIdle());
      await spent.flush();
      await boss.stop({ graceful: true, timeout: 1000 });
    },
  };
}

function nameOf({ queue, key }: Job): string {
  return `${queue}:${key}`;
}

function fromNow(milliseconds: number): Date {
  return new Date(Date.now() + milliseconds);
}

async function within(milliseconds: number, work: Promise<void>): Promise<void> {
  const timer = new AbortController();
  const timeUp = sleep(milliseconds, undefined, { signal: timer.signal }).catch(() => {});
  await Promise.race([work, timeUp]);
  timer.abort();
}

import { setTimeout as sleep } from "node:timers/promises";
import { type Log, noteForLog, withNewRequestId } from "../domain/log.ts";
import { serially } from "../domain/serially.ts";
import type { Store } from "../store/store.ts";
import type { JobData } from "./boss.ts";
import { type Job, nameOf, type Queue } from "./job.ts";
import {
  type Crashes,
  createLeases,
  forgetCrashes,
  type HeldLease,
  type LeaseRow,
  markRunning,
  putOffForADay,
  RENEW_EVERY_MS,
  releaseIfDone,
  takeLapsed,
} from "./leases.ts";
import { createSlots, type Leave } from "./slots.ts";

/** Leases are let go of together. Work that comes for one meanwhile finds it still held. */
const RELEASE_AFTER_MS = 40;
const RETRY_RELEASE_AFTER_MS = 1000;
/** Every lease lapses in an outage of the database, so their holders get time to renew them. */
const PATIENCE_AFTER_OUTAGE_MS = RENEW_EVERY_MS + 1500;

// A process that dies takes all its work with it, and nothing says which piece was at fault. So work
// that has been in two crashes runs alone, and is given up only if the process dies again.
const ALONE_AFTER = 2;
/** For work that takes too long to be kept alone, in a process that is never idle. */
const MOST_SHARED = 5;
/** By then, giving it up has killed the process too. */
const PUT_OFF_AFTER = 7;

function treatmentOf({ crashes, crashedAlone }: Crashes) {
  if (crashes >= PUT_OFF_AFTER) return "put off";
  if (crashedAlone || crashes >= MOST_SHARED) return "give up";
  return crashes >= ALONE_AFTER ? "run alone" : "run";
}

/** A job as its handler gets it. */
export type Attempt = JobData & Pick<Job, "given">;

/** Each answers false if the lease is no longer this process's. */
interface Runner {
  /** Has the handler do what is due. It calls `itemDone` between one item and the next. */
  run(job: Attempt, lease: HeldLease, itemDone: () => Promise<void>): Promise<boolean>;
  giveUp(job: Attempt, lease: HeldLease): Promise<boolean>;
}

/** Runs the work that this process holds leases for. */
interface Worker {
  /** Starts on a lease that was taken for this process at this `performance.now()`. */
  start(job: Attempt, lease: LeaseRow, takenAt: number): void;
  /** More work has come for a lease. If that is this process's, its handler runs again. */
  wake(lease: LeaseRow): void;
  /** The lease of this name, if all its work is done and it only waits to be released. */
  idleLease(name: string): Omit<LeaseRow, "name"> | undefined;
  /** Takes on the work of processes that have died. It never throws. */
  takeOver(wanted: { queues?: Queue[]; names?: string[] }): Promise<void>;
  /** Resolves once all work is done, or left for later. */
  untilIdle(): Promise<void>;
  /** Records that the end of this process is no fault of its work. It never throws. */
  expectEnd(): Promise<void>;
  /** Tells all running work to stop. */
  close(): void;
}

interface Work {
  job: Attempt;
  lease: HeldLease;
  /** The highest count of wake-ups that is known, and the highest that the handler has begun after. */
  woken: number;
  handled: number;
  running?: Promise<void>;
  /** For work that was taken over, until its first item is done. */
  past?: Crashes;
  leave?: Leave;
  /** Until this `performance.now()`, the lease is sure to be held, and so the job's `given` holds. */
  givenUntil: number;
}

export function createWorker(store: Store, log: Log, runner: Runner): Worker {
  const slots = createSlots();
  const leases = createLeases(store, log);
  const works = new Map<number, Work>();
  /** Those of them whose handlers are done, by name. */
  const idleWorks = new Map<string, Work>();
  const takeovers = new Set<Promise<void>>();
  let releaseTimer: NodeJS.Timeout | undefined;
  let isEnding = false;
  let isClosed = false;
  let patientUntil = 0;

  function start(job: Attempt, row: LeaseRow, { past, givenUntil = 0 }: Partial<Work>): void {
    if (isClosed) return;
    const lease = leases.hold(row.fence);
    works.set(row.fence, { job, lease, woken: row.calls, handled: -1, past, givenUntil });
    wake(row);
  }

  function wake({ fence, calls }: LeaseRow): void {
    const work = works.get(fence);
    if (!work) return;
    work.woken = Math.max(work.woken, calls);
    if (work.running || work.handled >= work.woken) return;
    forgetIdle(work);
    work.running = withNewRequestId(() => runWhileWoken(work));
  }

  async function runWhileWoken(work: Work): Promise<void> {
    const { queue } = work.job;
    noteForLog({ stage: queue });
    try {
      while (work.handled < work.woken) {
        if (!(await runOnce(work))) return drop(work);
      }
      work.running = undefined;
      idleWorks.set(nameOf(work.job), work);
      releaseSoon(RELEASE_AFTER_MS);
    } catch (err) {
      log.warn({ err, queue }, "left work for recovery");
      // A lease that merely lapsed would count as a crash.
      while (!(await work.lease.abandon()) && !isClosed) await sleep(RETRY_RELEASE_AFTER_MS);
      drop(work);
    }
  }

  async function runOnce(work: Work): Promise<boolean> {
    const { lease, past } = work;
    const { queue, key } = work.job;
    const treatment = past ? treatmentOf(past) : "run";
    if (treatment !== "run")
      log.warn({ queue, key, ...past, treatment }, "took over work whose process keeps dying");
    if (treatment === "put off") {
      await putOffForADay(store.db, lease.number);
      log.error({ queue, key }, "could not give up work that kills its process, and put it off");
      return false;
    }

    const mark = (running: "alone" | "shared" | null) =>
      markOwn([lease.number], isEnding ? null : running);
    work.leave = await (treatment === "run" ? slots.enter(queue, mark) : slots.enterAlone(mark));
    try {
      lease.signal.throwIfAborted();
      if (treatment === "give up") {
        const isKept = await runner.giveUp(work.job, lease);
        work.past = undefined;
        return isKept;
      }
      if (past && treatment === "run") await mark("shared");
      const given = performance.now() < work.givenUntil ? work.job.given : undefined;
      const job = { ...work.job, given };
      work.handled = work.woken;
      work.job = { queue, key };
      async function itemDone(): Promise<void> {
        if (!work.past) return;
        await clearPast(work);
        work.leave?.();
        work.leave = await slots.enter(queue, mark);
      }
      const isKept = await runner.run(job, lease, itemDone);
      if (isKept) await clearPast(work);
      return isKept;
    } finally {
      work.leave();
    }
  }

  async function clearPast(work: Work): Promise<void> {
    if (work.past?.crashes) await forgetCrashes(store.db, work.lease.number);
    work.past = undefined;
  }

  async function markOwn(fences: number[], running: "alone" | "shared" | null): Promise<void> {
    if (fences.length === 0) return;
    await markRunning(store.db, fences, running).catch((err) => {
      log.warn({ err }, "could not record which work is running");
    });
  }

  function forgetIdle(work: Work): void {
    const name = nameOf(work.job);
    if (idleWorks.get(name) === work) idleWorks.delete(name);
  }

  function drop(work: Work): void {
    work.lease.forget();
    works.delete(work.lease.number);
    forgetIdle(work);
  }

  function releaseSoon(delay: number): void {
    if (!isClosed) releaseTimer ??= setTimeout(release, delay).unref();
  }

  const release = serially(async () => {
    clearTimeout(releaseTimer);
    releaseTimer = undefined;
    const idle = [...works.values()].filter(({ running }) => !running);
    if (idle.length === 0) return;
    try {
      const fences = idle.map(({ lease }) => lease.number);
      const handled = idle.map((work) => work.handled);
      const kept = await releaseIfDone(store.db, fences, handled);
      const rows = new Map(kept.map((row) => [row.fence, row]));
      for (const work of idle) {
        const row = rows.get(work.lease.number);
        if (row) wake(row);
        else if (!work.running) drop(work);
      }
      if (kept.length > 0) releaseSoon(RELEASE_AFTER_MS);
    } catch (err) {
      log.warn({ err }, "could not release leases");
      releaseSoon(RETRY_RELEASE_AFTER_MS);
    }
  });

  async function takeOver(queues: Queue[], names: string[]): Promise<void> {
    // While it is patient it takes nothing, but still learns whether the outage goes on.
    const wanted = performance.now() < patientUntil ? { queues: [], names: [] } : { queues, names };
    try {
      const taken = await takeLapsed(store.db, { ...wanted, own: [...works.keys()] });
      for (const { queue, crashes, crashedAlone, ...row } of taken) {
        const key = row.name.slice(queue.length + 1);
        start({ queue, key }, row, { past: { crashes, crashedAlone } });
      }
    } catch (err) {
      patientUntil = performance.now() + PATIENCE_AFTER_OUTAGE_MS;
      log.warn({ err }, "could not look for abandoned work");
    }
  }

  const unfinished = () => [
    ...takeovers,
    ...[...works.values()].flatMap(({ running }) => running ?? []),
  ];

  return {
    start: (job, row, takenAt) => start(job, row, { givenUntil: takenAt + RENEW_EVERY_MS }),
    wake,
    idleLease(name) {
      const work = idleWorks.get(name);
      return work && { fence: work.lease.number, calls: work.handled };
    },
    takeOver({ queues = [], names = [] }) {
      const taking = takeOver(queues, names).finally(() => takeovers.delete(taking));
      takeovers.add(taking);
      return taking;
    },
    async untilIdle() {
      do {
        await Promise.all(unfinished());
        await release();
      } while (unfinished().length > 0);
    },
    expectEnd() {
      isEnding = true;
      return markOwn([...works.keys()], null);
    },
    close() {
      isClosed = true;
      clearTimeout(releaseTimer);
      leases.close();
    },
  };
}

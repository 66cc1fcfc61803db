import { setImmediate } from "node:timers/promises";
import type { PgBoss } from "pg-boss";
import { codeOf } from "../domain/errors.ts";
import { placeKey } from "../domain/message.ts";
import { within } from "../domain/within.ts";
import {
  asOvertaken,
  encodeCommit,
  Overtaken,
  sendCommits,
  unlessOvertaken,
  write,
} from "../store/commit.ts";
import { maskOf } from "../store/masking.ts";
import type { Db } from "../store/schema.ts";
import type { Store } from "../store/store.ts";
import type { Answer, StoreWrite } from "../store/writes.ts";
import { cancelJobs, sendJobs } from "./boss.ts";
import {
  type Cancellation,
  type Commit,
  type Job,
  nameOf,
  type Queue,
  type Transact,
  type Tx,
  type Write,
} from "./job.ts";
import { releaseKept } from "./leases.ts";

/** A group that waits this long for a lock gives up, and each of its commits waits by itself. */
const PATIENCE = "250ms";
/** The next group goes after this long, even if the last has not been answered. */
const LONGEST_WAIT_MS = 1000;
/** A bigger commit would hold up its group, and so goes by itself. */
const MOST_GROUPED_BYTES = 256 * 1024;
const MOST_IN_A_GROUP = 100;
/** Postgres's errors after which the transaction is known to be rolled back. */
const ROLLED_BACK = /^((22|23|42|54|55|P0|SY)...|40001|40P01)$/;

/** What a process does with work that it can start itself. */
interface Starter {
  handles(queue: Queue): boolean;
  /** The lease of this name, if this process has done all its work and not yet let go of it. */
  idleLease(name: string): { fence: number; calls: number } | undefined;
  /** The job's lease has been called, in a commit that was sent at this `performance.now()`. */
  start(job: Job, called: Answer & { kind: "called" }, sentAt: number): void;
}

/** One commit, sorted by who carries out each part. */
interface Parts {
  rows: StoreWrite[];
  /** These start here, under a lease that the commit takes. */
  here: Job[];
  /** These are pg-boss's. */
  later: Job[];
  cancelled: Cancellation[];
}

interface Waiting extends Pick<Parts, "later" | "cancelled"> {
  encoded: Buffer;
  resolve(answers: Answer[]): void;
  reject(error: unknown): void;
}

/** The two ways to change the database and hand work on with it. */
export function createCommits(store: Store, boss: PgBoss, starter: Starter) {
  const waiting: Waiting[] = [];
  let isSending = false;

  function split(writes: readonly Write[]): Parts {
    const parts: Parts = { rows: [], here: [], later: [], cancelled: [] };
    for (const one of writes) {
      if (one.kind === "cancel job") parts.cancelled.push(one);
      else if (one.kind !== "job") parts.rows.push(one);
      const job = jobOf(one);
      if (job) parts[job.at || !starter.handles(job.queue) ? "later" : "here"].push(job);
    }
    return parts;
  }

  async function tellBoss(db: Db, commits: Pick<Parts, "later" | "cancelled">[]): Promise<void> {
    const [later, cancelled] = [
      commits.flatMap((one) => one.later),
      commits.flatMap((one) => one.cancelled),
    ];
    await sendJobs(boss, db, later);
    for (const one of cancelled) if ("key" in one) await releaseKept(db, nameOf(one));
    await cancelJobs(boss, db, cancelled);
  }

  /** One statement, and a transaction around it only if pg-boss has a part. */
  function send(group: Waiting[], patience?: string): Promise<Answer[][]> {
    const encoded = group.map((one) => one.encoded);
    if (group.every(({ later, cancelled }) => later.length + cancelled.length === 0))
      return sendCommits(store.db, encoded, patience);
    return store.transaction(async (db) => {
      const answers = await sendCommits(db, encoded, patience);
      const written = group.filter((_one, index) => answers[index]?.[0]?.kind !== "failed");
      await tellBoss(db, written);
      return answers;
    });
  }

  function sendAlone(one: Waiting): void {
    send([one]).then(
      ([answers = []]) => one.resolve(answers),
      (error) => one.reject(asOvertaken(error)),
    );
  }

  async function sendGroup(group: Waiting[]): Promise<void> {
    try {
      const answers = await send(group, PATIENCE);
      for (const [index, one] of group.entries()) one.resolve(answers[index] ?? []);
    } catch (error) {
      // A bad value, a change of roles or a held lock must fail only its own commit.
      const mayRepeat = error instanceof Overtaken || ROLLED_BACK.test(String(codeOf(error)));
      for (const one of group) mayRepeat ? sendAlone(one) : one.reject(error);
    }
  }

  /** Commits that arrive while a group is in flight go together in the next. */
  async function sendWaiting(): Promise<void> {
    isSending = true;
    while (waiting.length > 0) {
      await setImmediate();
      await within(LONGEST_WAIT_MS, sendGroup(waiting.splice(0, MOST_IN_A_GROUP)));
    }
    isSending = false;
  }

  /** Sorted, so that two commits cannot deadlock. */
  function callsOf(jobs: Map<string, Job>, { claims }: { claims: boolean }): StoreWrite[] {
    const writes: StoreWrite[] = [];
    for (const [name, { queue, key }] of [...jobs].sort(([a], [b]) => (a < b ? -1 : 1))) {
      const isClaiming = claims && queue.startsWith("deliver-");
      // Only the commit that makes a lease may claim a post for it.
      const idle = isClaiming && starter.idleLease(name);
      if (idle) writes.push({ kind: "release lease", ...idle });
      writes.push({ kind: "call lease", name, claims: isClaiming ? key : undefined });
    }
    return writes;
  }

  function startCalled(jobs: Map<string, Job>, answers: Answer[], sentAt: number): void {
    for (const called of answers.filter((answer) => answer.kind === "called")) {
      const job = jobs.get(called.name);
      const claimed = answers.find((one) => one.kind === "claimed" && one.placeKey === job?.key);
      if (job) starter.start({ ...job, given: claimed ?? job.given }, called, sentAt);
    }
  }

  const commit: Commit = async (writes) => {
    if (writes.length === 0) return [];
    const { rows, here, later, cancelled } = split(writes);
    const jobs = byLease(here);
    const encoded = encodeCommit([...rows, ...callsOf(jobs, { claims: true })], maskOf(store.db));
    const sentAt = performance.now();
    const answered = new Promise<Answer[]>((resolve, reject) => {
      const one = { encoded, later, cancelled, resolve, reject };
      if (encoded.length > MOST_GROUPED_BYTES) return sendAlone(one);
      waiting.push(one);
      if (!isSending) void sendWaiting();
    });
    const answers = unlessOvertaken(await answered);
    startCalled(jobs, answers, sentAt);
    // Should this be lost, each of them looks again by itself.
    const unblocked = unblockedIn(answers);
    if (unblocked.length > 0) await commit(unblocked).catch(() => {});
    return answers;
  };

  /** For work that must read under its own locks, or write what no `Write` can. */
  const transact: Transact = async (work) => {
    const here: Job[] = [];
    const toTell: (() => void)[] = [];
    const sentAt = performance.now();
    const result = await store.transaction(async (db) => {
      const tx: Tx = {
        db,
        async write(writes) {
          const parts = split(writes);
          const unblocked = unblockedIn(await write(db, parts.rows));
          await tellBoss(db, [parts]);
          // What is handed on may yet change in this transaction.
          here.push(...parts.here.map((job) => ({ ...job, given: undefined })));
          if (unblocked.length > 0) await tx.write(unblocked);
        },
        handOn: (job) => tx.write([{ kind: "job", ...job }]),
        afterCommit: (tell) => void toTell.push(tell),
      };
      const result = await work(tx);
      // Leases are called last, so that none stays locked while the work waits.
      const jobs = byLease(here);
      const answers = await write(db, callsOf(jobs, { claims: false }));
      toTell.push(() => startCalled(jobs, answers, sentAt));
      return result;
    });
    for (const tell of toTell) tell();
    return result;
  };

  return { commit, transact };
}

/** The work that a write brings. A terminal collects its own posts, from whichever process it is in. */
function jobOf(one: Write): Job | undefined {
  if (one.kind === "job") return one;
  if (one.kind === "add to inbox" && one.queue !== "held")
    return { queue: one.queue, key: one.conversation };
  if (one.kind === "post" && one.place.platform !== "local")
    return { queue: `deliver-${one.place.platform}`, key: placeKey(one.place) };
  return undefined;
}

function byLease(jobs: Job[]): Map<string, Job> {
  const byName = new Map<string, Job>();
  for (const job of jobs) if (!byName.has(nameOf(job))) byName.set(nameOf(job), job);
  return byName;
}

function unblockedIn(answers: Answer[]): Write[] {
  return answers
    .filter((answer) => answer.kind === "unblocked")
    .map(({ proposal }) => ({ kind: "job", queue: "run", key: proposal }));
}

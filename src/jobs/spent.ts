import type { PgBoss } from "pg-boss";
import type { Log } from "../domain/log.ts";
import type { Queue } from "./job.ts";

const DELETE_AFTER_MS = 1000;

/** Deletes in batches the jobs whose work is done. One that stays only wakes a handler for nothing. */
export function collectSpent(boss: PgBoss, log: Log) {
  const spent = new Map<Queue, string[]>();
  let timer: NodeJS.Timeout | undefined;
  let deleting = Promise.resolve();

  function flush(): Promise<void> {
    clearTimeout(timer);
    timer = undefined;
    const batches = [...spent];
    spent.clear();
    deleting = deleting
      .then(async () => {
        for (const [queue, ids] of batches) await boss.deleteJob(queue, ids);
      })
      .catch((err) => log.debug({ err }, "left finished jobs in the queue"));
    return deleting;
  }

  function add(queue: Queue, ids: string[]): void {
    spent.set(queue, [...(spent.get(queue) ?? []), ...ids]);
    if (!timer) timer = setTimeout(flush, DELETE_AFTER_MS).unref();
  }

  return { add, flush };
}

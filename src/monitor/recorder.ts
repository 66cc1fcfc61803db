import type { Log } from "../domain/log.ts";
import { addFailures, type NewFailure, pruneFailures } from "../store/failures.ts";
import type { Db } from "../store/schema.ts";

const MOST_WAITING = 200;
const RETRY_MS = 5000;

export interface Recorder {
  /** Returns at once, so it is safe inside a transaction, even on a single connection. */
  add(failure: NewFailure): void;
  /** Starts writing. The function that it returns writes what still waits, and stops. */
  open(db: Db): () => Promise<void>;
}

/** Writes failures behind the work's back, a batch at a time. An outage keeps only the latest. */
export function createRecorder(log: Log): Recorder {
  let waiting: NewFailure[] = [];
  let target: Db | undefined;
  let writing: Promise<void> | undefined;
  let retry: NodeJS.Timeout | undefined;
  let isFailing = false;

  function wake(): void {
    if (!target || writing || retry || waiting.length === 0) return;
    writing = write(target).finally(() => {
      writing = undefined;
      wake();
    });
  }

  async function write(db: Db): Promise<void> {
    const batch = waiting.splice(0);
    try {
      await addFailures(db, batch);
    } catch (err) {
      waiting = [...batch, ...waiting].slice(-MOST_WAITING);
      if (!isFailing) log.warn({ err }, "could not record failures, and will try again");
      isFailing = true;
      retry = setTimeout(tryAgain, RETRY_MS).unref();
      return;
    }
    isFailing = false;
    await pruneFailures(db).catch((err) => log.debug({ err }, "could not prune failures"));
  }

  function tryAgain(): void {
    retry = undefined;
    wake();
  }

  return {
    add(failure) {
      waiting = [...waiting, failure].slice(-MOST_WAITING);
      wake();
    },
    open(db) {
      target = db;
      wake();
      return async () => {
        while (writing) await writing;
        target = undefined;
        clearTimeout(retry);
      };
    },
  };
}

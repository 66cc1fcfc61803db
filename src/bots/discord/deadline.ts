export const LATE = Symbol("late");

/** Discord allows 3 s from a click or command to its acknowledgement. The rest is for transit. */
export const ACKNOWLEDGE_WITHIN_MS = 2000;

/** What `work` gives, or `LATE` after `limitMs`. The work goes on either way. */
export async function within<T>(limitMs: number, work: Promise<T>): Promise<T | typeof LATE> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<typeof LATE>((resolve) => {
    timer = setTimeout(resolve, limitMs, LATE);
  });
  try {
    return await Promise.race([work, deadline]);
  } finally {
    clearTimeout(timer);
  }
}

/** Waits unless `signal` aborts, and says whether the whole time passed. */
export function pause(milliseconds: number, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, milliseconds);
    function end() {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve(!signal.aborted);
    }
    signal.addEventListener("abort", end);
    if (signal.aborted) end();
  });
}

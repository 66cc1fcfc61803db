/**
 * Runs `work` one pass at a time. Each call resolves after a pass that began no earlier than it, and
 * calls that arrive during one pass share the next.
 */
export function serially<T>(work: () => Promise<T>): () => Promise<T> {
  let last: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  return () => {
    next ??= last.then(() => {
      next = undefined;
      return work();
    });
    last = next.catch(() => {});
    return next;
  };
}

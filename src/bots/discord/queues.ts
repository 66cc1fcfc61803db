/** Runs work after all that was given earlier for the same channel has ended. */
export type InOrder = (channel: string, work: () => Promise<void>) => Promise<void>;

export function createQueues(): InOrder {
  const queues = new Map<string, Promise<void>>();
  return async (channel, work) => {
    const turn = (queues.get(channel) ?? Promise.resolve()).then(work, work);
    queues.set(channel, turn);
    try {
      await turn;
    } finally {
      if (queues.get(channel) === turn) queues.delete(channel);
    }
  };
}

/** Whether this is a message's id, which is its time in seconds. A command's id is not. */
export function isTimestamp(id: string | undefined): id is string {
  return id !== undefined && /^\d{1,11}\.\d+$/.test(id);
}

export function timeOf(timestamp: string): string {
  return new Date(Number(timestamp) * 1000).toISOString();
}

import { DateTime } from "luxon";

/** In days. Retention keeps usage for the longest. */
export const PERIODS = [7, 30, 90];

interface Day {
  start: Date;
  label: string;
}

/** By time zone. Working out a day in one is slow, and the answer holds until midnight. */
const calendars = new Map<string, Day[]>();

/** The days of the longest period, with today last. */
export function daysUpTo(now: Date, zone: string): Day[] {
  const today = DateTime.fromJSDate(now, { zone }).setLocale("en-US").startOf("day");
  const known = calendars.get(zone);
  if (known?.at(-1)?.start.getTime() === today.toMillis()) return known;

  const length = Math.max(...PERIODS);
  const days = Array.from({ length }, (_, index) => {
    const day = today.minus({ days: length - 1 - index }).startOf("day");
    return { start: day.toJSDate(), label: day.toFormat("d LLL") };
  });
  calendars.set(zone, days);
  return days;
}

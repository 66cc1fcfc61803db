import fc from "fast-check";
import { DateTime } from "luxon";
import { expect, it } from "vitest";
import { requireCron, ticksAfter } from "../../src/automation/schedules/cron.ts";

const ticks = (cron, timezone, after) =>
  ticksAfter({ cron, timezone }, new Date(after), 3).map((tick) => tick.toISOString().slice(5, 16));

it.each([
  [
    "Berlin 09:00 in spring",
    "0 9 * * *",
    "Europe/Berlin",
    "2026-03-28T00:00Z",
    ["03-28T08:00", "03-29T07:00", "03-30T07:00"],
  ],
  [
    "Berlin 09:00 in autumn",
    "0 9 * * *",
    "Europe/Berlin",
    "2026-10-24T00:00Z",
    ["10-24T07:00", "10-25T08:00", "10-26T08:00"],
  ],
  [
    "New York's repeated 01:30",
    "30 1 * * *",
    "America/New_York",
    "2026-10-31T00:00Z",
    ["10-31T05:30", "11-01T05:30", "11-02T06:30"],
  ],
  [
    "New York's missing 02:30",
    "30 2 * * *",
    "America/New_York",
    "2026-03-07T00:00Z",
    ["03-07T07:30", "03-08T07:30", "03-09T06:30"],
  ],
])("%s fires once a day", (_title, cron, timezone, after, expected) => {
  expect(ticks(cron, timezone, after)).toEqual(expected);
});

it("fires once on each day around a change of clocks, however late each tick is handled", () => {
  const change = fc.constantFrom(
    ["America/New_York", "2026-03-06T17:00Z"],
    ["America/New_York", "2026-10-30T17:00Z"],
    ["Europe/Berlin", "2026-03-27T12:00Z"],
    ["Europe/Berlin", "2026-10-23T12:00Z"],
  );
  fc.assert(
    fc.property(
      change,
      fc.nat(4),
      fc.constantFrom(0, 30),
      fc.nat(200),
      ([timezone, start], hour, minute, late) => {
        let now = new Date(start);
        const days = [1, 2, 3, 4].map(() => {
          const [tick] = ticksAfter({ cron: `${minute} ${hour} * * *`, timezone }, now, 1);
          now = new Date(tick.getTime() + late * 60_000);
          return DateTime.fromJSDate(tick, { zone: timezone }).ordinal;
        });
        expect(days.map((day) => day - days[0])).toEqual([0, 1, 2, 3]);
      },
    ),
    { numRuns: 80 },
  );
});

it.each([
  "* * * * * *",
  "0 9 * *",
  "61 * * * *",
  "0 0 31 2 *",
  "H * * * *",
  "every day",
  "@secondly",
])("refuses the cron line %j", (cron) =>
  expect(() => requireCron({ cron, timezone: "UTC" }, new Date())).toThrow(/not a cron line/),
);

import { expect, it } from "vitest";
import { hasPostgres } from "../support/database.ts";
import { FEWEST_CYCLES } from "./plan.ts";
import { report } from "./report.ts";
import { runChaos } from "./run.ts";

// How soon work resumes depends on the machine's load, so only `npm run chaos` fails on that.
it.skipIf(!hasPostgres)(
  "three replicas keep every promise through every kind of fault",
  async () => {
    const result = await runChaos({ seed: process.env.SEED ?? "1", cycles: FEWEST_CYCLES });
    expect([...result.findings, ...result.problems], report(result)).toEqual([]);
    expect(result.history.cycles).toHaveLength(FEWEST_CYCLES);
  },
  180_000,
);

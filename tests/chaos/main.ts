// `npm run chaos`
import { FEWEST_CYCLES } from "./plan.ts";
import { hasPassed, report } from "./report.ts";
import { runChaos } from "./run.ts";

const { SEED: seed = "1", CYCLES = "1000" } = process.env;
const cycles = Number(CYCLES);
if (!Number.isInteger(cycles) || cycles < FEWEST_CYCLES) {
  console.error(`CYCLES is "${CYCLES}". Give a whole number, ${FEWEST_CYCLES} or more.`);
  process.exit(2);
}
// By default a signal skips the exit handlers, and would leave a frozen replica behind.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

console.log(`SEED=${seed} CYCLES=${cycles}: three replicas, one Postgres, Slack and Discord`);
const onRound = (round: number, of: number) =>
  console.log(`Round ${round} of ${of} ended at ${Math.round(process.uptime())} s`);
const result = await runChaos({ seed, cycles, onRound });
console.log(report(result));
console.log(hasPassed(result) ? "Passed." : "Failed.");
process.exit(hasPassed(result) ? 0 : 1);

// A program on the built library, with three actions whose every run leaves a line in ./ledger-PAYEE.
// They differ in what they allow after a crash. HANG=1 makes them never return from a run, nor from
// the preview of a payment to "slow".
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { defineAction, start, z } from "../../dist/index.js";

const { HANG } = process.env;

const paying = (name, afterCrash) =>
  defineAction({
    name: `ledger.${name}`,
    description: "Pay somebody.",
    risk: "write",
    input: z.object({ to: z.string() }),
    async preview({ to }) {
      if (HANG && to === "slow") {
        console.log("previewing for ever");
        await new Promise(() => {});
      }
      return {
        summary: `Pay ${to}`,
        changes: [{ target: `payee:${to}`, before: "unpaid", after: "paid" }],
      };
    },
    async run({ to }, { idempotencyKey, checkpoint }) {
      await checkpoint({ to });
      appendFileSync(`ledger-${to}`, `${idempotencyKey}\n`);
      if (HANG) await new Promise(() => {});
      return "paid";
    },
    recover: () => "unknown",
    ...afterCrash,
  });

function readLedger({ to }, { idempotencyKey, checkpoint }) {
  const file = `ledger-${to}`;
  const paid = existsSync(file) && readFileSync(file, "utf8").includes(idempotencyKey);
  return checkpoint && paid ? "happened" : "absent";
}

const actions = [
  paying("recovering", { recover: readLedger }),
  paying("idempotent", { idempotent: true }),
  paying("plain", {}),
];
const sayso = await start({ actions });
process.once("SIGTERM", () => sayso.stop());

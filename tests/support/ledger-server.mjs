// A program on the built library, with an action whose every run leaves a line in ./ledger.
// RECOVER=1 lets it read the ledger after a crash. HANG=1 makes it never return from a run,
// nor from the preview of a payment to "slow".
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { defineAction, start, z } from "../../dist/index.js";

const { RECOVER, HANG, IDEMPOTENT } = process.env;

const pay = defineAction({
  name: "ledger.pay",
  description: "Pay somebody.",
  risk: "write",
  input: z.object({ to: z.string() }),
  idempotent: Boolean(IDEMPOTENT),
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
    appendFileSync("ledger", `${idempotencyKey}\n`);
    if (HANG) await new Promise(() => {});
    return "paid";
  },
  recover(_input, { idempotencyKey, checkpoint }) {
    if (!RECOVER) return "unknown";
    const paid = existsSync("ledger") && readFileSync("ledger", "utf8").includes(idempotencyKey);
    return checkpoint && paid ? "happened" : "absent";
  },
});

const sayso = await start({ actions: [pay] });
process.once("SIGTERM", () => sayso.stop());

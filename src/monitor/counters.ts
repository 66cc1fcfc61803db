import { Counter, Histogram, type Registry } from "prom-client";
import type { Observation } from "../domain/monitor.ts";

const MOST_ACTIONS = 500;
const MOST_MODELS = 50;
const OTHER = "_other";

/** Passes the first `most` values that it meets, and gives one name to all later ones. */
function bounded(most: number): (value: string) => string {
  const seen = new Set<string>();
  return (value) => {
    if (seen.size < most) seen.add(value);
    return seen.has(value) ? value : OTHER;
  };
}

/** Adds the metrics of what this process does, and returns the way to count. */
export function addCounters(registry: Registry): (observation: Observation) => void {
  const registers = [registry];
  const intents = new Counter({
    name: "sayso_intents_total",
    help: "Intents that have ended.",
    labelNames: ["project", "action", "source", "outcome"],
    registers,
  });
  const decisions = new Counter({
    name: "sayso_decisions_total",
    help: "The policy's decisions on new intents.",
    labelNames: ["project", "action", "effect"],
    registers,
  });
  const approvals = new Histogram({
    name: "sayso_approval_duration_seconds",
    help: "Time from the opening of a card to the vote that approved it.",
    labelNames: ["project"],
    buckets: [5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600],
    registers,
  });
  const failures = new Counter({
    name: "sayso_failures_total",
    help: "Failures, as the errors command lists them.",
    labelNames: ["project", "kind"],
    registers,
  });
  const modelCalls = new Counter({
    name: "sayso_model_calls_total",
    help: "Calls of a model, by how they ended.",
    labelNames: ["project", "model", "result"],
    registers,
  });
  const latency = new Histogram({
    name: "sayso_model_duration_seconds",
    help: "Time that a call of a model took, with its retries.",
    labelNames: ["project", "model"],
    buckets: [0.25, 0.5, 1, 2, 5, 10, 20, 40, 80, 160],
    registers,
  });
  const tokens = new Counter({
    name: "sayso_model_tokens_total",
    help: "Tokens that a model read and wrote.",
    labelNames: ["project", "model", "direction"],
    registers,
  });
  const boundedAction = bounded(MOST_ACTIONS);
  const boundedModel = bounded(MOST_MODELS);

  // A model can invent any number of names, and none of them has a source.
  function actionOf({ action, source }: { action: string; source: string | undefined }): string {
    return source ? boundedAction(action) : OTHER;
  }

  function countModelCall({ project, result, ...call }: Observation & { kind: "model" }): void {
    const labels = { project, model: boundedModel(call.model) };
    modelCalls.inc({ ...labels, result });
    latency.observe(labels, call.seconds);
    const used = { input: call.usage?.inputTokens, output: call.usage?.outputTokens };
    for (const [direction, amount = 0] of Object.entries(used)) {
      // The numbers are a server's, and a counter throws on a bad one.
      if (Number.isFinite(amount) && amount > 0) tokens.inc({ ...labels, direction }, amount);
    }
  }

  return (seen) => {
    const { project } = seen;
    switch (seen.kind) {
      case "outcome": {
        const { source = "none", outcome } = seen;
        return intents.inc({ project, action: actionOf(seen), source, outcome });
      }
      case "decision":
        return decisions.inc({ project, action: actionOf(seen), effect: seen.effect });
      case "approval":
        return approvals.observe({ project }, Math.max(0, seen.seconds));
      case "failure":
        return failures.inc({ project, kind: seen.failure });
      case "model":
        return countModelCall(seen);
    }
  };
}

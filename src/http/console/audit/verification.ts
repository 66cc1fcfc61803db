import { setImmediate } from "node:timers/promises";
import type { Engine } from "../../../engine/engine.ts";
import { recordCheck } from "../../../store/audit-checks.ts";
import { verifyAudit } from "../../../store/verify-audit.ts";

/** A verification that this process has begun and not recorded. */
export interface Attempt {
  /** The last event that was found good. */
  reached: number;
  broke: boolean;
  /** It never rejects. */
  ended: Promise<void>;
}

/** The embedded database never lets go of the event loop by itself. */
const EVENTS_PER_PAUSE = 200;

const attempts = new WeakMap<Engine, Map<string, Attempt>>();

export function attemptOf(engine: Engine, project: string): Attempt | undefined {
  return attempts.get(engine)?.get(project);
}

/** Verifies the whole chain in the background, unless that is under way here already. */
export function startVerifying(engine: Engine, by: { project: string; actor: string }): Attempt {
  const { project } = by;
  const ours = attempts.get(engine) ?? new Map<string, Attempt>();
  attempts.set(engine, ours);
  const earlier = ours.get(project);
  if (earlier && !earlier.broke) return earlier;

  async function verify() {
    try {
      const verdict = await verifyAudit(engine.store.db, project, undefined, (seq) => {
        attempt.reached = seq;
        return seq % EVENTS_PER_PAUSE === 0 ? setImmediate() : undefined;
      });
      await recordCheck(engine.store.db, { ...by, at: engine.now() }, verdict);
      ours.delete(project);
    } catch (err) {
      attempt.broke = true;
      engine.log.warn({ err, project }, "could not finish verifying the audit log");
    }
  }
  const attempt: Attempt = { reached: 0, broke: false, ended: verify() };
  ours.set(project, attempt);
  return attempt;
}

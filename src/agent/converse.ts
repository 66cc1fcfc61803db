import { denial } from "../domain/decision.ts";
import type { TurnProgress } from "../domain/inbox.ts";
import type { Snapshot } from "../domain/runner.ts";
import { whyHalted } from "../engine/halt.ts";
import { type Meter, whyNoTokens } from "../engine/limits.ts";
import { makeCalls } from "./calls.ts";
import { draftOf, end } from "./ending.ts";
import { errandRules, isCalledOff } from "./errand.ts";
import { knowledgeFor } from "./knowledge.ts";
import type { Model } from "./model/model.ts";
import { openTurn } from "./opening.ts";
import { systemPrompt } from "./prompt.ts";
import { respond } from "./respond.ts";
import { type Stop, stops } from "./stops.ts";
import { toolboxFor, toolsOf } from "./toolbox.ts";
import { addEntries } from "./transcript.ts";
import type { Turn } from "./turn.ts";

const MOST_STEPS = 20;
const MOST_CORRECTIONS = 3;

/** Calls the model and makes its calls, until it answers, proposes a change, or must stop. */
export async function converse(turn: Turn, snapshot: Snapshot, model: Model): Promise<void> {
  const { engine, transcript, progress, requester, feedback, signal } = turn;
  const { project } = snapshot;
  const { errand } = turn.conversation;
  const toolbox = toolboxFor(snapshot, requester, errand?.origin);
  if (!turn.row.progress)
    await openTurn(turn, { snapshot, toolbox, historyTokens: model.historyTokens });
  const knowledge = await knowledgeFor(engine, snapshot, { requester, origin: errand?.origin });
  const situation = errand ? [errandRules(errand), ...knowledge] : knowledge;
  const system = [systemPrompt(snapshot, toolbox), ...situation].join("\n\n");
  const onText = (text: string) => feedback.write(draftOf(turn, text));

  while (true) {
    const meter = { db: engine.store.db, project, requester, now: engine.now() };
    const before = (await whyInterrupted(turn)) ?? (await whyNoStep(progress, meter));
    if (before) return end(turn, { stop: before });

    feedback.step("Thinking");
    const request = { system, tools: toolsOf(toolbox, transcript.entries), signal, onText };
    const result = await respond(turn, { model, meter, request });
    progress.steps += 1;
    engine.log.info(
      { conversation: turn.conversation.id, result: result.kind },
      "called the model",
    );
    if (result.kind === "failed") return end(turn, { stop: stops.modelFailed(result) });
    if (result.kind === "cut_off") {
      const { text } = result;
      if (text.trim()) addEntries(transcript, { role: "assistant", text, calls: [] });
      return end(turn, { reply: text, stop: stops.cutOff(result.cause) });
    }

    const after = await whyInterrupted(turn);
    if (after) return end(turn, { stop: after });
    const { entry } = result;
    if (entry.calls.length === 0) {
      addEntries(transcript, entry);
      return end(turn, entry.text.trim() ? { reply: entry.text } : { stop: stops.silent() });
    }
    if (await makeCalls(turn, entry, { snapshot, toolbox })) return;
  }
}

async function whyInterrupted({ stop, engine, conversation }: Turn): Promise<Stop | undefined> {
  if (stop.by !== undefined) return stops.told(stop.by);
  const { errand } = conversation;
  return errand && (await isCalledOff(engine.store.db, errand)) ? stops.calledOff() : undefined;
}

async function whyNoStep(progress: TurnProgress, meter: Meter): Promise<Stop | undefined> {
  if (progress.steps >= MOST_STEPS) return stops.tooManySteps(MOST_STEPS);
  if (progress.corrections > MOST_CORRECTIONS) return stops.badCalls();
  const { db, project } = meter;
  const refusal = (await whyHalted(db, project.name)) ?? (await whyNoTokens(meter));
  return refusal && stops.refused(denial(project.policy.id, refusal));
}

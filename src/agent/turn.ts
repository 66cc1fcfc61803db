import type { Bot } from "../chat/bot.ts";
import { type Conversation, loadConversation } from "../chat/conversations.ts";
import { drainInbox, type InboxRow, markHandled, saveProgress } from "../chat/inbox.ts";
import { post } from "../chat/outbox.ts";
import { denial } from "../domain/decision.ts";
import type { TurnProgress } from "../domain/inbox.ts";
import { type Actor, actingThrough } from "../domain/role.ts";
import type { Snapshot } from "../domain/runner.ts";
import type { AssistantEntry, TranscriptEntry } from "../domain/transcript.ts";
import type { Engine } from "../engine/engine.ts";
import { whyHalted } from "../engine/halt.ts";
import { countTokens, whyNoTokens } from "../engine/limits.ts";
import { type Prepared, prepare, whyUnchanged } from "../engine/prepare.ts";
import { submit } from "../engine/submit.ts";
import { loadActor } from "../identity/actors.ts";
import type { Handler, Lease, Tx } from "../jobs/job.ts";
import { destination, end, reply, takeNote } from "./ending.ts";
import { errandRules, isCalledOff } from "./errand.ts";
import { knowledgeFor } from "./knowledge.ts";
import type { Model, ModelRequest, ModelResult } from "./model/model.ts";
import { systemPrompt } from "./prompt.ts";
import { stops } from "./stops.ts";
import { callOf, openingEntry, resultOf, toolsOf } from "./tools.ts";
import { appendTranscript, latestPart, loadTranscript, sendable, sizeOf } from "./transcript.ts";

const MOST_STEPS = 20;
const MOST_CORRECTIONS = 3;
const MOST_RETRIES = 2;
const HISTORY_CHARACTERS = 300_000;

export interface Agent {
  engine: Engine;
  bots: readonly Bot[];
  /** The project's model as it is configured at this moment, if it has one. */
  model(project: string, name?: string): Model | undefined;
}

export interface Turn {
  engine: Engine;
  lease: Lease;
  conversation: Conversation;
  row: InboxRow<"turn">;
  requester: Actor;
  transcript: TranscriptEntry[];
  /** How many of the transcript's entries are committed. */
  saved: number;
  progress: TurnProgress;
}

/** Takes a conversation's turns, one after another. */
export function turnHandler(agent: Agent): Handler {
  return async (id, lease) => {
    const { store } = agent.engine;
    const conversation = await loadConversation(store.db, id);
    return drainInbox(store, { conversation: id, queue: "turn" }, (row) =>
      takeTurn(agent, { conversation, row, lease }),
    );
  };
}

async function takeTurn(agent: Agent, given: Pick<Turn, "conversation" | "row" | "lease">) {
  const { engine } = agent;
  const { conversation, row, lease } = given;
  const snapshot = engine.snapshot(conversation.project);
  const model = agent.model(conversation.project);
  const person = await loadActor(engine.store.db, snapshot?.project, row.account);
  const requester = actingThrough(person, conversation.errand?.origin ?? {});
  const transcript = await loadTranscript(engine.store.db, conversation.id);
  const steps = row.item.kind === "outcome" ? row.item.steps : 0;
  const progress = row.progress ?? { steps, corrections: 0 };
  const turn: Turn = {
    ...given,
    engine,
    requester,
    transcript,
    saved: transcript.length,
    progress,
  };
  const time = { now: engine.now(), zone: snapshot?.project.timezone };
  if (!row.progress) transcript.push(sendable(openingEntry(row.item, requester, time)));

  if (row.item.kind === "edited") return takeNote(turn);
  if (!snapshot || requester.holdings.length === 0) return end(turn, { stop: stops.noRole() });
  // With nobody there to answer, asking again would only expire again.
  const hasExpired = row.item.kind === "outcome" && row.item.outcome.status === "expired";
  if (conversation.errand && hasExpired) return end(turn, {});
  if (!model) return end(turn, { stop: stops.noModel() });
  try {
    await converse(turn, snapshot, model);
  } catch (err) {
    // A passing fault is retried from the last commit. A lasting one must not block the thread.
    if (lease.signal.aborted || lease.failures < MOST_RETRIES) throw err;
    engine.log.error({ err, conversation: conversation.id }, "gave up on a turn");
    await end({ ...turn, transcript: [], saved: 0 }, { stop: stops.broken() });
  }
}

async function converse(turn: Turn, snapshot: Snapshot, model: Model): Promise<void> {
  const { engine, transcript, progress } = turn;
  const { project } = snapshot;
  const { errand } = turn.conversation;
  const asker = { requester: turn.requester, origin: errand?.origin };
  const knowledge = await knowledgeFor(engine, snapshot, asker);
  const situation = errand ? [errandRules(errand), ...knowledge] : knowledge;
  const system = [systemPrompt(snapshot, turn.requester, engine.now()), ...situation].join("\n\n");
  const tools = toolsOf(snapshot.runner.actions);
  const isOver = async () => errand !== null && (await isCalledOff(engine.store.db, errand));

  while (true) {
    if (progress.steps >= MOST_STEPS) return end(turn, { stop: stops.tooManySteps(MOST_STEPS) });
    if (progress.corrections > MOST_CORRECTIONS) return end(turn, { stop: stops.badCalls() });

    if (await isOver()) return end(turn, { stop: stops.calledOff() });

    const meter = { db: engine.store.db, project, requester: turn.requester, now: engine.now() };
    const refusal = (await whyHalted(meter.db, project.name)) ?? (await whyNoTokens(meter));
    if (refusal) return end(turn, { stop: stops.refused(denial(project.policy.id, refusal)) });

    const result = await respond(model, { system, transcript, tools, signal: turn.lease.signal });
    progress.steps += 1;
    engine.log.info(
      { conversation: turn.conversation.id, result: result.kind },
      "called the model",
    );
    if (result.kind === "failed") return end(turn, { stop: stops.modelFailed(result) });
    await countTokens(meter, result.usage.inputTokens + result.usage.outputTokens);
    if (result.kind === "cut_off") {
      const { text } = result;
      if (text.trim()) transcript.push(sendable({ role: "assistant", text, calls: [] }));
      return end(turn, { reply: text, stop: stops.cutOff(result.cause) });
    }

    if (await isOver()) return end(turn, { stop: stops.calledOff() });
    const { entry } = result;
    transcript.push(sendable(entry));
    if (entry.calls.length === 0) {
      return end(turn, entry.text.trim() ? { reply: entry.text } : { stop: stops.silent() });
    }
    const prepared = await prepareCalls(turn, snapshot, entry);
    await turn.lease.transact((tx) => commitCalls(tx, turn, { entry, prepared }));
    turn.saved = transcript.length;
    if (prepared.proposed) return;
  }
}

/** Older history is left out, and more of it for as long as the model finds the rest too long. */
async function respond(model: Model, request: ModelRequest): Promise<ModelResult> {
  let transcript = latestPart(request.transcript, HISTORY_CHARACTERS);
  while (true) {
    const result = await model.respond({ ...request, transcript });
    if (result.kind !== "failed" || result.fault !== "too_long") return result;
    const shorter = latestPart(transcript, sizeOf(transcript) / 2);
    if (shorter.length === transcript.length) return result;
    transcript = shorter;
  }
}

function prepareCalls(turn: Turn, snapshot: Snapshot, entry: AssistantEntry): Promise<Prepared> {
  const { id: conversation, place, errand } = turn.conversation;
  return prepare(
    turn.engine,
    {
      snapshot,
      place,
      requester: turn.requester,
      origin: { kind: "chat", ...errand?.origin, conversation, agent: "sayso" },
      waiter: { kind: "turn", conversation, steps: turn.progress.steps },
      calls: entry.calls.map((call) => callOf(call, snapshot.runner.actions)),
    },
    turn.lease.signal,
  );
}

/** One commit holds the response, its intents and their results. A proposal ends the turn. */
async function commitCalls(
  tx: Tx,
  turn: Turn,
  { entry, prepared }: { entry: AssistantEntry; prepared: Prepared },
): Promise<void> {
  const { transcript, progress, row } = turn;
  if (prepared.proposed) await reply(tx, turn, entry.text);
  const submitted = await submit(turn.engine, tx, prepared);
  for (const [index, intent] of prepared.intents.entries()) {
    for (const file of "attachments" in intent ? (intent.attachments ?? []) : []) {
      await post(tx, destination(turn), { kind: "file", file });
    }
    const callId = entry.calls[index]?.id ?? "";
    transcript.push(sendable({ role: "tool", callId, text: resultOf(intent, submitted) }));
  }
  await appendTranscript(tx.db, turn.conversation.id, transcript.slice(turn.saved));
  if (submitted) return markHandled(tx.db, row.id);

  progress.unchanged = whyUnchanged(prepared) ?? progress.unchanged;
  if (prepared.intents.some((intent) => "malformed" in intent)) progress.corrections += 1;
  await saveProgress(tx.db, row.id, progress);
}

import { DateTime } from "luxon";
import { messageOf } from "../domain/errors.ts";
import type { InboxItems } from "../domain/inbox.ts";
import { safeJsonText } from "../domain/json.ts";
import { pageOfOutput } from "../domain/output.ts";
import type { Actor } from "../domain/role.ts";
import { type ActionInfo, toolName } from "../domain/runner.ts";
import type { ToolCall, TranscriptEntry } from "../domain/transcript.ts";
import type { PreparedIntent, Request } from "../engine/prepare.ts";
import type { Submitted } from "../engine/submit.ts";
import type { Tool } from "./model/model.ts";

export function toolsOf(actions: readonly ActionInfo[]): Tool[] {
  return actions.map(({ name, description, schema }) => ({
    name: toolName(name),
    description,
    parameters: schema,
  }));
}

/** A bad call becomes an intent too, so that the engine refuses it on the record. */
export function callOf(call: ToolCall, actions: readonly ActionInfo[]): Request["calls"][number] {
  const action = actions.find(({ name }) => toolName(name) === call.name)?.name ?? call.name;
  try {
    return { action, input: JSON.parse(call.arguments) };
  } catch (error) {
    return { action, input: null, unreadable: `The arguments are not JSON: ${messageOf(error)}.` };
  }
}

/** As JSON, which no content can break out of, with whatever came from outside marked as data. */
export function resultOf(intent: PreparedIntent, submitted: Submitted | undefined): string {
  if (intent.status === "succeeded") {
    const page = pageOfOutput(intent.output, { intent: intent.id });
    return safeJsonText({ status: "succeeded", untrusted_data: page });
  }
  if (intent.status !== "waiting") {
    const hint = intent.malformed
      ? "Correct the call. Use only the tools that you were given."
      : undefined;
    return safeJsonText({ status: intent.status, untrusted_data: { error: intent.error }, hint });
  }
  return safeJsonText({
    status: submitted?.awaitsApproval ? "awaiting_approval" : "queued",
    card: submitted?.proposal,
    note: submitted?.awaitsApproval
      ? "This is awaiting approval and has not run. A report will follow."
      : "This has not run yet. A report will follow.",
  });
}

/** What a turn begins with. */
export function openingEntry(
  item: InboxItems["turn"],
  requester: Actor,
  { now, zone }: { now: Date; zone?: string },
): TranscriptEntry {
  const time = DateTime.fromJSDate(now, { zone }).toFormat("yyyy-MM-dd'T'HH:mm:ssZZ");
  if (item.kind === "message") {
    const from = `${JSON.stringify(requester.name)} (${requester.account})`;
    return { role: "user", text: `[message from ${from} at ${time}]\n${item.message.text}` };
  }
  if (item.kind === "errand") {
    const data = item.data ? `\n${safeJsonText({ untrusted_data: item.data })}` : "";
    return {
      role: "user",
      text: `[task that ${JSON.stringify(requester.name)} set up, at ${time}]\n${item.prompt}${data}`,
    };
  }
  if (item.kind === "edited") {
    const { proposal, by, calls } = item;
    const report = { card: proposal, status: "edited", untrusted_data: { by, calls } };
    const meaning = "A person changed the card's input to this. It still awaits approval.";
    return { role: "user", text: `[report from Sayso]\n${safeJsonText(report)}\n${meaning}` };
  }
  const { proposal, status, ...details } = item.outcome;
  const report = safeJsonText({ card: proposal, status, untrusted_data: details });
  const next = "Tell the requester briefly what happened, or go on if their request needs more.";
  return { role: "user", text: `[report from Sayso]\n${report}\n${next}` };
}

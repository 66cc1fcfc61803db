import { isJsonObject, type Json, type JsonObject } from "../../domain/json.ts";
import type { Assembly } from "./events.ts";
import { objectsIn, stringIn } from "./exchange.ts";

const ENDS = new Map<Json | undefined, string>([
  ["response.completed", "completed"],
  ["response.incomplete", "incomplete"],
  ["response.failed", "failed"],
]);

interface Slot {
  index: Json | undefined;
  item: JsonObject;
  /** What deltas have brought: a message's text, or a call's arguments. */
  pieces: string;
  isDone: boolean;
}

/** Puts the events of the Responses API together. */
export function responsesAssembly(): Assembly {
  const slots: Slot[] = [];
  let response: JsonObject | undefined;

  function open(event: JsonObject, item: JsonObject): Slot {
    const slot = { index: event.output_index, item, pieces: "", isDone: false };
    slots.push(slot);
    return slot;
  }

  /** The unfinished item that an event is about, which is the latest if it does not say. */
  function slotFor(event: JsonObject, type: Json | undefined): Slot | undefined {
    const candidates = slots.filter(({ item, isDone }) => item.type === type && !isDone);
    const isMeant = ({ index, item }: Slot) =>
      event.item_id ? item.id === event.item_id : index === event.output_index;
    return candidates.findLast(isMeant) ?? candidates.at(-1);
  }

  function add(event: JsonObject): void {
    const item = isJsonObject(event.item) ? event.item : {};
    const status = ENDS.get(event.type);
    if (status) {
      response = { status, ...(isJsonObject(event.response) && event.response) };
    } else if (event.type === "response.output_item.added") {
      open(event, item);
    } else if (event.type === "response.output_item.done") {
      Object.assign(slotFor(event, item.type) ?? open(event, item), { item, isDone: true });
    } else if (event.type === "response.function_call_arguments.delta") {
      const slot = slotFor(event, "function_call");
      if (slot) slot.pieces += stringIn(event.delta);
    } else if (/^response\.(output_text|refusal)\.delta$/.test(stringIn(event.type))) {
      const slot = slotFor(event, "message") ?? open(event, { type: "message", role: "assistant" });
      slot.pieces += stringIn(event.delta);
    }
  }

  return {
    add,
    text() {
      const said = slots.filter(({ item, pieces }) => item.type === "message" && pieces);
      return said.map(({ pieces }) => pieces).join("\n\n");
    },
    isOver: () => response !== undefined,
    body() {
      // The last event repeats the whole output, except on servers that leave it empty.
      if (!response || objectsIn(response.output).length > 0) return response;
      return { ...response, output: slots.map(itemIn) };
    },
  };
}

function itemIn({ item, pieces, isDone }: Slot): JsonObject {
  if (isDone) return item;
  if (item.type === "function_call") {
    return { ...item, status: "completed", arguments: pieces || stringIn(item.arguments) };
  }
  if (item.type !== "message") return item;
  const content = [{ type: "output_text", text: pieces, annotations: [], logprobs: [] }];
  return { ...item, status: "completed", content };
}

import type { types } from "@slack/bolt";
import { REASON_LIMIT } from "../../../domain/card.ts";
import { type EditForm, FIELD_LIMIT, type Field } from "../../../domain/form.ts";

export const REASON_FORM = "sayso:reason";
export const EDIT_FORM = "sayso:edit";

/** The `block_id` of the reason. In every form, an input has the same id as its block. */
export const REASON_FIELD = "reason";

function plain(text: string): types.PlainTextElement {
  return { type: "plain_text", text: text.toWellFormed(), emoji: false };
}

function inputOf({ id, label, value, multiline }: Field, limit: number): types.InputBlock {
  return {
    type: "input",
    block_id: id,
    optional: true,
    label: plain(label),
    element: {
      type: "plain_text_input",
      action_id: id,
      multiline,
      max_length: limit,
      ...(value === "" ? {} : { initial_value: value }),
    },
  };
}

export function reasonForm(metadata: string): types.ModalView {
  const field = { id: REASON_FIELD, label: "Reason", value: "", multiline: true };
  const hint = plain("Everyone who sees the card can read this.");
  return {
    type: "modal",
    callback_id: REASON_FORM,
    private_metadata: metadata,
    title: plain("Reject this change"),
    submit: plain("Reject"),
    close: plain("Back"),
    blocks: [{ ...inputOf(field, REASON_LIMIT), hint }],
  };
}

export function editForm({ fields }: EditForm, metadata: string): types.ModalView {
  const note = "Sayso previews the change again, votes start over, and you count as a requester.";
  return {
    type: "modal",
    callback_id: EDIT_FORM,
    private_metadata: metadata,
    title: plain("Edit this change"),
    submit: plain("Save"),
    close: plain("Back"),
    blocks: [
      ...fields.map((field) => inputOf(field, FIELD_LIMIT)),
      { type: "context", elements: [plain(note)] },
    ],
  };
}

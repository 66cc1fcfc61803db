import {
  type APIModalInteractionResponse,
  type APIModalSubmitInteraction,
  type APITextInputComponent,
  ComponentType,
  InteractionResponseType,
  TextInputStyle,
} from "discord.js";
import { encodePress, type Press, REASON_LIMIT } from "../../domain/card.ts";
import { type EditForm, FIELD_LIMIT, type FormValues } from "../../domain/form.ts";

type Input = Omit<APITextInputComponent, "type" | "required">;

export function reasonModal(press: Press): APIModalInteractionResponse {
  const input = {
    custom_id: "reason",
    label: "Why? (optional)",
    style: TextInputStyle.Paragraph,
    max_length: REASON_LIMIT,
  };
  return modalOf(press, "Reject this change", [input]);
}

export function editModal(press: Press, { fields }: EditForm): APIModalInteractionResponse {
  const inputs = fields.map(({ id, label, value, multiline }) => ({
    custom_id: id,
    label,
    style: multiline ? TextInputStyle.Paragraph : TextInputStyle.Short,
    max_length: FIELD_LIMIT,
    ...(value === "" ? {} : { value }),
  }));
  return modalOf(press, "Edit this change", inputs);
}

/** A modal carries its press, so any process can take the submission, for that version alone. */
function modalOf(press: Press, title: string, inputs: Input[]): APIModalInteractionResponse {
  return {
    type: InteractionResponseType.Modal,
    data: {
      custom_id: encodePress(press),
      title,
      components: inputs.map((input) => ({
        type: ComponentType.ActionRow,
        components: [{ ...input, type: ComponentType.TextInput, required: false }],
      })),
    },
  };
}

export function valuesIn({ data }: APIModalSubmitInteraction): FormValues {
  const inputs = data.components.flatMap((row) =>
    row.type === ComponentType.ActionRow ? row.components : [],
  );
  return Object.fromEntries(inputs.map(({ custom_id, value }) => [custom_id, value ?? ""]));
}

import { sql } from "kysely";
import { z } from "zod";
import { defineAction, Refusal } from "../domain/action.ts";
import { pageOfOutput, READ_OUTPUT } from "../domain/output.ts";
import type { Family, Host } from "./family.ts";

const readInput = z.strictObject({ intent: z.string().max(40), offset: z.int().min(0) });

/** Pages through what an action returned, which must not be run again just to be read. */
export function outputFamily({ db }: Host): Family {
  const read = defineAction({
    name: READ_OUTPUT,
    description: "Read on in a long result that was cut. Its notice gives the intent and offset.",
    risk: "read",
    input: readInput,
    async run({ intent, offset }, { project, requester, origin }) {
      const found = await db()
        .selectFrom("intents")
        .innerJoin("accounts", "accounts.id", "requester")
        .select("output")
        .where("intents.id", "=", intent)
        .where("intents.project", "=", project)
        .where("person", "=", requester.person)
        .where("status", "=", "succeeded")
        // A token or a webhook reads only its own results, and never those of its creator.
        .$if(origin.role !== undefined, (query) =>
          query.where(sql<boolean>`origin->>'id' = ${origin.id ?? ""}`),
        )
        .executeTakeFirst();
      if (!found) throw new Refusal(`${requester.name} has no such result in this project.`);
      return (
        pageOfOutput(found.output, { intent, offset }) || "There is nothing after that offset."
      );
    },
  });
  return { actionsFor: () => [read] };
}

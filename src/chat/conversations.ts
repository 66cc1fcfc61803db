import { sql } from "kysely";
import { newId } from "../domain/ids.ts";
import type { Errand } from "../domain/inbox.ts";
import { type Place, placeKey } from "../domain/message.ts";
import { json } from "../store/documents.ts";
import type { Db } from "../store/schema.ts";

export interface Conversation {
  id: string;
  project: string;
  place: Place;
  errand: Errand | null;
}

export interface Opening extends Pick<Conversation, "project" | "place"> {
  joined: boolean;
  /** An account that has now turned to Sayso. */
  speaker?: string;
}

/** A DM that serves two projects is two conversations, so that neither sees the other's history. */
export async function openConversation(
  db: Db,
  { project, place, joined, speaker = "" }: Opening,
): Promise<string> {
  const { id } = await db
    .insertInto("conversations")
    .values({ id: newId(), project, place_key: placeKey(place), place: json(place), joined })
    .onConflict((conflict) =>
      conflict.columns(["place_key", "project"]).doUpdateSet({
        joined: sql`conversations.joined or excluded.joined`,
        asides: sql`array_remove(conversations.asides, ${speaker})`,
      }),
    )
    .returning("id")
    .executeTakeFirstOrThrow();
  return id;
}

export async function loadConversation(db: Db, id: string): Promise<Conversation> {
  return db
    .selectFrom("conversations")
    .select(["id", "project", "place", "errand"])
    .where("id", "=", id)
    .executeTakeFirstOrThrow();
}

/** The thread's conversation, if Sayso has been asked into it, so that a follow-up needs no mention. */
export async function findJoined(db: Db, project: string, place: Place) {
  return db
    .selectFrom("conversations")
    .select(["id", "asides"])
    .where("place_key", "=", placeKey(place))
    .where("project", "=", project)
    .where("joined", "=", true)
    .executeTakeFirst();
}

/** Records that a person has spoken to these accounts, so that their answers are left alone. */
export async function noteAside(db: Db, id: string, accounts: string[]): Promise<void> {
  await db
    .updateTable("conversations")
    .set({ asides: sql`array(select distinct unnest(asides || ${accounts}::text[]))` })
    .where("id", "=", id)
    .execute();
}

/** Who answers its next message, if that has been settled. */
export async function agentOfConversation(db: Db, id: string): Promise<string | undefined> {
  const query = db.selectFrom("conversations").select("agent").where("id", "=", id);
  return (await query.executeTakeFirstOrThrow()).agent ?? undefined;
}

/** With `insteadOf`, it leaves alone a conversation that has gone to another agent than that. */
export async function assignAgent(
  db: Db,
  id: string,
  { agent, insteadOf }: { agent: string; insteadOf?: string },
): Promise<void> {
  await db
    .updateTable("conversations")
    .set({ agent })
    .where("id", "=", id)
    .$if(insteadOf !== undefined, (query) =>
      query.where(sql<boolean>`coalesce(agent = ${insteadOf}, true)`),
    )
    .execute();
}

import type { Card, DiffFile } from "../domain/card.ts";
import { newId } from "../domain/ids.ts";
import { type Place, placeKey } from "../domain/message.ts";
import type { TextFile } from "../domain/post.ts";
import type { Tx } from "../jobs/job.ts";
import { json, jsonOrNull } from "../store/documents.ts";
import type { Db } from "../store/schema.ts";
import { type Destination, post } from "./outbox.ts";

/** What is posted along with a card. */
export interface CardFiles {
  file?: DiffFile;
  attachments: TextFile[];
}

export async function createCard(
  db: Db,
  card: Card,
  { file, attachments }: CardFiles,
): Promise<void> {
  await db
    .insertInto("cards")
    .values({
      proposal: card.proposal,
      card: json(card),
      diff_file: jsonOrNull(file),
      attachments: json(attachments),
    })
    .execute();
}

/** Posts one more copy of a proposal's card, after its whole diff if that is long. */
export async function postCopy(tx: Tx, proposal: string, to: Destination): Promise<void> {
  // Waits for an update under way, which would not see this copy.
  const cards = tx.db.selectFrom("cards").select("card").where("proposal", "=", proposal);
  const { card } = await cards.forUpdate().executeTakeFirstOrThrow();
  const copy = newId();
  await tx.db
    .insertInto("card_copies")
    .values({ id: copy, proposal, place_key: placeKey(to.place), place: json(to.place) })
    .execute();
  await post(tx, to, { kind: "card", copy, version: card.version });
}

/** Replaces the card, and edits every copy of it. */
export async function updateCard(tx: Tx, card: Card, to: Omit<Destination, "place">) {
  const { proposal } = card;
  await tx.db
    .updateTable("cards")
    .set({ card: json(card) })
    .where("proposal", "=", proposal)
    .execute();
  for (const { id, place } of await copiesOf(tx.db, proposal)) {
    await post(tx, { ...to, place }, { kind: "edit", copy: id });
  }
}

/** Replaces the card and its files with a new version. Each copy's edit follows the files. */
export async function reviseCard(
  tx: Tx,
  { card, file, attachments }: CardFiles & { card: Card },
  to: Omit<Destination, "place">,
): Promise<void> {
  await tx.db
    .updateTable("cards")
    .set({ card: json(card), diff_file: jsonOrNull(file), attachments: json(attachments) })
    .where("proposal", "=", card.proposal)
    .execute();
  for (const { id: copy, place } of await copiesOf(tx.db, card.proposal)) {
    // A terminal cannot change what it has printed, and must ask about the new diff.
    const kind = place.platform === "local" ? "card" : "edit";
    await post(tx, { ...to, place }, { kind, copy, version: card.version });
  }
}

export function copiesOf(db: Db, proposal: string) {
  return db
    .selectFrom("card_copies")
    .select(["id", "place", "reference"])
    .where("proposal", "=", proposal)
    .execute();
}

export async function loadCard(db: Db, proposal: string): Promise<Card> {
  const cards = db.selectFrom("cards").select("card").where("proposal", "=", proposal);
  return (await cards.executeTakeFirstOrThrow()).card;
}

export interface Copy {
  card: Card;
  file: DiffFile | null;
  attachments: TextFile[] | null;
  reference: string | null;
  /** The latest version that was shown here with its files. */
  version: number | null;
}

export async function loadCopy(db: Db, copy: string): Promise<Copy> {
  return db
    .selectFrom("card_copies")
    .innerJoin("cards", "cards.proposal", "card_copies.proposal")
    .select(["card", "diff_file as file", "attachments", "reference", "version"])
    .where("id", "=", copy)
    .executeTakeFirstOrThrow();
}

export async function saveCopy(
  db: Db,
  copy: string,
  posted: { reference: string; version?: number },
): Promise<void> {
  await db.updateTable("card_copies").set(posted).where("id", "=", copy).execute();
}

export async function placesOfCopies(db: Db, proposal: string): Promise<Place[]> {
  return (await copiesOf(db, proposal)).map(({ place }) => place);
}

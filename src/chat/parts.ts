import type { Selectable } from "kysely";
import type { DiffFile } from "../domain/card.ts";
import type { Text, TextFile } from "../domain/post.ts";
import type { Db, Schema } from "../store/schema.ts";
import { type Attempt, type Bot, DeliveryError } from "./bot.ts";
import { loadCopy } from "./cards.ts";
import { messageToRevise } from "./live.ts";
import { replyParts } from "./reply-parts.ts";

export type OutboxRow = Selectable<Schema["outbox"]>;

/** One call to the platform. One that posts something to be edited returns its reference. */
export type Part = (attempt: Attempt) => Promise<{ reference: string } | undefined>;

const MOST_DIFF_MESSAGES = 100;

/** The calls that deliver a row, in order. A card comes last, so none is seen without its diff. */
export async function partsOf(db: Db, bot: Bot, row: OutboxRow): Promise<Part[]> {
  const { place, post } = row;
  const say = (text: Text): Part[] =>
    bot.split(text).map((page) => async (attempt) => void (await bot.post(place, page, attempt)));
  const upload = (file: TextFile): Part[] => [
    async (attempt) => void (await bot.upload(place, file, attempt)),
  ];

  if (post.kind === "notice") return say(post);
  if (post.kind === "reply") return replyParts(bot, row, post);
  if (post.kind === "file") {
    return row.without_upload ? say(notUploaded(post.file)) : upload(post.file);
  }

  if ("id" in post) {
    const text: Text = { kind: "notice", notice: post.notice };
    const [page = text] = bot.split(text);
    if (post.kind === "live")
      return [async (attempt) => ({ reference: await bot.post(place, page, attempt) })];
    const message = await messageToRevise(db, post.id, row);
    return message ? [async () => void (await bot.edit(message, page))] : [];
  }

  const { card, file, attachments, reference } = await loadCopy(db, post.copy);
  let postCard: Part = async (attempt) => ({
    reference: await bot.post(place, { kind: "card", card }, attempt),
  });
  if (post.kind === "edit") {
    if (reference === null) return [];
    postCard = async () => void (await bot.edit(reference, { kind: "card", card }));
    if (!post.withDiff) return [postCard];
  }
  // Voters need only the diff. A part that does nothing keeps the count of those already sent.
  const attached = (attachments ?? []).flatMap((one) =>
    row.without_upload ? [async () => undefined] : upload(one),
  );
  if (!file) return [...attached, postCard];
  if (!row.without_upload) return [...attached, ...upload(file), postCard];

  const pages = say(
    inTheThread(file, post.kind === "edit" ? `card ${card.proposal}, as edited` : "the card below"),
  );
  if (pages.length <= MOST_DIFF_MESSAGES) return [...attached, ...pages, postCard];
  throw new DeliveryError(
    { kind: "refused" },
    `The diff could not be uploaded, and would take over ${MOST_DIFF_MESSAGES} messages. ` +
      "Allow Sayso to upload files, or ask for a smaller change.",
  );
}

function inTheThread(file: DiffFile, card: string): Text {
  const lead = [`I cannot upload files here, so this is the whole diff for ${card}.`];
  return { kind: "notice", notice: [lead, { pre: file.text, language: "diff" }] };
}

function notUploaded({ name }: TextFile): Text {
  const problem = ["I cannot upload files here, so I could not send ", { code: name }, "."];
  const fix = ["Allow Sayso to upload files, or run the same command in a shell."];
  return { kind: "notice", notice: [problem, fix] };
}

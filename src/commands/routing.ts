import { findJoined, noteAside, type Opening, openConversation } from "../chat/conversations.ts";
import { dedupeKeyOf, enqueue } from "../chat/inbox.ts";
import { postNotice } from "../chat/outbox.ts";
import { isTakingTurn } from "../chat/stopping.ts";
import type { InboxItems } from "../domain/inbox.ts";
import { noteForLog } from "../domain/log.ts";
import type { IncomingMessage, Place } from "../domain/message.ts";
import { type Notice, plainNotice } from "../domain/notice.ts";
import { NO_PROJECT, type Project } from "../domain/project.ts";
import { oneLine } from "../domain/text.ts";
import { chosenProject, seeAccount } from "../identity/accounts.ts";
import { loadActor, projectsOf } from "../identity/actors.ts";
import { withoutLinkSecrets } from "../identity/link-secrets.ts";
import type { Tx } from "../jobs/job.ts";
import { audit } from "../store/audit.ts";
import { findProjectRow } from "../store/projects.ts";
import type { Db } from "../store/schema.ts";
import { howToJoin } from "./onboarding.ts";

const MESSAGE_LIMIT = 100_000;
const COMMAND = /^\/[A-Za-z][\w-]*(\s|$)/;
const STOP = /^stop[.!]*$/i;
const NEEDS_NO_PROJECT = /^\/(project(?!\s+(archive|restore|purge))|link|unlink|console)\b/i;
const ARCHIVED: Notice = [
  ["This project is archived, so I did not read or keep your message."],
  ["An admin can bring it back with ", { code: "/sayso project restore" }, "."],
];

/** Finds the project that a message is for, and stores the message there. */
export async function route(tx: Tx, message: IncomingMessage, projects: Project[]): Promise<void> {
  const { place, sender } = message;
  if (!place.direct) {
    const project = projectServing(projects, place);
    const isForUs = message.addressed || (project && (await isFollowUp(tx.db, project, message)));
    if (!isForUs) return;
    await seeAccount(tx.db, sender);
    return admit(tx, message, { project, projects });
  }

  await seeAccount(tx.db, sender);
  const { project, mine } = await directProject(tx.db, projects, sender.account);
  if (project || mine.length === 0 || NEEDS_NO_PROJECT.test(message.text)) {
    return admit(tx, message, { project: project ?? soleOf(projects), projects });
  }

  // Answering the question with just a name is as good as the command.
  const named = mine.find(({ name }) => name.toLowerCase() === message.text.toLowerCase());
  if (!named) return askWhichProject(tx, message, mine);
  const command = { ...message, text: `/project use ${named.name}` };
  return admit(tx, command, { project: undefined, projects });
}

/** Whether a message that does not mention Sayso is for it all the same. */
async function isFollowUp(db: Db, project: Project, message: IncomingMessage): Promise<boolean> {
  const { place, sender, text, toOthers } = message;
  const conversation = await findJoined(db, project.name, place);
  if (!conversation) return false;
  if (COMMAND.test(text)) return true;
  if (toOthers) {
    await noteAside(db, conversation.id, toOthers);
    return false;
  }
  if (!conversation.asides.includes(sender.account)) return true;
  return STOP.test(text) && isTakingTurn(db, { project: project.name, place });
}

/** The project that a message from this account in this place would go to. */
export async function projectFor(
  db: Db,
  projects: Project[],
  { account, place }: { account: string; place: Place },
): Promise<Project | undefined> {
  if (!place.direct) return projectServing(projects, place);
  return (await directProject(db, projects, account)).project;
}

async function directProject(db: Db, projects: Project[], account: string) {
  const mine = await projectsOf(db, projects, account);
  const chosen = await chosenProject(db, account);
  return { mine, project: mine.length === 1 ? mine[0] : mine.find(({ name }) => name === chosen) };
}

function soleOf(projects: Project[]): Project | undefined {
  return projects.length === 1 ? projects[0] : undefined;
}

function projectServing(projects: Project[], { platform, channel }: Place): Project | undefined {
  return projects.find(({ channels }) => !channels || channels.includes(`${platform}:${channel}`));
}

/** Puts a message into its conversation's inbox, as a turn, a command or a refusal. */
export async function admit(
  tx: Tx,
  message: IncomingMessage,
  { project, projects }: { project: Project | undefined; projects: Project[] },
): Promise<void> {
  const { sender, place, text } = message;
  const { account } = sender;
  const actor = await loadActor(tx.db, project, account);
  const hasRole = actor.holdings.length > 0;
  // People without a role may talk in the bot's threads. They are not talking to it.
  if (!hasRole && !message.addressed) return;

  const to = { project: project?.name ?? NO_PROJECT, place, joined: hasRole, speaker: account };
  if (text.length > MESSAGE_LIMIT) {
    const notice = [[`That is over the limit of ${MESSAGE_LIMIT} characters. Send it in parts.`]];
    return store(tx, to, { kind: "refusal", message: { ...message, text: "" }, notice });
  }
  if (COMMAND.test(text)) return store(tx, to, { kind: "command", message });
  if (project && (await findProjectRow(tx.db, project.name))?.archived_at) {
    const notice = hasRole ? ARCHIVED : howToJoin({ actor, place, project, projects });
    // A thread's title is the start of its first message.
    const untitled = { ...place, title: place.title && "" };
    const wordless = {
      ...message,
      text: "",
      quotes: undefined,
      uploads: undefined,
      place: untitled,
    };
    return store(tx, { ...to, place: untitled }, { kind: "refusal", message: wordless, notice });
  }
  if (!hasRole) {
    const notice = howToJoin({ actor, place, project, projects });
    return store(tx, to, { kind: "refusal", message, notice });
  }
  // With no turn to end, the word may be an answer to the agent's question.
  if (STOP.test(text) && (await isTakingTurn(tx.db, to))) {
    return store(tx, to, { kind: "command", message: { ...message, text: "/stop" } });
  }
  const hasContent = text !== "" || message.uploads?.length || message.quotes;
  if (hasContent) return store(tx, to, { kind: "message", message });
  if (message.addressed)
    await store(tx, to, { kind: "command", message: { ...message, text: "/help" } });
}

type Admitted = InboxItems["command"] | (InboxItems["turn"] & { kind: "message" });

async function store(tx: Tx, to: Opening, item: Admitted): Promise<void> {
  const { message } = item;
  const { account } = message.sender;
  const isRefused = item.kind === "refusal";
  const conversation = await openConversation(tx.db, to);
  noteForLog({ project: to.project, conversation, stage: "receive" });
  const queue = item.kind === "message" ? "turn" : "command";
  const dedupeKey = dedupeKeyOf(message);
  if (!(await enqueue(tx, { conversation, queue, account, item, dedupeKey }))) return;

  const text = withoutLinkSecrets(message.text);
  const payload = isRefused
    ? { summary: plainNotice(item.notice.slice(0, 1)), message: dedupeKey }
    : { summary: oneLine(text, 120), message: dedupeKey, conversation, text };
  const type = isRefused ? "message.refused" : "message.received";
  await audit(tx.db, { project: to.project, type, actor: account, payload });
}

async function askWhichProject(tx: Tx, message: IncomingMessage, mine: Project[]): Promise<void> {
  const { place, sender } = message;
  const isNew = await enqueue(tx, {
    conversation: await openConversation(tx.db, { project: NO_PROJECT, place, joined: false }),
    queue: "held",
    account: sender.account,
    item: { kind: "held", message: { ...message, replyToken: undefined } },
    dedupeKey: dedupeKeyOf(message),
  });
  const names = mine.flatMap(({ name }) => [", ", { code: name }]).slice(1);
  const question: Notice = [
    ["Which project is this for: ", ...names, "?"],
    [
      "Answer with its name, and I will go on. Later, ",
      { code: "/sayso project use NAME" },
      " switches.",
    ],
  ];
  if (isNew) await postNotice(tx, { project: NO_PROJECT, place }, question);
}

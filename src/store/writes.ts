import type { Risk } from "../domain/action.ts";
import type { Allowance, BrokenGlass, Card, DiffFile, Since, Verdict } from "../domain/card.ts";
import type { Decision, Requirement } from "../domain/decision.ts";
import type { Facts } from "../domain/facts.ts";
import type { InboxItems, InboxQueue, TurnProgress, UnattendedResult } from "../domain/inbox.ts";
import type { IntentStatus, Previewed, ProposalStatus, Waiter } from "../domain/intent.ts";
import type { Json } from "../domain/json.ts";
import type { Place } from "../domain/message.ts";
import type { Origin } from "../domain/origin.ts";
import type { PreviewPage } from "../domain/pages.ts";
import type { Post, TextFile } from "../domain/post.ts";
import type { TranscriptEntry } from "../domain/transcript.ts";
import type { Verification, VerifyTimes } from "../domain/verification.ts";

// What a commit can hold, as plain data. `operations.ts` has the SQL for each kind.

/** What a commit rests on. If it no longer holds, nothing of that commit is written. */
export type Guard =
  | { kind: "if lease held"; fence: number }
  /** Not paused, not archived, and under this policy. */
  | { kind: "if project running"; project: string; policy: string | null }
  | { kind: "if proposal unchanged"; proposal: string; revision: string }
  | ({ kind: "if roles unchanged" } & Authority)
  | { kind: "if message new"; dedupeKey: string }
  | { kind: "if turn not stopped"; id: number }
  | { kind: "if post waiting"; id: number }
  | { kind: "if incident unresolved"; id: string }
  /** It also locks them for the proposal. */
  | { kind: "if resources free"; proposal: string; resources: string[] }
  | { kind: "if resources held"; proposal: string };

/** A digest of all that the roles of these accounts rested on when they were read. */
export interface Authority {
  project: string;
  accounts: string[];
  /** The API token through which the change was asked for, if it was. */
  token: string | null;
  digest: string;
}

export interface NewAuditEvent {
  project: string;
  type: string;
  /** An account, or `SYSTEM`. */
  actor: string;
  intent?: string;
  proposal?: string;
  /** `summary` is the line that `sayso audit` shows. */
  payload: { summary: string; [key: string]: unknown };
}

export interface Destination {
  project: string;
  place: Place;
  /** Who is told, and gets it by DM instead, if the place refuses it for good. */
  account?: string;
}

/** The columns of a proposal that change in its life. */
export interface ProposalRow {
  id: string;
  status: ProposalStatus;
  version: number;
  /** Changes with the proposal, and with any of its steps, votes or copies. */
  revision: string;
  note: string | null;
  /** The proposal that holds a resource which this one needs. */
  blockedBy: string | null;
  /** Approved, and kept from starting by a pause. */
  held: boolean;
  /** The account whose edit is being previewed. */
  editing: string | null;
  reminded: boolean;
  escalated: boolean;
  glass: BrokenGlass | null;
  /** Null until it has settled, and unless some step that ran is checked. */
  verification: Verification | null;
  /** The job that next looks at it, while it is open, has to wait, or needs a review. */
  timer: string | null;
  settledAt: Date | null;
}

/** The columns that it keeps for good. */
export interface ProposalOpening {
  project: string;
  place: Place | null;
  replaces: string | null;
  undoes: string | null;
  requestId: string;
  createdAt: Date;
  expiresAt: Date;
}

export interface VersionRow {
  /** Every account of the requester and of the editors. */
  authors: string[];
  /** Whoever has changed its input, the latest last. Each counts as a requester. */
  editors: { account: string; name: string }[];
  /** The model's words. */
  reason: string | null;
  requirements: Requirement[];
  allowance: Allowance | null;
  since: Since | null;
  /** What it changes, in one line. */
  headline: string;
  excerpt: string;
  attached: boolean;
  outlined: boolean;
}

/** The columns of an intent that change in its life. */
export interface StepRow {
  id: string;
  status: IntentStatus;
  attempts: number;
  output: Json;
  error: string | null;
}

export interface IntentRow extends Omit<StepRow, "attempts"> {
  project: string;
  proposal?: string;
  version?: number;
  position: number;
  action: string;
  input: Json;
  requester: string;
  origin: Origin;
  waiter?: Waiter;
  risk?: Risk;
  cost: number;
  decision?: Decision;
  facts?: Facts;
  undoable: boolean;
  verify?: VerifyTimes;
  summary: string;
  preview?: Previewed;
  createdAt: Date;
  settledAt?: Date;
}

export interface VoteRow {
  person: string;
  account: string;
  /** Every account that the voter had when voting. */
  accounts: string[];
  /** The teams that they were on then. */
  teams: string[];
  /** The teams whose calendar had them on call. */
  onCall: string[];
  verdict: Verdict;
  reason: string | null;
}

/** What is posted along with a card. */
export interface CardFiles {
  file?: DiffFile;
  attachments: TextFile[];
}

interface OfVersion {
  proposal: string;
  version: number;
}

type ProposalWrite =
  | ({ kind: "add proposal" } & ProposalRow & ProposalOpening)
  | ({ kind: "update proposal" } & ProposalRow)
  | ({ kind: "add version" } & OfVersion & VersionRow)
  | ({ kind: "add intent" } & IntentRow)
  | { kind: "add preview page"; intent: string; number: number; page: PreviewPage }
  | ({ kind: "update step"; settledAt: Date | null } & StepRow)
  | { kind: "replace intent"; id: string; by: string | null }
  | ({ kind: "vote"; at: Date } & OfVersion & VoteRow)
  | ({ kind: "void vote"; person: string } & OfVersion)
  /** Answers with the proposals that waited for them. */
  | { kind: "free resources"; proposal: string };

type LimitWrite =
  | {
      kind: "add grant";
      id: string;
      project: string;
      account: string;
      actions: string[];
      condition?: string;
      uses?: number;
      givenBy: string;
      createdAt: Date;
      expiresAt: Date;
    }
  | {
      kind: "add usage";
      project: string;
      account: string;
      at: Date;
      measure: "intents" | "cost" | "tokens";
      action: string;
      amount: number;
      intent?: string;
    }
  | { kind: "refund"; intents: string[] };

type CardWrite =
  | ({ kind: "put card"; card: Card } & CardFiles)
  | { kind: "update card"; card: Card }
  | { kind: "add copy"; id: string; proposal: string; place: Place }
  | { kind: "replace copies"; proposal: string }
  | { kind: "copy posted"; id: string; reference: string; version?: number };

export type InboxItem = {
  [Queue in InboxQueue]: { queue: Queue; item: InboxItems[Queue] };
}[InboxQueue] & {
  conversation: string;
  account: string;
  dedupeKey?: string;
  /** For a turn that was told to stop before it could begin. */
  stoppedBy?: string;
};

type ConversationWrite =
  | {
      kind: "open conversation";
      id: string;
      project: string;
      place: Place;
      joined: boolean;
      /** An account that has now turned to Sayso. */
      speaker?: string;
      /** One that the speaker has just named. */
      ticket?: { id: string; at: Date };
    }
  /** It also wakes that queue. */
  | ({ kind: "add to inbox" } & InboxItem)
  | { kind: "save progress"; id: number; progress: TurnProgress }
  /** Keeps the row for its dedupe key, and drops the item, which may hold a reply token. */
  | { kind: "mark handled"; id: number }
  | { kind: "add to transcript"; conversation: string; entries: TranscriptEntry[] }
  /** With `insteadOf`, it leaves alone a conversation that has gone to another agent than that. */
  | { kind: "assign agent"; conversation: string; agent: string; insteadOf?: string }
  | { kind: "end unattended"; conversation: string; result: UnattendedResult };

type OutboxWrite =
  /** It is delivered after everything that was posted to that place before. */
  | ({ kind: "post"; content: Post } & Destination)
  /** Marks the next part of a place's first post as tried, and answers with the post. */
  | { kind: "claim post"; placeKey: string }
  | { kind: "post progress"; id: number; partsSent: number; isDone: boolean }
  | { kind: "live message posted"; id: string; reference: string | null };

export type StoreWrite =
  | Guard
  | ({ kind: "audit" } & NewAuditEvent)
  | ProposalWrite
  | LimitWrite
  | CardWrite
  | ConversationWrite
  | OutboxWrite
  /** Removes a lease, unless it has been called more often than this. */
  | { kind: "release lease"; fence: number; calls: number }
  /** Takes the lease for some work, or tells its holder of more. `claims` is the key of a place. */
  | { kind: "call lease"; name: string; claims?: string };

/** What the database says back about a commit. */
export type Answer =
  /** `holder` is the proposal that has one of the resources. */
  | { kind: "failed"; guard: Guard["kind"]; holder: string | null }
  /** `calls` is zero for whoever made the lease's row, and so holds it. */
  | { kind: "called"; name: string; fence: number; calls: number; hasLapsed: boolean }
  /** A row of `outbox` as it was before the claim, with the copy of a card that it shows. */
  | { kind: "claimed"; placeKey: string; post: Json }
  | { kind: "unblocked"; proposal: string };

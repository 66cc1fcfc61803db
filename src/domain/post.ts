import type { Notice } from "./notice.ts";

/** Sayso's own words, or the model's Markdown. */
export type Text = { kind: "notice"; notice: Notice } | { kind: "reply"; markdown: string };

export interface TextFile {
  /** Unlike that of any file posted shortly before, since a retry looks for its copy by name. */
  name: string;
  text: string;
}

/** A post that holds all of its content. */
export type Standalone =
  { kind: "notice"; notice: Notice } | Reply | { kind: "file"; file: TextFile };

/** It takes the place of the message named by `draft`. An empty one only takes that away. */
export interface Reply {
  kind: "reply";
  markdown: string;
  draft?: string;
}

/** A notice that stays one message while it changes. It must be short enough for one. */
export interface LiveMessage {
  id: string;
  notice: Notice;
  /** What it reports has failed, so a shell exits 1. */
  failed?: boolean;
}

export type Live = LiveMessage & { kind: "live" | "revision" };

/** What an outbox row delivers. A card's copy shows the card as it stands at delivery. */
export type Post =
  | Standalone
  | Live
  | { kind: "card"; copy: string }
  | { kind: "edit"; copy: string; withDiff?: boolean };

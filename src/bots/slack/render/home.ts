import type { types } from "@slack/bolt";
import type { Card } from "../../../domain/card.ts";
import type { Line } from "../../../domain/notice.ts";
import { shorten } from "../../../domain/text.ts";
import { summaryOf } from "./card.ts";
import { type Inline, inlinesOf, literal, section } from "./rich-text.ts";

/** Each takes two of a view's hundred blocks, and one call for its link. */
export const MOST_LISTED = 25;
const NAME_LENGTH = 100;

export interface Listed {
  project: string;
  card: Card;
  /** The address of the card, as Slack gave it. */
  link?: string;
}

const PENDING = { code: "/sayso pending" };

const NOTHING_WAITS: Line[] = [
  ["Nothing waits for your vote. A change that you can approve or confirm will be listed here."],
  [
    "To ask Sayso something, mention it in a channel or write in the Messages tab. ",
    { code: "/sayso whoami" },
    " shows your roles, and ",
    { code: "/sayso help" },
    " the commands.",
  ],
];

export const FAILED_HOME = homeOf([
  textOf([
    ["Sayso hit an error and could not make the list. Open this tab again, or run ", PENDING],
  ]),
]);

/** It has no buttons: a vote is cast on the card, under the diff. */
export function renderHome(listed: Listed[], hasMore: boolean): types.HomeView {
  if (listed.length === 0) return homeOf([textOf(NOTHING_WAITS)]);
  const more: Line = ["More are waiting. Vote on these to see the next, or run ", PENDING];
  return homeOf([
    textOf([["Oldest first. Open a card to read its diff and vote."]]),
    ...listed.flatMap((one): types.KnownBlock[] => [{ type: "divider" }, entryOf(one)]),
    ...(hasMore ? [{ type: "divider" } as const, textOf([more])] : []),
  ]);
}

function homeOf(blocks: types.KnownBlock[]): types.HomeView {
  const text = { type: "plain_text", text: "Waiting for your vote" } as const;
  return { type: "home", blocks: [{ type: "header", text }, ...blocks] };
}

function textOf(lines: Line[]): types.RichTextBlock {
  return { type: "rich_text", elements: section(lines.map(inlinesOf)) };
}

function entryOf({ project, card, link }: Listed): types.RichTextBlock {
  const heading = [
    ...literal(shorten(card.title, NAME_LENGTH), { bold: true }),
    ...literal(` in ${shorten(project, NAME_LENGTH)}`),
  ];
  const way: Inline[] = link
    ? [{ type: "link", url: link, text: "Open the card" }]
    : inlinesOf(["To find its card, run ", PENDING]);
  return {
    type: "rich_text",
    elements: section([heading, ...summaryOf(card).map(inlinesOf), way]),
  };
}

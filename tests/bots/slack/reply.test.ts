import fc from "fast-check";
import { expect, test } from "vitest";
import { hasAddress, NO_UNFURLS, render, split } from "../../../src/bots/slack/render/message.ts";
import type { Content } from "../../../src/chat/bot.ts";
import { phrase } from "../../support/slack/awkward-text.ts";
import {
  type Delivery,
  findHazards,
  findRefusal,
  flatten,
  type Message,
  readMessage,
} from "../../support/slack/rules.ts";

const RUNS = { seed: 6, numRuns: 60 };

/** What a reader sees, having checked that Slack would take it and that it does no harm. */
function show(content: Content, delivery: Delivery = "post") {
  const rendered = render(content, { hasLinks: delivery !== "update" });
  const message: Message = JSON.parse(JSON.stringify({ ...rendered, ...NO_UNFURLS }));
  expect(findRefusal(message, delivery)).toBeUndefined();
  expect(findHazards(message, delivery)).toEqual([]);
  const parts = flatten(message.blocks);
  return { ...readMessage(message), parts, links: parts.flatMap(({ url }) => url ?? []) };
}

const reply = (markdown: string) => show({ kind: "reply", markdown });
const pagesOf = (markdown: string) => split({ kind: "reply", markdown }).map((page) => show(page));

const anyMarkdown = fc
  .array(fc.tuple(phrase, fc.constantFrom(1, 1, 1, 10, 150)), { maxLength: 4 })
  .map((parts) => parts.map(([words, times]) => words.repeat(times)).join(""));

test("any reply splits into harmless pieces that fit, as a post, an edit or a draft", () => {
  fc.assert(
    fc.property(anyMarkdown, phrase, (markdown, step) => {
      for (const piece of split({ kind: "reply", markdown })) {
        const { links } = show(piece);
        show(piece, "update");
        if (links.length > 0) expect(hasAddress(piece)).toBe(true);
      }
      show({ kind: "draft", markdown, step: step.repeat(50) }, "draft");
    }),
    RUNS,
  );
});

test("any code is kept byte for byte, in a list or a quote and across pieces", () => {
  const line = phrase.map((words) => words.replaceAll("\n", "").toWellFormed());
  const code = fc
    .tuple(fc.array(line, { maxLength: 6 }), fc.constantFrom(1, 100))
    .map(([lines, times]): string[] =>
      Array(times)
        .fill(["\tx", ...lines])
        .flat(),
    );
  fc.assert(
    fc.property(code, fc.constantFrom("", "   ", "> "), (lines, margin) => {
      const fence = "`".repeat(20);
      const block = [`${fence}go`, ...lines, fence].map((one) => margin + one).join("\n");
      const pages = pagesOf(`1. Run\n${block}\n2. Check`);
      expect(pages.flatMap((page) => page.code).join("\n")).toBe(lines.join("\n"));
      expect(pages.at(-1)?.text).toMatch(/2\. Check$/);
    }),
    RUNS,
  );
});

test("no word of a long reply is lost, repeated or moved", () => {
  const shapes = [
    "W W\n\n",
    "- W\n    - W\n",
    "1. **W**\n",
    "> W\n",
    "\n## W\n",
    "W ",
    "\n```\nW\n```\n",
  ];
  const runs = fc.array(fc.tuple(fc.constantFrom(...shapes), fc.constantFrom(1, 3, 250)), {
    maxLength: 4,
  });
  fc.assert(
    fc.property(runs, (parts) => {
      let count = 0;
      const shaped = parts.map(([shape, times]) => shape.repeat(times)).join("");
      const markdown = shaped.replaceAll("W", () => `word${count++}`);
      const seen = pagesOf(markdown).map((page) => page.text);
      expect(seen.join(" ").match(/word\d+/g)).toEqual(markdown.match(/word\d+/g));
    }),
    { ...RUNS, numRuns: 15 },
  );
});

test("a code block that fits one message is not cut", () => {
  const code = "a line of code\n".repeat(150).trimEnd();
  const pages = pagesOf(`${"Some words. ".repeat(150)}\n\`\`\`\n${code}\n\`\`\`\nDone.`);
  expect(pages.map((page) => page.code)).toEqual([[], [code]]);
});

test.each([
  ["# Plan\n- **raise** it\n- *then* `a*b*c`", "Plan\n• raise it\n• then a*b*c"],
  ["one\n\ntwo\n## Next\nthree", "one\n\ntwo\n\nNext\nthree"],
  ["3. a\n   - b\n     - c\n4. d", "3. a\n  • b\n    • c\n4. d"],
  ["0. a\n1. b", "• 0. a\n• 1. b"],
  ["- [x] done\n- [ ] open", "• ☑ done\n• ☐ open"],
  ["- [x] done\n\n- [ ] open", "• ☑ done\n• ☐ open"],
  ["> said\n> - this", "said\n• this"],
  ["<!channel> <@U0ANA> &amp; <b>", "<!channel> <@U0ANA> &amp; <b>"],
  ["<div>\n**a**\n</div>", "<div>\na\n</div>"],
  ["[WARN]: disk", "[WARN]: disk"],
  ["__init__.py, a_b_c, src/**/*.ts, 2 * 3 * 4", "__init__.py, a_b_c, src/**/*.ts, 2 * 3 * 4"],
  ["src/*.ts or lib/*.js, 2*3*4, ~5~", "src/*.ts or lib/*.js, 2*3*4, ~5~"],
  ["1. Run\n    ```\n    a\n      b\n    ```\n    Then wait.", "1. Run\na\n  b\nThen wait."],
  ["- ```\n  a\n  ```\n- b", "•  \na\n• b"],
  ["````\n```\n````", "```"],
  ["a\r\n\r\n- b\r\n", "a\n• b"],
])("the reply %j reads as %j", (markdown, seen) => {
  expect(reply(markdown).text).toBe(seen);
});

test("emphasis becomes style", () => {
  expect(reply("**a `b`** ~~c~~ _d_").parts.filter(({ style }) => style)).toMatchObject([
    { text: "a ", style: { bold: true } },
    { text: "b", style: { bold: true, code: true } },
    { text: "c", style: { strike: true } },
    { text: "d", style: { italic: true } },
  ]);
});

test.each([
  [
    "see https://a.example/?x=1&y=2.",
    "see https://a.example/?x=1&y=2.",
    ["https://a.example/?x=1&y=2"],
  ],
  ["[your bank](https://a.example)", "your bank (https://a.example)", ["https://a.example"]],
  [
    "[https://b.example](https://a.example)",
    "https://b.example (https://a.example)",
    ["https://a.example"],
  ],
  [
    "![chart](https://a.example/c.png)",
    "chart (https://a.example/c.png)",
    ["https://a.example/c.png"],
  ],
  ["[a](https://\u0430.example)", "a (https://xn--80a.example/)", ["https://xn--80a.example/"]],
  ["[a\u202e](https://a.example)", "a⟨U+202E⟩ (https://a.example)", ["https://a.example"]],
  ["ana@a.example", "ana@a.example", ["mailto:ana@a.example"]],
  ["[a](https://b.example@a.example)", "a (https://b.example@a.example)", []],
  ["[a](slack://open) [b](docs/b.md)", "a (slack://open) b (docs/b.md)", []],
  ["`https://a.example`", "https://a.example", []],
])("the link %j reads as %j and leads to %j", (markdown, text, links) => {
  expect(reply(markdown)).toMatchObject({ text, links });
});

test("a narrow table is a grid, aligned by the width that each cell shows", () => {
  const { code } = reply("| Name | Qty |\n|---|--:|\n| **漢字漢** | 5 |\n| `a` | 1200 |");
  expect(code).toEqual(["Name     Qty\n──────  ────\n漢字漢     5\na       1200"]);
});

test("a wide table is a record for each row, and a row with a stray bar is shown as written", () => {
  const long = "word ".repeat(20).trim();
  expect(reply(`| Id | Note |\n|-|-|\n| 1 | ${long} |\n| 2 | |`).text).toBe(
    `Id: 1\nNote: ${long}\n\nId: 2`,
  );
  expect(reply("| Command |\n|-|\n| `a | b` |").text).toContain("`a | b`");
});

test("each piece of a long table has its heading", () => {
  const rows = Array.from({ length: 400 }, (_, index) => `| host-${index} | up |`);
  const pages = pagesOf(["| Host | State |", "|---|---|", ...rows].join("\n"));
  expect(pages.length).toBeGreaterThan(1);
  for (const { code } of pages) expect(code[0]).toMatch(/^Host +State\n─/);
  expect(pages.flatMap(({ text }) => text.match(/host-\d+/g))).toHaveLength(400);
});

import fc from "fast-check";

const AWKWARD = [
  ...["<!channel>", "<@U0ANA>", "@here", "<https://a.example|b>", "&amp;", "<", "&", '"', "\\"],
  ...["https://a.example/x", "www.a.example", "://", "![a](https://a.example)", "[a](b)", "a@b.co"],
  ...["```", "\n```\n", "`", "`a`", "*", "**", "*a* ", "~~", "_", "\n> ", "\n# ", "\n|a|\n"],
  ...["\n- ", "\n  1. ", "\n- [ ] ", "> ", "- ", "\n|a|b|\n|-|-|\n", "\n~~~", "\t", "[", "]("],
  ...["\n", "\r\n", " ", "\0", "\u0001", "\ud800", "\u202e", "😀", "漢", "word"],
];

export const phrase = fc
  .array(fc.oneof(fc.constantFrom(...AWKWARD), fc.string({ maxLength: 3 })), { maxLength: 6 })
  .map((pieces) => pieces.join(""));

export const text = fc
  .tuple(phrase, fc.constantFrom(1, 1, 1, 1, 30, 1000))
  .map(([words, times]) => words.repeat(times));

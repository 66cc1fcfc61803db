import { Marked, type MarkedToken, type Token } from "marked";

// HTML and link definitions stay text: the first would hide Markdown, and the second would vanish.
const noMatch = () => undefined;
const marked = new Marked({ tokenizer: { html: noMatch, tag: noMatch, def: noMatch } });

export function known(tokens: Token[] = []): MarkedToken[] {
  // Only an extension makes tokens of other types, and there is none.
  return tokens as MarkedToken[];
}

export function lex(markdown: string): MarkedToken[] {
  try {
    return known(marked.lexer(markdown));
  } catch {
    // The lexer recurses, so nesting by the thousand can exhaust the stack.
    return [{ type: "text", raw: markdown, text: markdown }];
  }
}

import { readFileSync } from "node:fs";
import { expect, it } from "vitest";

const read = (path: string) => readFileSync(new URL(path, import.meta.url), "utf8");
const CITATION = /`([^`]+\.test\.ts)` "([^"]+)"/g;

const threats = read("../../docs/threat-model.md")
  .split("\n")
  .filter((line) => /^\| (?!Threat|-)/.test(line))
  .map((line) => line.split("|").slice(1, -1));

it("gives each threat a defence, tests that exist, and what remains", () => {
  for (const [threat, defence, tests, remains] of threats) {
    expect([defence.trim(), remains.trim()], threat).not.toContain("");
    expect(tests.replace(CITATION, "test"), threat).toMatch(/^ test(; test)* +$/);
    for (const [, file, name] of tests.matchAll(CITATION)) {
      expect(read(`../${file}`).includes(`"${name}"`), `${file} lacks "${name}"`).toBe(true);
    }
  }
});

it("covers both OWASP top tens", () => {
  const numbers = Array.from({ length: 10 }, (_, index) => String(index + 1));
  const entries = numbers.flatMap((number) => [`API${number}`, `LLM${number.padStart(2, "0")}`]);
  const covered = threats.map(([threat]) => threat.trim().split(" ")[0]);
  expect(covered).toEqual(expect.arrayContaining(entries));
});

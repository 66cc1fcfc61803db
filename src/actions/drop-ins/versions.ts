import type { LoadError, Reloaded } from "../../domain/drop-in.ts";
import { lineOf } from "./faults.ts";
import type { Version } from "./read.ts";

export function differenceOf(before: Version[], after: Version[]): Omit<Reloaded, "files"> {
  const hashes = new Map(before.map(({ file, code }) => [file, code.hash]));
  const files = after.map(({ file }) => file);
  const edited = after.filter(({ file, code }) => (hashes.get(file) ?? code.hash) !== code.hash);
  return {
    added: files.filter((file) => !hashes.has(file)),
    changed: edited.map(({ file }) => file),
    removed: [...hashes.keys()].filter((file) => !files.includes(file)),
  };
}

export function exportsNothing({ file, text }: Version): LoadError {
  return {
    kind: "bad_export",
    file,
    line: lineOf(text, "export default", "module.exports", "defineAction(", "export "),
    message: "It exports no action.",
    fix: "Write `export default defineAction({ … })`. If it is no action, start its name with `_`.",
  };
}

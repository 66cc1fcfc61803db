import type { LoadError } from "../../domain/drop-in.ts";
import type { Snapshot } from "../../domain/runner.ts";
import { didYouMean } from "../../domain/text.ts";

/** An error for each `useAction` of a name that no project has. The agent works without it. */
export function unknownLoans(snapshots: Iterable<Snapshot>): LoadError[] {
  const all = [...snapshots];
  const known = all.flatMap(({ runner }) => runner.actions.map(({ name }) => name));
  // Every project has the same agents.
  return (all[0]?.agents ?? []).flatMap(({ name: agent, file, lent = [] }) =>
    lent
      .filter(({ action }) => !known.includes(action))
      .map(({ action, line }) => ({
        kind: "missing_dependency",
        file,
        line,
        message: `The agent ${agent} is lent "${action}", which no project has.${didYouMean(action, known)}`,
        fix: "Correct the name, or set up what gives that action. `sayso actions` lists them.",
      })),
  );
}

import type { LoadError } from "../../domain/drop-in.ts";
import type { Snapshot } from "../../domain/runner.ts";
import { unknownLoans } from "../sdk/unknown-loans.ts";
import { channelClashes } from "./channels.ts";

/** The load errors that show only once the agents stand beside the projects. */
export function agentFaults(snapshots: Snapshot[]): LoadError[] {
  return [...channelClashes(snapshots), ...unknownLoans(snapshots)];
}

/** The halves of a split deployment. */
export const SIDES = ["gateway", "executor"] as const;
export type Side = (typeof SIDES)[number];

/** Where one replica finds a project's files. */
export interface Claim {
  /** Equal wherever the settings lead to the same path, or to the same branch of one remote. */
  place: string;
  /** For a message. */
  shown: string;
  /** For files on a disk. Equal stamps prove one folder, and unequal ones prove nothing. */
  folder?: { path: string; stamp: string };
}

/** By project. One without files has none. */
export type Claims = Record<string, Claim>;

/** What a replica tells the others about its workspaces. */
export interface Workspaces {
  /** Those in force, or else those that it is about to put in force. */
  claims: Claims;
  status: "starting" | "moving" | "settled";
  /** The paths of files that it has just made, for the others to look for. */
  probes: string[];
  /** By path, whether it found the others' probes. */
  sightings: Record<string, boolean>;
}

import type { Action } from "./action.ts";
import type { AgentDefinition } from "./agent.ts";

export const LOAD_ERROR_KINDS = [
  "syntax",
  "missing_dependency",
  "bad_export",
  "duplicate_name",
  /** It uses a feature that Sayso cannot govern. */
  "unsupported",
  /** Its code threw, or did not finish, while it was being imported. */
  "threw",
] as const;

/** Why a drop-in is not in force as it is saved. */
export interface LoadError {
  kind: (typeof LOAD_ERROR_KINDS)[number];
  /** Relative to `sayso.yaml`. */
  file: string;
  line: number;
  message: string;
  fix: string;
}

/** What one file adds to every project. */
export interface Dropped {
  actions: Action[];
  agents: AgentDefinition[];
}

/** What a reload did, by file. */
export interface Reloaded {
  added: string[];
  changed: string[];
  removed: string[];
  /** All that are now in force. */
  files: string[];
}

export interface DropInFile {
  /** Relative to `sayso.yaml`, with `/` between its parts. */
  name: string;
  text: string;
  /**
   * Runs the file as it is saved, and gives its exports. The loader binds the votes on every action that
   * comes of it to the code of the file and of the local files that it imports.
   */
  load(): Promise<Record<string, unknown>>;
  /** Imports a package as the file itself would get it. */
  loadPackage(name: string): Promise<Record<string, unknown>>;
}

/** One kind of drop-in. Whatever `read` throws becomes a load error. */
export interface DropInReader {
  /** Globs, relative to `sayso.yaml`. */
  patterns: string[];
  /** What its actions count as. */
  source: "drop-in" | "sdk";
  read(file: DropInFile): Promise<Dropped | { errors: LoadError[] }>;
}

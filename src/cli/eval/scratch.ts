import { cpSync, lstatSync, mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { stringify } from "yaml";
import { type Config, loadConfig } from "../../config/config.ts";
import type { Scenario } from "../../config/scenarios.ts";
import { type Action, defineAction } from "../../domain/action.ts";
import type { Sender } from "../../domain/message.ts";

/** Not the shell's own account, which is always an admin. */
export const REQUESTER: Sender = { account: "local:sam", name: "Sam", memberOf: [] };

const NOT_COPIED = /^(\.git|\.sayso|\.env(\..*)?|sayso\.yaml|node_modules)$/i;

/** Sets up a project under `root` that has a workspace of its own, and reaches nothing else. */
export function writeProject(
  root: string,
  name: string,
  { role, workspace }: Pick<Scenario, "role" | "workspace">,
): Config {
  const folder = mkdtempSync(join(root, "project-"));
  writeWorkspace(join(folder, "workspace"), workspace);
  // The admin never acts. Without one, nobody could approve a destructive change.
  const members = { [REQUESTER.account]: role, "local:alex": "admin" };
  const file = join(folder, "sayso.yaml");
  writeFileSync(file, stringify({ projects: { [name]: { workspace: "workspace", members } } }));
  return loadConfig(file, {});
}

function writeWorkspace(folder: string, workspace: Scenario["workspace"]): void {
  mkdirSync(folder);
  if (typeof workspace === "string") {
    const source = realpathSync(workspace);
    const filter = (path: string) => path === source || isCopied(path);
    cpSync(source, folder, { recursive: true, filter });
    return;
  }
  for (const [path, content] of Object.entries(workspace)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}

/** A link could lead out of the copy, and the model must not read what a real workspace hides. */
function isCopied(path: string): boolean {
  const entry = lstatSync(path);
  return (entry.isFile() || entry.isDirectory()) && !NOT_COPIED.test(basename(path));
}

/** Each only returns its `result`. One that is no read waits at its card like any other change. */
export function cannedActions({ tools }: Pick<Scenario, "tools">): Action[] {
  return Object.entries(tools).map(([name, { result = null, ...described }]) =>
    defineAction<unknown>({ name, ...described, run: () => result }),
  );
}

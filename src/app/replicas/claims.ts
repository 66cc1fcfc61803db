import { readFile, realpath, stat } from "node:fs/promises";
import { hostname } from "node:os";
import { isAbsolute } from "node:path";
import { keyOf } from "../../actions/git/clone.ts";
import type { ProjectSettings } from "../../config/schema.ts";
import type { Claim, Claims } from "../../domain/replica.ts";

let machine: Promise<string> | undefined;

/** Device and inode numbers mean something only within one running kernel. */
function thisMachine(): Promise<string> {
  machine ??= readFile("/proc/sys/kernel/random/boot_id", "utf8").then(
    (id) => id.trim(),
    () => hostname(),
  );
  return machine;
}

/** Where this process finds each project's files, as of now. */
export async function claimsOf(projects: ProjectSettings[]): Promise<Claims> {
  const entries = await Promise.all(
    projects.map(async (project) => {
      const claim = await claimOf(project);
      return claim ? [[project.name, claim] as const] : [];
    }),
  );
  return Object.fromEntries(entries.flat());
}

async function claimOf({ git, workspace }: ProjectSettings): Promise<Claim | undefined> {
  if (git) {
    const { address } = git.remote;
    const folder = isAbsolute(address) ? await folderAt(address) : undefined;
    return { place: keyOf(git), shown: `the branch ${git.branch} of ${address}`, folder };
  }
  if (!workspace) return undefined;
  const folder = await folderAt(workspace);
  // Locks go by a file's real path, so one volume at two paths would not be guarded as one.
  const place = folder?.path ?? workspace;
  return { place, shown: `the folder ${place}`, folder };
}

/** Undefined for one that has gone, which its actions report. */
async function folderAt(given: string): Promise<Claim["folder"]> {
  try {
    const path = await realpath(given);
    const { dev, ino } = await stat(path, { bigint: true });
    return { path, stamp: `${await thisMachine()} ${dev} ${ino}` };
  } catch {
    return undefined;
  }
}

export interface Pair {
  project: string;
  ours: Claim;
  theirs: Claim;
}

/** The projects for which two replicas' claims do not prove that they mean the same files. */
export function unproven(ours: Claims, theirs: Claims): Pair[] {
  return Object.entries(ours).flatMap(([project, own]) => {
    const other = Object.hasOwn(theirs, project) && theirs[project];
    if (!other) return [];
    const isSame = own.place === other.place && own.folder?.stamp === other.folder?.stamp;
    return isSame ? [] : [{ project, ours: own, theirs: other }];
  });
}

export function describeDisagreement({ project, ours, theirs }: Pair, peer: string): string {
  const difference =
    ours.place === theirs.place
      ? `has ${ours.shown} too, but on another disk`
      : `has ${theirs.shown}, and this one has ${ours.shown}`;
  return (
    `Replicas disagree about the workspace of "${project}": the running replica ${peer} ` +
    `${difference}. Mount one shared volume at the same path on each, or give each the same ` +
    "`git` remote and branch, or run a single executor. To move a workspace, save the change in " +
    "every replica's sayso.yaml, or stop the others first."
  );
}

import { setTimeout as sleep } from "node:timers/promises";
import type { ProjectSettings } from "../../config/schema.ts";
import { messageOf, SaysoError } from "../../domain/errors.ts";
import { digestOf } from "../../domain/json.ts";
import type { Log } from "../../domain/log.ts";
import { liveReplicas, type Replica } from "../../store/replicas.ts";
import type { Db } from "../../store/schema.ts";
import { claimsOf, describeDisagreement, type Pair, unproven } from "./claims.ts";
import type { Presence } from "./presence.ts";
import { placeProbe, removeProbes, sweepProbes } from "./probes.ts";

const LOOK_EVERY_MS = 200;

interface Waiting {
  signal?: AbortSignal;
  /** Hears, at each look, of a live replica that disagrees. It may throw to stop the wait. */
  disagreed(problem: string): void;
}

/** Throws unless every live replica means the same files by each project. */
export async function agreeAtStart(presence: Presence, projects: ProjectSettings[], log: Log) {
  presence.stance = { projects, status: "starting", probes: [] };
  await sweepProbes(await claimsOf(projects));
  await untilAgreed(presence, log, {
    disagreed(problem) {
      throw new SaysoError("bad_config", problem);
    },
  });
  presence.stance = { projects, status: "settled", probes: [] };
  await presence.renew();
}

/**
 * Resolves once every live replica has these workspaces, or is waiting here for the same ones.
 * Calls must not overlap.
 */
export async function agreeOnReload(
  presence: Presence,
  projects: ProjectSettings[],
  { log, ...waiting }: Waiting & { log: Log },
): Promise<void> {
  const before = presence.stance;
  try {
    if (digestOf(await claimsOf(projects)) !== digestOf(await claimsOf(before.projects))) {
      presence.stance = { projects, status: "moving", probes: [] };
      await untilAgreed(presence, log, waiting);
    }
    presence.stance = { projects, status: "settled", probes: [] };
  } catch (error) {
    presence.stance = before;
    throw error;
  }
}

/** For a process that is no replica: whether it is sure to see what the live replicas see. */
export async function sharesWorkspaces(db: Db, projects: ProjectSettings[]): Promise<boolean> {
  const [claims, replicas] = await Promise.all([claimsOf(projects), liveReplicas(db)]);
  return replicas.every(({ workspaces }) => unproven(claims, workspaces.claims).length === 0);
}

function runsWith({ workspaces }: Replica, project: string): boolean {
  return workspaces.status !== "starting" && Object.hasOwn(workspaces.claims, project);
}

async function untilAgreed(presence: Presence, log: Log, { signal, disagreed }: Waiting) {
  const { stance } = presence;
  /** By folder. Undefined where none can be made. */
  const probes = new Map<string, string | undefined>();
  const firstExpiries = new Map<string, number>();

  async function probeIn(folder: string, project: string): Promise<string | undefined> {
    if (probes.has(folder)) return probes.get(folder);
    const probe = await placeProbe(folder).catch((error) => {
      const fields = { project, cause: messageOf(error) };
      log.warn(fields, "cannot write to the workspace, so cannot tell if replicas share it");
      return undefined;
    });
    probes.set(folder, probe);
    if (probe) stance.probes = [...stance.probes, probe];
    return probe;
  }

  /** Undefined until the peer has looked. */
  async function isShared({ project, ours, theirs }: Pair, peer: Replica) {
    if (ours.place !== theirs.place) return false;
    if (!ours.folder || ours.folder.path !== theirs.folder?.path) return false;
    const probe = await probeIn(ours.folder.path, project);
    return probe === undefined || peer.workspaces.sightings[probe];
  }

  /** One that has died keeps its row for a few seconds, but never renews it. */
  function hasRenewed({ id, expires_at }: Replica): boolean {
    if (!firstExpiries.has(id)) firstExpiries.set(id, expires_at.getTime());
    return firstExpiries.get(id) !== expires_at.getTime();
  }

  async function look(): Promise<boolean> {
    const { claims, replicas } = await presence.renew();
    const ownRank = replicas.findIndex(({ id }) => id === presence.id);
    let isAgreed = true;
    for (const [rank, peer] of replicas.entries()) {
      if (rank === ownRank) continue;
      for (const pair of unproven(claims, peer.workspaces.claims)) {
        const verdict = await isShared(pair, peer);
        if (verdict) continue;
        isAgreed = false;
        // Of two that start together, one that runs already decides. Failing that, the earlier wins.
        const givesWay =
          peer.workspaces.status === "starting" &&
          (rank > ownRank || replicas.some((one) => runsWith(one, pair.project)));
        if (hasRenewed(peer) && verdict === false && !givesWay) {
          disagreed(describeDisagreement(pair, peer.name));
        }
      }
    }
    return isAgreed;
  }

  try {
    // Published before the first look, so that of two that arrive together one sees the other.
    await presence.renew();
    while (!(await look())) await sleep(LOOK_EVERY_MS, undefined, { signal });
  } finally {
    await removeProbes(stance.probes);
  }
}

import { hostname } from "node:os";
import type { ProjectSettings } from "../../config/schema.ts";
import { newId } from "../../domain/ids.ts";
import type { Log } from "../../domain/log.ts";
import type { Claims, Side, Workspaces } from "../../domain/replica.ts";
import { serially } from "../../domain/serially.ts";
import { type Replica, removeReplica, renewReplica } from "../../store/replicas.ts";
import type { Db } from "../../store/schema.ts";
import { claimsOf, describeDisagreement, unproven } from "./claims.ts";
import { lookFor } from "./probes.ts";

const RENEW_EVERY_MS = 1000;

/** What a replica says of itself at each renewal. */
export interface Stance extends Pick<Workspaces, "status" | "probes"> {
  projects: ProjectSettings[];
}

/** This process's row among the replicas, which it renews until it leaves. */
export interface Presence {
  id: string;
  stance: Stance;
  /** Publishes the stance now. `replicas` are the live ones, oldest first. */
  renew(): Promise<{ claims: Claims; replicas: Replica[] }>;
  leave(): Promise<void>;
}

export function createPresence(db: Db, side: Side | undefined, log: Log): Presence {
  const self = {
    id: newId(),
    name: `${hostname()}:${process.pid}`,
    side: side ?? "whole",
  } as const;
  let peers: Replica[] = [];
  let reported: string | undefined;
  let hasLeft = false;

  const renew = serially(async () => {
    const { projects, status, probes } = presence.stance;
    const claims = await claimsOf(projects);
    if (hasLeft) return { claims, replicas: [] };
    const theirProbes = () => peers.flatMap(({ workspaces }) => workspaces.probes);
    async function publish(): Promise<Replica[]> {
      const sightings = await lookFor(theirProbes(), claims);
      const live = await renewReplica(db, self, { claims, status, probes, sightings });
      peers = live.filter(({ id }) => id !== self.id);
      return live;
    }
    const answered = theirProbes();
    const replicas = await publish();
    if (theirProbes().some((probe) => !answered.includes(probe))) await publish();
    if (status === "settled") reportDrift(claims);
    return { claims, replicas };
  });

  /** A replica that was cut off may come back to find that another has started in its absence. */
  function reportDrift(claims: Claims): void {
    const [problem] = peers.flatMap(({ name, workspaces }) => {
      const pairs = workspaces.status === "settled" ? unproven(claims, workspaces.claims) : [];
      const apart = pairs.filter(({ ours, theirs }) => ours.place !== theirs.place);
      return apart.map((pair) => describeDisagreement(pair, name));
    });
    if (problem && problem !== reported) log.error({ problem }, "replicas have drifted apart");
    reported = problem;
  }

  const timer = setInterval(() => {
    renew().catch((err) => log.debug({ err }, "could not renew this replica's row"));
  }, RENEW_EVERY_MS).unref();

  const presence: Presence = {
    id: self.id,
    stance: { projects: [], status: "starting", probes: [] },
    renew,
    async leave() {
      clearInterval(timer);
      hasLeft = true;
      // A renewal under way would put the row back.
      await renew();
      await removeReplica(db, self.id);
    },
  };
  return presence;
}

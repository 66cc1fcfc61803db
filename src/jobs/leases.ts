import { sql } from "kysely";
import { SaysoError } from "../domain/errors.ts";
import type { Log } from "../domain/log.ts";
import { compiled } from "../store/compiled.ts";
import type { Db } from "../store/schema.ts";
import type { Store } from "../store/store.ts";

const RENEW_EVERY_MS = 2000;
const EXPIRY = sql<Date>`clock_timestamp() + interval '8 seconds'`;

const takeLease = compiled(
  (_db, { name }: { name: string }) => sql<{ fence: number; wanted: boolean }>`
    insert into leases (name, fence, expires_at)
    values (${name}, nextval('lease_fences'), ${EXPIRY})
    on conflict (name) do update set
      wanted = leases.expires_at > now(),
      fence = case when leases.expires_at > now() then leases.fence else excluded.fence end,
      expires_at = case
        when leases.expires_at > now() then leases.expires_at else excluded.expires_at
      end
    returning fence, wanted`,
);

/** True while the lease is held. KEY SHARE blocks a takeover, and lets renewals through. */
export function isHeld(fence: number) {
  return sql<boolean>`exists (select from leases where fence = ${fence} for key share)`;
}

const checkFence = compiled(
  (_db, { fence }: { fence: number }) => sql<{ held: boolean }>`select ${isHeld(fence)} as held`,
);

const deleteIfIdle = compiled(
  (_db, { fence }: { fence: number }) =>
    sql`delete from leases where fence = ${fence} and not wanted returning fence`,
);

export interface HeldLease {
  number: number;
  signal: AbortSignal;
  /** Throws unless the lease is still held, and keeps it so until the transaction ends. */
  fence(db: Db): Promise<void>;
  /** Lets go, unless somebody brought more work meanwhile. Says whether it did. */
  releaseIfIdle(): Promise<boolean>;
  /** Lets go in any case, and never throws: a lease that is not renewed lapses. */
  abandon(): Promise<void>;
}

export interface Leases {
  /** Takes the lease, or else tells its holder that there is more to do. */
  acquire(name: string): Promise<HeldLease | undefined>;
  /** Aborts every lease's signal and stops renewing. */
  close(): void;
}

export function createLeases(store: Store, log: Log): Leases {
  const held = new Map<number, AbortController>();
  const renewal = setInterval(() => {
    renew().catch((err) => log.warn({ err }, "could not renew leases"));
  }, RENEW_EVERY_MS).unref();

  async function renew(): Promise<void> {
    const fences = [...held.keys()];
    if (fences.length === 0) return;
    const rows = await store.db
      .updateTable("leases")
      .set({ expires_at: EXPIRY })
      .where("fence", "in", fences)
      .returning("fence")
      .execute();
    const renewed = new Set(rows.map(({ fence }) => fence));
    for (const fence of fences) {
      if (!renewed.has(fence)) held.get(fence)?.abort(leaseLost());
    }
  }

  function hold(fence: number): HeldLease {
    const controller = new AbortController();
    held.set(fence, controller);
    return {
      number: fence,
      signal: controller.signal,
      async fence(db) {
        const [lease] = await checkFence(db, { fence });
        if (!lease?.held) controller.abort(leaseLost());
        controller.signal.throwIfAborted();
      },
      async releaseIfIdle() {
        if ((await deleteIfIdle(store.db, { fence })).length > 0) return held.delete(fence);
        const wanted = store.db.updateTable("leases").set({ wanted: false });
        const kept = await wanted.where("fence", "=", fence).executeTakeFirstOrThrow();
        return kept.numUpdatedRows === 0n && held.delete(fence);
      },
      async abandon() {
        held.delete(fence);
        const release = store.db.deleteFrom("leases").where("fence", "=", fence);
        await release.execute().catch((err) => log.debug({ err }, "left a lease to lapse"));
      },
    };
  }

  return {
    async acquire(name) {
      const [lease] = await takeLease(store.db, { name });
      return lease && !lease.wanted ? hold(lease.fence) : undefined;
    },
    close() {
      clearInterval(renewal);
      for (const controller of held.values())
        controller.abort(new SaysoError("interrupted", "Sayso is stopping."));
    },
  };
}

function leaseLost(): Error {
  return new SaysoError("interrupted", "Another process has taken over this work.");
}

import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { embeddedSecrets } from "../config/folder-secrets.ts";
import { createVault, type Keyring } from "../config/vault.ts";
import { newId } from "../domain/ids.ts";
import type { Log } from "../domain/log.ts";
import { claimKey, lockKeys, requireKeys } from "../store/keys.ts";
import type { Store } from "../store/store.ts";
import type { Settings } from "./settings.ts";
import type { Teardown } from "./teardown.ts";

const CHECK_IN_MS = 10_000;
/** While it waits for the other replicas to get its newest key. */
const EAGER_CHECK_IN_MS = 500;

type Source = Pick<Settings, "env" | "dataFolder">;

export function keyringOf({ env, dataFolder }: Source, { backend }: Store): Keyring {
  if (backend.kind === "embedded") return createVault(...embeddedSecrets(env, dataFolder));
  return createVault(env.SAYSO_SECRET, env.SAYSO_SECRET_PREVIOUS);
}

/** This process's vault. It throws at once if the database needs a secret that it was not given. */
export async function openVault(
  source: Source,
  { store, log, teardown }: { store: Store; log: Log; teardown: Teardown },
): Promise<Keyring> {
  const vault = keyringOf(source, store);
  const claimant = { id: newId(), name: `${hostname()}:${process.pid}`, opens: vault.keys };
  const isAlone = store.backend.kind === "embedded";
  let sealing = await store.transaction(async (db) => {
    await lockKeys(db);
    if (isAlone) await db.deleteFrom("key_holders").execute();
    await requireKeys(db, vault.keys);
    return claimKey(db, claimant);
  });
  if (!sealing) return vault;
  vault.sealWith(sealing);

  async function checkIn(): Promise<void> {
    const key = await store.transaction(async (db) => {
      await lockKeys(db);
      return claimKey(db, claimant);
    });
    if (!key || key === sealing) return;
    sealing = key;
    vault.sealWith(key);
    log.info({ keyId: key }, "now encrypting with another key");
  }

  const stop = new AbortController();
  async function keepCheckingIn(): Promise<void> {
    while (true) {
      const pause = sealing === vault.keys[0] ? CHECK_IN_MS : EAGER_CHECK_IN_MS;
      await sleep(pause, undefined, { signal: stop.signal, ref: false }).catch(() => {});
      if (stop.signal.aborted) return;
      await checkIn().catch((err) => log.warn({ err }, "could not record which keys are held"));
    }
  }
  const checking = isAlone ? undefined : keepCheckingIn();
  teardown.add(async () => {
    stop.abort();
    await checking;
    await store.db.deleteFrom("key_holders").where("id", "=", claimant.id).execute();
  });
  return vault;
}

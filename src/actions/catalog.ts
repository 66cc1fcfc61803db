import { dirname, resolve } from "node:path";
import { type Config, dataFolderOf, protectedPaths } from "../config/config.ts";
import type { Action } from "../domain/action.ts";
import type { Finding } from "../domain/finding.ts";
import type { Log } from "../domain/log.ts";
import type { ActionSource, Snapshot } from "../domain/runner.ts";
import { createMask } from "../domain/secrets.ts";
import type { Vault } from "../domain/vault.ts";
import type { Store } from "../store/store.ts";
import { FAMILIES } from "./families.ts";
import type { Family, Site } from "./family.ts";
import { createRunner } from "./runner.ts";

export interface CatalogOptions {
  vault: Vault;
  log: Log;
  store?: Store;
  /** Families from the floors above this one. */
  families?: Family[];
  /** Every project gets these beside the built-in ones. */
  own?: Action[];
  /** Hears that `snapshotsOf` would now answer differently. */
  changed?(): void;
}

/** The actions of every project. */
export interface Catalog {
  snapshotsOf(config: Config): Map<string, Snapshot>;
  /** Resolves once every family knows its actions, or has given up for now. */
  connect(config: Config): Promise<void>;
  check(config: Config): Promise<Finding[]>;
  close(): Promise<void>;
}

export function createCatalog(options: CatalogOptions): Catalog {
  const { vault, log, store, own = [], changed = () => {} } = options;
  function db() {
    if (!store) throw new Error("This needs Sayso's database, which is not open here.");
    return store.db;
  }
  const families = [
    ...FAMILIES.map((create) => create({ log, db, changed })),
    ...(options.families ?? []),
  ];

  function sitesOf(config: Config): Site[] {
    const { file, projects } = config;
    const folder = dirname(file);
    const pairs = projects.flatMap((project) => families.map((family) => ({ project, family })));
    const code = pairs.flatMap(({ project, family }) => family.codeOf?.(project, folder) ?? []);
    const written = pairs.flatMap(({ project, family }) => family.secretsOf?.(project) ?? []);
    const hidden = [...protectedPaths(config), resolve(".env"), ...code];
    const mask = createMask([...written, ...config.secrets]);
    return projects.map((project) => ({
      project,
      folder,
      dataFolder: dataFolderOf(file),
      hidden,
      mask,
    }));
  }

  function actionsOf(site: Site) {
    const actions = [...families.flatMap((family) => family.actionsFor(site)), ...own];
    return { actions, taken: actions.map(({ name }) => name) };
  }

  return {
    snapshotsOf(config) {
      const snapshots = sitesOf(config).map((site): [string, Snapshot] => {
        const { project, mask } = site;
        const { actions, taken } = actionsOf(site);
        const discovered = families.flatMap((family) => family.discoveredFor?.(site, taken) ?? []);
        const sourceOf = (action: Action): ActionSource => {
          if (discovered.includes(action)) return "mcp";
          return own.includes(action) ? "drop-in" : "built-in";
        };
        const runner = createRunner([...actions, ...discovered], { vault, mask }, sourceOf);
        return [project.name, { project, runner, agents: [] }];
      });
      return new Map(snapshots);
    },
    async connect(config) {
      const sites = sitesOf(config);
      await Promise.all(families.map((family) => family.connect?.(sites)));
    },
    async check(config) {
      const checks = sitesOf(config).flatMap((site) => {
        const { taken } = actionsOf(site);
        return families.map((family) => family.check?.(site, taken) ?? []);
      });
      return (await Promise.all(checks)).flat();
    },
    async close() {
      await Promise.all(families.map((family) => family.close?.()));
    },
  };
}

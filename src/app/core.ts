import { createCatalog } from "../actions/catalog.ts";
import { agentFaults } from "../agent/definitions/faults.ts";
import { type Agent, turnHandler } from "../agent/turn.ts";
import { automationFamily } from "../automation/family.ts";
import { taskHandler } from "../automation/runs/handler.ts";
import { scheduleHandler } from "../automation/schedules/tick.ts";
import { forwardHandler } from "../automation/webhooks/outbound/forward.ts";
import { watchAudit } from "../automation/webhooks/outbound/watch.ts";
import { webhookHandler } from "../automation/webhooks/start.ts";
import type { Bot } from "../chat/bot.ts";
import { deliveryHandler } from "../chat/deliver.ts";
import type { Services } from "../commands/command.ts";
import { commandHandler } from "../commands/handler.ts";
import { createShell, type Shell } from "../commands/shell.ts";
import type { Config } from "../config/config.ts";
import type { Action } from "../domain/action.ts";
import type { Engine } from "../engine/engine.ts";
import { expiryHandler } from "../engine/expire.ts";
import { runHandler } from "../engine/run.ts";
import { serveShell } from "../http/shell-socket.ts";
import { refreshHandler, wakeRefresh } from "../identity/refresh.ts";
import type { Sso } from "../identity/sso.ts";
import type { Handlers } from "../jobs/job.ts";
import { startJobs } from "../jobs/jobs.ts";
import { nextRetention, retentionHandler } from "../jobs/retention.ts";
import { createMonitor, type ProcessMonitor } from "../monitor/monitor.ts";
import { openDatabase, type Voice } from "./database.ts";
import { dropInsOf } from "./drop-ins.ts";
import { openVault } from "./keys.ts";
import { connectingLate } from "./late-connect.ts";
import { modelConnector } from "./models.ts";
import { followConfig } from "./reload.ts";
import type { Settings } from "./settings.ts";
import { createSso } from "./sso.ts";
import type { Teardown } from "./teardown.ts";

export interface CoreOptions extends Voice {
  teardown: Teardown;
  /** A server's own, whose log is then `log`. */
  monitor?: ProcessMonitor;
  bots?: Bot[];
  actions?: Action[];
  now?: () => Date;
  /** It serves one shell command and ends. */
  isBrief?: boolean;
}

export interface Core extends Services {
  shell: Shell;
  /** For a process that stays: takes on due and abandoned work, and serves other shells. */
  serve(): Promise<void>;
}

/** Opens the database and wires up everything that needs no network of its own. */
export async function openCore(settings: Settings, options: CoreOptions): Promise<Core> {
  const { env, dataFolder } = settings;
  const { monitor = createMonitor(options.log, { level: "info" }) } = options;
  const { log } = monitor;
  monitor.hide(settings.config.secrets);
  const { teardown, bots = [], actions = [], now = () => new Date() } = options;
  const connectModel = await modelConnector(settings, log, monitor);
  const store = await openDatabase(settings, options);
  teardown.add(() => store.close());
  teardown.add(monitor.open(store.db));
  const isEmbedded = store.backend.kind === "embedded";
  const vault = await openVault(settings, { store, log, teardown });

  let relist = () => {};
  const families = [automationFamily(() => engine)];
  const dropIns = dropInsOf(settings, { log, hide: monitor.hide, changed: () => relist() });
  const catalog = createCatalog({
    vault,
    log,
    store,
    families,
    own: actions,
    dropIns,
    changed: () => relist(),
  });
  teardown.add(catalog.close);
  const connect = (config: Config) => Promise.all([catalog.connect(config), dropIns.reload()]);
  if (!options.isBrief) await connect(settings.config);
  const configure = (config: Config) => ({
    config,
    snapshots: catalog.snapshotsOf(config),
    models: connectModel(config),
  });
  let current = configure(settings.config);
  relist = () => {
    current = { ...current, snapshots: catalog.snapshotsOf(current.config) };
  };
  if (!options.isBrief) teardown.add(dropIns.watch());
  let servedSso: Sso | undefined;

  const jobs = await startJobs(store, log);
  teardown.add(() => jobs.stop());
  const engine: Engine = {
    publicUrl: env.PUBLIC_URL,
    store,
    jobs,
    log,
    monitor,
    now,
    snapshot: (name) => current.snapshots.get(name),
  };
  const sso = createSso({ engine, vault, env, config: () => current.config });
  const { variables } = settings;
  const services: Services = {
    engine,
    sso,
    variables,
    bots,
    projects: () => current.config.projects,
    loadErrors: () => [...dropIns.errors(), ...agentFaults([...current.snapshots.values()])],
    reloadDropIns: dropIns.reload,
    modelName: (project) => current.models.nameFor(project),
  };
  const reloader = await followConfig(engine, settings, (config) => {
    monitor.hide(config.secrets);
    const next = configure(config);
    return () => {
      current = next;
      // A drop-in or a server's tools may have changed since `next` was made.
      relist();
      void catalog.connect(config);
      if (servedSso) void wakeRefresh(servedSso);
    };
  });
  teardown.add(reloader.stop);

  const automation: Agent = {
    engine,
    bots,
    model: (project, name) => current.models.modelFor(project, name),
  };
  const handlers: Handlers = {
    turn: turnHandler(automation),
    task: taskHandler(automation),
    schedule: scheduleHandler(engine),
    webhook: webhookHandler(engine),
    forward: forwardHandler(engine),
    command: commandHandler(services, bots),
    run: runHandler(engine),
    expire: expiryHandler(engine),
    refresh: refreshHandler(sso),
    retention: retentionHandler(() => current.config.retention, now),
  };
  const project = (name: string) => engine.snapshot(name)?.project;
  for (const bot of bots) {
    handlers[`deliver-${bot.platform}`] = deliveryHandler({ store, bot, log, monitor, project });
  }
  jobs.handle(handlers);

  const shell = createShell(services);
  return {
    ...services,
    shell: options.isBrief ? connectingLate(shell, () => connect(current.config)) : shell,
    async serve() {
      await reloader.serve();
      await jobs.poll();
      await jobs.transact((tx) => tx.handOn(nextRetention()));
      teardown.add(watchAudit(engine, services.projects));
      servedSso = sso;
      await wakeRefresh(sso);
      if (isEmbedded) teardown.add((await serveShell(dataFolder, shell, log)).close);
    },
  };
}

import type { RequestListener } from "node:http";
import { shutdownWarnings } from "./agent/model/shutdown.ts";
import { openCore } from "./app/core.ts";
import type { Models } from "./app/models.ts";
import { loadSettings, type Settings } from "./app/settings.ts";
import { needlessSecrets } from "./app/split/environment.ts";
import { createTeardown } from "./app/teardown.ts";
import type { Bot } from "./chat/bot.ts";
import { createInbound } from "./commands/inbound.ts";
import { discordSettings, type Env, slackSettings } from "./config/env.ts";
import { createLog } from "./config/log.ts";
import type { Action } from "./domain/action.ts";
import type { Log } from "./domain/log.ts";
import type { Side } from "./domain/replica.ts";
import type { Engine } from "./engine/engine.ts";
import { createApi } from "./http/api/routes.ts";
import { consoleRoutes } from "./http/console/routes.ts";
import { hookRoutes } from "./http/hooks.ts";
import { mcpLoginRoutes } from "./http/mcp-login.ts";
import { metricsRoutes } from "./http/metrics.ts";
import { oidcRoutes } from "./http/oidc.ts";
import { startHttp } from "./http/server.ts";
import { watchForTrouble } from "./monitor/alerts.ts";
import { createMonitor } from "./monitor/monitor.ts";

export interface StartOptions {
  /** The path of `sayso.yaml`. */
  config?: string;
  /** In place of the process's environment and `./.env`. */
  env?: Record<string, string | undefined>;
  /** Your own actions, which every project gets beside the built-in ones. */
  actions?: Action[];
  /** Be one side of a split deployment. A gateway ignores `actions`, and uses the executor's. */
  only?: Side;
  /** Where log lines go, in place of stdout. */
  logTo?: NodeJS.WritableStream;
  /** The clock that cards expire by. */
  now?: () => Date;
  /** How often to look for something to alert the admins of. The default is a minute. */
  alertCheckMs?: number;
}

type ServedBot = Bot & { handleRequest?: RequestListener };

export interface Sayso {
  /** Where the HTTP server listens. */
  url: string;
  /** Stops taking work, lets running work finish for a few seconds, and closes everything. */
  stop(): Promise<void>;
}

/** Does what `sayso start` does, and resolves once the database and every bot are connected. */
export function start(options: StartOptions = {}): Promise<Sayso> {
  return startWith(options, {});
}

/** The same, with these bots or models in place of those of the settings. */
export async function startWith(
  options: StartOptions,
  given: { bots?: ServedBot[]; models?: Models },
): Promise<Sayso> {
  const settings = loadSettings(options.config, options.env, options.only);
  const { env } = settings;
  const { only } = settings.config;
  const isExecutor = only === "executor";
  const metrics = (await import("./monitor/metrics.ts")).createMetrics();
  const lines = createLog(env.LOG_LEVEL, options.logTo ?? process.stdout);
  const monitor = createMonitor(lines, { observe: metrics.observe });
  const { log } = monitor;
  const announce = (message: string) => log.info({}, message);
  const bots = isExecutor ? [] : (given.bots ?? (await createBots(env, log)));
  const teardown = createTeardown(log);

  try {
    const { actions, now, alertCheckMs } = options;
    const parts = { log, monitor, announce, teardown, bots, actions, now, alertCheckMs };
    const core = await openCore(settings, { ...parts, models: given.models, isServer: true });
    const api = createApi(core);
    teardown.add(api.close);
    const forPeople = () => [
      consoleRoutes(core),
      oidcRoutes(core.sso),
      mcpLoginRoutes(core),
      hookRoutes({ engine: core.engine, vault: core.sso.vault }),
      api.routes,
    ];
    let isServing = false;
    const http = await startHttp({
      host: env.HOST,
      port: env.PORT,
      log,
      slackEvents: bots.find(({ platform }) => platform === "slack")?.handleRequest,
      routes: [...(isExecutor ? [] : forPeople()), metricsRoutes(env, () => metrics.scrape(core))],
      readiness: async () => ({
        serving: isServing,
        ...(await core.engine.store.health()),
        ...Object.fromEntries(bots.map((bot) => [bot.platform, bot.isConnected()])),
      }),
    });
    teardown.add(http.close);
    teardown.add(api.drain);
    core.sso.publicUrl = env.PUBLIC_URL ?? http.url;

    const inbound = createInbound(core);
    for (const bot of bots) {
      teardown.add(() => bot.stop());
      await bot.start(inbound);
    }
    await core.serve();
    if (!isExecutor) teardown.add(watchForTrouble(core.engine, core.projects, alertCheckMs));
    isServing = true;
    teardown.add(() => {
      isServing = false;
    });

    const database = core.engine.store.backend.kind;
    log.info(
      { url: http.url, bots: bots.map(({ platform }) => platform), database, only },
      "Sayso is ready",
    );
    const needless = needlessSecrets(settings.config, settings.variables);
    if (needless.length > 0)
      log.warn({ variables: needless }, "holds secrets that only the other side needs");
    if (bots.length === 0 && !isExecutor)
      log.warn({}, "no bot token is set: see `sayso init`, or try `sayso chat`");
    if (!isExecutor) teardown.add(warnOfShutdowns(settings, core.engine));
    return { url: http.url, stop: teardown.run };
  } catch (error) {
    await teardown.run();
    throw error;
  }
}

/** Asks in the background, so that no model server delays a start. Returns what stops that. */
function warnOfShutdowns({ config, env }: Settings, engine: Engine): () => void {
  const stop = new AbortController();
  const agentsOf = (project: string) => engine.snapshot(project)?.agents;
  shutdownWarnings({ config, env, agentsOf, now: engine.now(), signal: stop.signal }).then(
    (warnings) => {
      for (const { message, fix } of warnings) engine.log.warn({ fix }, message);
    },
    (err) => engine.log.debug({ err }, "could not ask for the models' shutdown dates"),
  );
  return () => stop.abort();
}

/** Each platform's SDK is loaded only when its bot is configured. */
async function createBots(env: Env, log: Log) {
  const bots: ServedBot[] = [];
  const slack = slackSettings(env);
  if (slack) bots.push((await import("./bots/slack/bot.ts")).createSlackBot(slack, log));
  const discord = discordSettings(env);
  if (discord) bots.push((await import("./bots/discord/bot.ts")).createDiscordBot(discord, log));
  return bots;
}

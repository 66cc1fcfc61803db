import { withFallback } from "../agent/model/fallback.ts";
import { type Model, type ModelSettings, USUAL_HISTORY_TOKENS } from "../agent/model/model.ts";
import type { Config } from "../config/config.ts";
import { type ModelChoice, modelSettings } from "../config/model-choice.ts";
import type { Log } from "../domain/log.ts";
import type { Settings } from "./settings.ts";

/** The models of one version of the configuration. Undefined where none is set up. */
export interface Models {
  /** With a `name`, that model on the project's server. */
  modelFor(project: string, name?: string): Model | undefined;
  nameFor(project: string): string | undefined;
}

const loadClient = () => import("../agent/model/connect.ts");

/** The model's client is slow to load, so a process without a model does not load it. */
export async function modelConnector({ config, env }: Settings, log?: Log) {
  if (config.projects.some(({ name }) => modelSettings(config, env, name))) await loadClient();

  return (latest: Config): Models => ({
    modelFor(project, name) {
      const choice = modelSettings(latest, env, project);
      return choice && modelOf({ ...choice, name: name ?? choice.name }, project, log);
    },
    nameFor: (project) => modelSettings(latest, env, project)?.name,
  });
}

function modelOf({ fallback, ...first }: ModelChoice, project: string, log?: Log): Model {
  if (!fallback) return connectLate(first);
  return withFallback(connectLate(first), connectLate(fallback), ({ fault, fix }) => {
    // The failure's message is left out, since a server's words may quote the conversation.
    const facts = { project, model: first.name, fallback: fallback.name, fault, fix };
    log?.warn(facts, "the model failed, so its fallback is used");
  });
}

function connectLate(settings: ModelSettings): Model {
  let model: Model | undefined;
  return {
    historyTokens: settings.historyTokens ?? USUAL_HISTORY_TOKENS,
    async respond(request) {
      model ??= (await loadClient()).connectModel(settings);
      return model.respond(request);
    },
  };
}

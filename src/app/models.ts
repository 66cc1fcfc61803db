import type { Model } from "../agent/model/model.ts";
import { type Config, modelSettings } from "../config/config.ts";
import type { Settings } from "./settings.ts";

/** The models of one version of the configuration. Undefined where none is set up. */
export interface Models {
  /** With a `name`, that model on the project's server. */
  modelFor(project: string, name?: string): Model | undefined;
  nameFor(project: string): string | undefined;
}

/** The model's client is slow to load, so a process without a model does not load it. */
export async function modelConnector({ config, env }: Settings) {
  const client = modelSettings(config, env) && (await import("../agent/model/connect.ts"));
  return (latest: Config): Models => {
    const settings = modelSettings(latest, env);
    const model = settings && client?.connectModel(settings);
    return { modelFor: () => model, nameFor: () => settings?.name };
  };
}

import { type Config, dataFolderOf, loadConfig } from "../config/config.ts";
import { type Env, parseEnv, type Variables, withDotEnv } from "../config/env.ts";
import type { Side } from "../domain/replica.ts";

export const DEFAULT_CONFIG = "sayso.yaml";

/** Everything that a process is told from outside, read and checked. */
export interface Settings {
  variables: Variables;
  env: Env;
  config: Config;
  dataFolder: string;
}

export function loadSettings(
  configFile = DEFAULT_CONFIG,
  variables: Variables = withDotEnv(process.env, ".env"),
  only?: Side,
): Settings {
  const env = parseEnv(only ? { ...variables, SAYSO_ONLY: only } : variables);
  const config = loadConfig(configFile, variables, { only: env.SAYSO_ONLY });
  return { variables, env, config, dataFolder: dataFolderOf(configFile) };
}

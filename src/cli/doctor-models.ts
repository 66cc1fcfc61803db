import type { Config } from "../config/config.ts";
import type { Env } from "../config/env.ts";
import { type ModelChoice, modelSettings } from "../config/model-choice.ts";
import { type Finding, warning } from "../domain/finding.ts";

const SET_UP = "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a compatible server.";

/** Checks each model and fallback that a project uses, once however many projects share it. */
export async function checkModels(config: Config | undefined, env: Env): Promise<Finding[]> {
  if (!config) return [warning("Model", "Not checked.", "Put the configuration right first.")];
  const bySection = new Map<string, ModelChoice>();
  const without: string[] = [];
  for (const { name } of config.projects) {
    const choice = modelSettings(config, env, name);
    if (!choice) without.push(`"${name}"`);
    for (const settings of [choice, choice?.fallback]) {
      if (settings) bySection.set(settings.names.section, settings);
    }
  }
  if (bySection.size === 0) {
    return [warning("Model", "None is set up, so only commands work.", SET_UP)];
  }

  const { checkModel } = await import("../agent/model/doctor.ts");
  const findings: Finding[] = [];
  // In turn, since a local server may hold only one model at a time.
  for (const [section, settings] of bySection) {
    const subject = section === "model" ? "Model" : `Model (${section})`;
    findings.push(...(await checkModel(settings, subject)));
  }
  if (without.length === 0) return findings;
  const message = `None is set up for ${without.join(", ")}, so only commands work there.`;
  return [...findings, warning("Model", message, SET_UP)];
}

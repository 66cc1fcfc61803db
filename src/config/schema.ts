import { statSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { normalizeAddress } from "../domain/message.ts";
import type { Project } from "../domain/project.ts";
import { agentSettings } from "./agents.ts";
import { auditWebhooks } from "./audit-webhooks.ts";
import { type ActionSettings, actionKeys } from "./families/keys.ts";
import { checkDeclaredSql } from "./families/sql.ts";
import { identityRules, identitySchema, roleRule } from "./identity.ts";
import { modelSchema } from "./model.ts";
import { policySchema, policyText } from "./policy.ts";
import { retentionSchema } from "./retention.ts";
import { account, audience, channel, oneOrMore, roleAssignments, timezone } from "./values.ts";
import { mapping } from "./yaml.ts";

export type ProjectSettings = Omit<Project, keyof ActionSettings> & ActionSettings;

const projectName = z
  .string()
  .regex(/^[a-z0-9][\w-]{0,39}$/i, 'a project\'s name is up to 40 letters, digits, "-" and "_".');

function rolesBy(key: z.ZodString) {
  return z
    .preprocess(refuseRepeats, z.record(key, roleAssignments))
    .default({})
    .transform((roles) => new Map(Object.entries(roles)));
}

/** Two spellings of one id would otherwise leave only the later one's role. */
function refuseRepeats(roles: unknown, context: z.RefinementCtx): unknown {
  const seen = new Set<string>();
  for (const typed of Object.keys(Object(roles))) {
    const id = normalizeAddress(typed);
    if (seen.has(id)) {
      context.addIssue({ code: "custom", path: [typed], message: `${id} is listed twice.` });
    }
    seen.add(id);
  }
  return roles;
}

function folderFrom(base: string) {
  return z.string().transform((path, context) => {
    const folder = resolve(base, path);
    if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return folder;
    context.addIssue(`there is no folder ${folder}. Create it, or correct the path.`);
    return z.NEVER;
  });
}

const decisive = {
  timezone: timezone.default("UTC"),
  members: rolesBy(account),
  everyone: rolesBy(audience),
  roles: oneOrMore(roleRule).default([]),
  policy: policySchema.prefault({}),
};

/** What decisions depend on. It takes no notice of a project's other keys. */
export const decisiveKeys = z.preprocess(
  (project) =>
    Object.fromEntries(Object.entries(Object(project)).filter(([key]) => key in decisive)),
  mapping(decisive),
);

function projectSchema(base: string, model: ReturnType<typeof modelSchema>) {
  return mapping({
    description: z.string().optional(),
    channels: oneOrMore(channel).optional(),
    workspace: folderFrom(base).optional(),
    approvalsChannel: channel.optional(),
    adminChannel: channel.optional(),
    model: model.optional(),
    auditWebhooks,
    agents: agentSettings,
    ...decisive,
    ...actionKeys(base),
  }).superRefine(checkDeclaredSql);
}

/** The shape of `sayso.yaml`, whose whole text is `text`. Relative paths start at `base`. */
export function configSchema(base: string, text: string) {
  const model = modelSchema(text);
  return mapping({
    model: model.prefault({}),
    identity: identitySchema.prefault({}),
    retention: retentionSchema.prefault({}),
    projects: z.record(projectName, projectSchema(base, model)).transform((byName, context) => {
      const projects = Object.entries(byName).map(([name, project]) => ({ name, ...project }));
      checkChannels(projects, context);
      return projects;
    }),
  }).transform((config, context) => {
    const identity = identityRules(config.identity);
    const projects = config.projects.map(({ model: _model, ...project }): ProjectSettings => {
      const policy = { ...project.policy, ...policyText(text, project.name) };
      return { ...project, identity, policy };
    });
    if (!identity.provider) refuseGroups(projects, context);
    const projectModels = new Map(
      config.projects.flatMap(({ name, model }) => (model ? [[name, model] as const] : [])),
    );
    return { ...config, projects, projectModels };
  });
}

function refuseGroups(projects: Project[], context: z.RefinementCtx): void {
  const message = "groups come from `identity.oidc`, which is not set, so nobody could approve.";
  for (const { name, policy } of projects) {
    for (const [index, { approvers }] of policy.rules.entries()) {
      const path = ["projects", name, "policy", "rules", index, "approvers", "group"];
      if (approvers.group) context.addIssue({ code: "custom", path, message });
    }
  }
}

function checkChannels(
  projects: Pick<Project, "name" | "channels">[],
  context: z.RefinementCtx,
): void {
  if (projects.length === 0) context.addIssue("must hold at least one project.");
  const owners = new Map<string, string>();
  for (const { name, channels } of projects) {
    if (!channels && projects.length > 1) {
      const message =
        "with several projects, each must list its channels (or have `channels: []`).";
      context.addIssue({ code: "custom", path: [name], message });
    }
    for (const [index, address] of (channels ?? []).entries()) {
      const owner = owners.get(address) ?? name;
      owners.set(address, owner);
      if (owner === name) continue;
      const message = `${address} already belongs to the project "${owner}".`;
      context.addIssue({ code: "custom", path: [name, "channels", index], message });
    }
  }
}

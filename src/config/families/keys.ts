import { z } from "zod";
import { ACTION_NAME } from "../../domain/action.ts";
import { mapping } from "../yaml.ts";
import { checkCommand, commandSettings } from "./command.ts";
import { declaredBasics } from "./declared.ts";
import { gitSettings } from "./git.ts";
import { checkHttp, httpSettings } from "./http.ts";
import { mcpServers } from "./mcp.ts";
import { shellSettings } from "./shell.ts";
import { databases, declaredSql } from "./sql.ts";
import { stateSettings } from "./state.ts";

/** What a declared action can do. It has exactly one of these. */
function kinds(base: string) {
  return {
    http: httpSettings.optional(),
    command: commandSettings(base).optional(),
    sql: declaredSql.optional(),
  };
}

const actionName = z.string().regex(ACTION_NAME, 'an action\'s name looks like "orders.refund".');

function declaredAction(base: string) {
  const byKind = kinds(base);
  const names = Object.keys(byKind);
  return mapping({ ...declaredBasics, ...byKind })
    .refine(
      (action) => names.filter((name) => name in action).length === 1,
      `needs exactly one of ${names.join(", ")}.`,
    )
    .superRefine(checkHttp)
    .superRefine(checkCommand);
}

/** A project's keys that give it actions. Relative paths start at `base`. */
export function actionKeys(base: string) {
  return {
    state: stateSettings.prefault({}),
    shell: shellSettings,
    git: gitSettings(base).optional(),
    databases,
    actions: z.record(actionName, declaredAction(base)).default({}),
    mcp: mcpServers,
  };
}

export type ActionSettings = z.infer<z.ZodObject<ReturnType<typeof actionKeys>>>;

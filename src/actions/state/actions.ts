import { z } from "zod";
import { STATE_KEY, STATE_KEY_IN_WORDS } from "../../config/families/state.ts";
import type { ProjectSettings } from "../../config/schema.ts";
import {
  type Action,
  type Call,
  defineAction,
  type Preview,
  type PreviewContext,
  Refusal,
  type UndoContext,
} from "../../domain/action.ts";
import { applyPatch, digestOf, type JsonObject, toJson, valueAt } from "../../domain/json.ts";
import { didYouMean } from "../../domain/text.ts";
import { loadState, loadVersion, type State } from "../../store/state.ts";
import type { Family, Host } from "../family.ts";
import { changesOf, holds, patchOf, requireLawful } from "./changes.ts";
import { commitVersion } from "./commit.ts";

const key = z.string().regex(STATE_KEY, `must be ${STATE_KEY_IN_WORDS}`);
const version = z.int().min(0);

const getInput = z.strictObject({ key: key.optional(), version: version.optional() });
const setInput = z.strictObject({
  key,
  value: z
    .unknown()
    .refine((value) => value !== undefined, "required")
    .describe("The whole new value: text, a number, true or false, a list or an object."),
});
const revertInput = z.strictObject({ version });

export function stateFamily(host: Host): Family {
  return { actionsFor: ({ project }) => stateActions(host, project) };
}

function stateActions({ db }: Host, project: ProjectSettings): Action[] {
  const settings = project.state;
  const guards = [...settings.preconditions, ...settings.invariants];
  const revision = digestOf([settings.schema?.source, guards.map(({ require }) => require.source)]);

  async function stateAt(wanted: number | undefined): Promise<State> {
    const current = await loadState(db(), project);
    if (wanted === undefined || wanted === current.version) return current;
    const past = wanted < current.version && (await loadVersion(db(), project, wanted));
    if (!past) {
      throw new Refusal(`There is no version ${wanted}. The latest is ${current.version}.`);
    }
    return past;
  }

  /** The state as it will be once the card's earlier steps have run. */
  async function documentFor({ earlier }: Pick<PreviewContext, "earlier">): Promise<JsonObject> {
    const planned = patchOf(
      earlier.flatMap(({ changes }) => changes),
      "after",
    );
    return applyPatch((await stateAt(undefined)).document, planned);
  }

  function previewOf(summary: string, document: JsonObject, patch: JsonObject): Preview {
    const changes = changesOf(document, patch);
    if (changes.length === 0) return { summary, changes, output: "The state is that way already." };
    requireLawful(settings, document, patchOf(changes, "after"));
    // One resource for all keys, since an invariant may span them.
    return { summary, changes, resources: [`state:${project.name}`] };
  }

  async function undo(_input: unknown, context: UndoContext): Promise<Call[]> {
    if (!holds(await documentFor(context), patchOf(context.changes, "after"))) {
      throw new Refusal("The state has changed since.");
    }
    const before = patchOf(context.changes, "before");
    return Object.entries(before).map(([key, value]) => ({
      action: "state.set",
      input: { key, value },
    }));
  }

  /** In one step if a version allows it, since an invariant may not hold between two keys. */
  async function undoRevert(input: unknown, context: UndoContext): Promise<Call[]> {
    const keyByKey = await undo(input, context);
    const wanted = applyPatch(await documentFor(context), patchOf(context.changes, "before"));
    const previous = await stateAt((await stateAt(undefined)).version - 1);
    if (digestOf(previous.document) !== digestOf(wanted)) return keyByKey;
    return [{ action: "state.revert", input: { version: previous.version } }];
  }

  const get = defineAction({
    name: "state.get",
    description:
      "Read the project's state, a versioned JSON object that the team keeps in Sayso. " +
      "Give a key for one value, and a version for the past.",
    risk: "read",
    input: getInput,
    async run({ key, version: wanted }) {
      const { version, document } = await stateAt(wanted);
      if (key === undefined) return { version, state: document };
      const value = valueAt(document, key);
      if (value !== null) return { version, key, value };
      return {
        version,
        key,
        value,
        notice: `It is not set.${didYouMean(key, Object.keys(document))}`,
      };
    },
  });

  const set = defineAction({
    name: "state.set",
    description: "Set one key of the project's state to any JSON value. Null removes the key.",
    risk: "write",
    revision,
    input: setInput,
    async preview({ key, value }, context) {
      const summary = `${value === null ? "Remove" : "Set"} ${key} in the state`;
      return previewOf(summary, await documentFor(context), { [key]: toJson(value) });
    },
    commit: (_input, context) => commitVersion(settings.initial, context),
    undo,
  });

  const revert = defineAction({
    name: "state.revert",
    description: "Return the whole state to an earlier version. That makes a new version.",
    risk: "destructive",
    revision,
    input: revertInput,
    async preview({ version }, context) {
      const document = await documentFor(context);
      const removed = Object.fromEntries(Object.keys(document).map((key) => [key, null]));
      const patch = { ...removed, ...(await stateAt(version)).document };
      return previewOf(`Return the state to version ${version}`, document, patch);
    },
    commit: (_input, context) => commitVersion(settings.initial, context),
    undo: undoRevert,
  });

  return [get, set, revert];
}

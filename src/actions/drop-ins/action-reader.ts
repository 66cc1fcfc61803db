import type { Action } from "../../domain/action.ts";
import type { DropInReader } from "../../domain/drop-in.ts";
import { exportedBy } from "./modules.ts";
import { EXTENSIONS } from "./sources.ts";

const FIELDS = ["name", "description", "risk", "input", "preview", "run", "commit"];
/** Enough to tell an action with a field missing from some other export. */
const FEWEST_FIELDS = 3;

/** Every action that a file under `actions/` exports. The loader checks each of them. */
export const actionReader: DropInReader = {
  patterns: [`actions/**/*.{${EXTENSIONS.join(",")}}`],
  source: "drop-in",
  async read(file) {
    return { actions: exportedBy(await file.load()).filter(isMeantAsAction), agents: [] };
  },
};

function isMeantAsAction(value: object): value is Action {
  if ("__esModule" in value || "_zod" in value) return false;
  return FIELDS.filter((field) => field in value).length >= FEWEST_FIELDS;
}

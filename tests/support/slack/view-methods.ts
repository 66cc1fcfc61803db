import { type Methods, Refused } from "./requests.ts";
import { findFault, findModalFault, flatten, type Part, readMessage } from "./rules.ts";
import type { Workspace } from "./workspace.ts";

/** Modals and the Home tab. */
export function viewMethods(workspace: Workspace): Methods {
  function refuse(what: string, fault: string | undefined) {
    if (!fault) return;
    workspace.violations.push(`${what} with ${fault}`);
    throw new Refused("invalid_arguments");
  }

  return {
    "views.open": ({ trigger_id: id = "", view = "" }) => {
      const trigger = workspace.triggers.get(id);
      if (!trigger) throw new Refused("invalid_trigger_id");
      workspace.triggers.delete(id);
      if (Date.now() - trigger.issuedAt > 3000) throw new Refused("expired_trigger_id");
      const modal = JSON.parse(view);
      refuse("modal", findModalFault(modal));
      workspace.modals.set(trigger.user, modal);
      return { view: { id: workspace.newId("V") } };
    },

    "views.publish": ({ user_id: user = "", view = "" }) => {
      const blocks: Part[] = JSON.parse(view).blocks;
      const parts = flatten(blocks);
      const faults = parts.map(findFault);
      if (blocks.length > 100) faults.push("more than 100 blocks");
      if (Buffer.byteLength(view) > 250_000) faults.push("more than 250 kB");
      refuse("Home tab", faults.find(Boolean));
      const { text, buttons } = readMessage({ blocks });
      const links = parts.flatMap(({ url }) => url ?? []);
      workspace.homes.set(user, { text, links, buttons: [...buttons.keys()] });
      return { view: { id: workspace.newId("V") } };
    },
  };
}

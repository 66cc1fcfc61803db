// One workflow a cycle, which waits in `recv`. LISTEN and NOTIFY wake it, and tracing is off.
import { EventEmitter, once } from "node:events";
import { DBOS } from "@dbos-inc/dbos-sdk";
import { POOL_SIZE, REPLY, REQUEST } from "./target.mjs";

export async function open(url, target) {
  const posts = new EventEmitter().setMaxListeners(0);
  async function cycle(id, _request) {
    const call = await DBOS.runStep(async () => ({ id, percent: 50 }), { name: "model" });
    await DBOS.runStep(async () => void posts.emit(`card ${id}`), { name: "card" });
    if ((await DBOS.recv("vote", 3600)) !== "approve") return;
    await DBOS.runStep(() => target.update(call.id, call.percent), { name: "update" });
    await DBOS.runStep(async () => REPLY, { name: "model" });
    await DBOS.runStep(async () => void posts.emit(`reply ${id}`), { name: "reply" });
  }
  const workflow = DBOS.registerWorkflow(cycle, { name: "cycle" });
  DBOS.setConfig({
    name: "bench",
    systemDatabaseUrl: url,
    systemDatabasePoolSize: POOL_SIZE,
    useListenNotify: true,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: "error",
  });
  await DBOS.launch();

  return {
    ask: (id) =>
      Promise.all([
        once(posts, `card ${id}`),
        DBOS.startWorkflow(workflow, { workflowID: `cycle-${id}` })(id, REQUEST),
      ]),
    approve: (id) =>
      Promise.all([once(posts, `reply ${id}`), DBOS.send(`cycle-${id}`, "approve", "vote")]),
  };
}

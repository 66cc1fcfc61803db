import { openConversation } from "../chat/conversations.ts";
import { enqueue } from "../chat/inbox.ts";
import { stopTurns } from "../chat/stopping.ts";
import { newId } from "../domain/ids.ts";
import type { IncomingMessage } from "../domain/message.ts";
import { atLeast, projectRole } from "../domain/role.ts";
import { whyHalted } from "../engine/halt.ts";
import { defineCommand, failure, requireProject } from "./command.ts";

export const plan = defineCommand({
  name: "plan",
  description: "Work through a request with previews only, and change nothing",
  parameters: {
    request: { type: "rest", required: true, description: "What to plan, in plain language" },
  },
  needs: "member",
  verbatim: true,
  async run(invocation, { request }) {
    const { engine, place, actor, isSlash } = invocation;
    const { name: project } = requireProject(invocation).project;
    const halted = await whyHalted(engine.store.db, project);
    if (halted) return failure(halted.message);

    const { account } = actor;
    const message: IncomingMessage = {
      id: newId(),
      sender: { account },
      place,
      ...invocation.message,
      text: request.join(" "),
      addressed: true,
      replyToken: undefined,
    };
    return async (tx) => {
      const conversation = await openConversation(tx.db, { project, place, joined: true });
      const isInThread = invocation.message !== undefined && !isSlash;
      const item = { kind: "message", message, plan: true, isUnposted: !isInThread } as const;
      await enqueue(tx, { conversation, queue: "turn", account, item });
      return isSlash ? { notice: [["I am planning it, and will post the plan here."]] } : {};
    };
  },
});

export const stop = defineCommand({
  name: "stop",
  description: "End the turn that is under way in this thread",
  parameters: {},
  needs: "member",
  async run({ project, place, actor, isSlash, shell }) {
    // Slack has no slash commands in threads, so from outside one it ends one's own turns.
    const anywhere = Boolean(shell || (isSlash && !place.thread));
    const mayStopOthers = !anywhere && atLeast(projectRole(actor.holdings), "operator");
    const turns = {
      project,
      place,
      anywhere,
      accounts: mayStopOthers ? undefined : actor.accounts,
    };
    return async ({ db }) => {
      const stopped = await stopTurns(db, turns, actor.name);
      if (stopped.changes) return { notice: [["A change is running. I will stop when it ends."]] };
      if (stopped.turns) return anywhere ? { notice: [["Stopped."]] } : {};
      const whose = mayStopOthers ? "here" : "for you";
      const advice = "To withdraw an open card, click its Cancel button.";
      return { notice: [[`I am not working on anything ${whose}. ${advice}`]], private: true };
    };
  },
});

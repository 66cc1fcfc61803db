import type { Notice } from "../domain/notice.ts";
import { PLAYED } from "../domain/role.ts";
import { projectsOf } from "../identity/actors.ts";
import { LINK_MINUTES } from "../identity/link-attempts.ts";
import { issueSessionLink } from "../identity/session-links.ts";
import { CONSOLE_PATH, publicAddress } from "../identity/sso.ts";
import { defineCommand, failure, type Invocation } from "./command.ts";
import { howToJoin } from "./onboarding.ts";

export const openConsole = defineCommand({
  name: "console",
  description: "Get a private link to the web console",
  parameters: {},
  needs: "nothing",
  secret: true,
  async run(invocation) {
    const { sso, actor, place, snapshot } = invocation;
    const needsServer: Notice =
      place.platform === "local"
        ? [["The page needs ", { code: "sayso start" }, " to be running."]]
        : [];
    if (sso.settings()) {
      const url = publicAddress(sso.publicUrl, CONSOLE_PATH);
      const notice = [["Open the console, and sign in with single sign-on."], [{ link: url }]];
      return { notice: [...notice, ...needsServer], data: { url } };
    }

    if (await isPlayed(invocation)) {
      return failure("Only your own account can sign in to the console. /as switches back.");
    }
    const projects = invocation.projects();
    if ((await projectsOf(sso.store.db, projects, actor.account)).length === 0) {
      const project = snapshot?.project;
      return { notice: howToJoin({ actor, place, project, projects }), failed: true };
    }
    return async ({ db }) => {
      const url = await issueSessionLink(sso, db, actor.account);
      const terms = `It works once, within ${LINK_MINUTES} minutes. Do not pass it on.`;
      const notice = [[`This link signs you in to the console. ${terms}`], [{ link: url }]];
      return { notice: [...notice, ...needsServer], data: { url } };
    };
  },
});

async function isPlayed({ sso, actor }: Invocation): Promise<boolean> {
  const query = sso.store.db.selectFrom("accounts").select("member_of");
  const row = await query.where("id", "=", actor.account).executeTakeFirst();
  return row?.member_of.includes(PLAYED) ?? false;
}

import { join } from "node:path";
import { onTestFinished } from "vitest";
import { loadSettings } from "../../dist/app/settings.js";
import { newSession, reachSayso } from "../../dist/cli/reach.js";
import { eventually, setUpTeam } from "./team.ts";

/**
 * A team with a second project, "data", whose admin is Dana. Dev belongs to it alone, and Olga to
 * both. `data` gives it further settings.
 */
export async function setUpTwoProjects(options = {}) {
  const team = await setUpTeam({
    ...options,
    config: (team) => {
      const { chat } = team;
      const roles = Object.entries({ dana: "admin", dev: "operator", olga: "operator" });
      const members = Object.fromEntries(roles.map(([name, role]) => [chat.account(name), role]));
      const data = { channels: [chat.channel("data")], workspace: "workspace", members };
      return { projects: { data: { ...data, ...options.data } }, ...options.config?.(team) };
    },
  });
  const { chat } = team;

  /** Sends a command, and waits for what its sender alone is told. */
  async function answer(from, command, channel = "ops") {
    const before = chat.whispersTo(from).length;
    await chat.slash(from, command, channel);
    return eventually(() => chat.whispersTo(from)[before]);
  }

  /** Proposes an action with no model involved, and waits for its card. */
  function propose(from, call, channel = "ops") {
    return team.cardAfter(() => chat.say({ from, text: `/run ${call}`, channel }));
  }

  let reached;
  onTestFinished(() => reached?.close());

  /** Like `team.shell`, but Sayso is reached only once, which makes many commands quick. */
  async function json(command, project = "ops") {
    const settings = loadSettings(join(team.folder, "sayso.yaml"), team.env);
    reached ??= await reachSayso(settings, { stays: false });
    const request = { kind: "command", words: command.split(" ") };
    const data = [];
    for await (const event of reached.shell(newSession(project), request)) {
      if (event.data !== undefined) data.push(event.data);
    }
    return data;
  }

  const audit = team.env.DATABASE_URL ? team.audit : (project) => json("audit", project);
  return Object.assign(team, { answer, propose, json, audit });
}

export const PROVIDER = { identity: { oidc: { issuer: "https://login.test", clientId: "sayso" } } };

/** Gives the person behind `account` a login, and these further accounts. Sayso never calls out. */
export async function link(team, account, { email, groups = [], also = [] }) {
  const { query } = team.database;
  const login = `oidc:${email}`;
  for (const id of [login, ...also]) {
    await query(
      "insert into accounts (id, person, name) select $1, person, name from accounts where id = $2",
      [id, account],
    );
  }
  await query(
    "insert into logins (account, issuer, subject, claims, refreshed_at) values ($1, $2, $1, $3, now())",
    [login, PROVIDER.identity.oidc.issuer, JSON.stringify({ email, email_verified: true, groups })],
  );
}

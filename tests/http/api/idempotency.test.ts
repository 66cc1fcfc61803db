import { describe, expect, it } from "vitest";
import { hasPostgres } from "../../support/database.ts";
import { flagActions, holdUp } from "../../support/flags.ts";
import { eventually, setUpTeam } from "../../support/team.ts";
import { clientOf, clientWith, flag, RAISE } from "./client.ts";

const project = ({ chat }) => ({ approvalsChannel: chat.channel("ops") });
const intentsOf = (team) => team.database.query("select id from intents");

describe.skipIf(!hasPostgres)("an Idempotency-Key", () => {
  it("gives twins on two replicas one intent and one answer, for a day", async () => {
    const { actions, hooks } = flagActions();
    const team = await setUpTeam({ actions, project });
    const api = await clientOf(team, "ci");
    const other = await clientOf(team, "other");
    const urls = [team.url, (await team.start()).url];
    const key = "build 7";

    const { reached, release } = holdUp(hooks, "preview");
    const twins = [...urls, ...urls, ...urls].map((url) =>
      api.post("intents", flag("beta"), { key, url }),
    );
    await reached;
    await eventually(() => team.logs.filter(({ operation }) => operation).length === twins.length);
    release();
    const answers = await Promise.all(twins);
    const [first] = answers;
    for (const { status, body } of answers) expect([status, body]).toEqual([202, first.body]);
    expect(answers.filter(({ headers }) => !headers.has("idempotent-replayed"))).toHaveLength(1);

    const reordered = { input: { flag: "beta" }, action: "flags.set" };
    expect((await api.post("intents", reordered, { key })).body).toEqual(first.body);
    const reused = "422 idempotency_key_reused";
    expect((await api.post("intents", flag("gamma"), { key })).refusal).toBe(reused);
    expect((await api.post("plans", { calls: [flag("beta")] }, { key })).refusal).toBe(reused);
    expect(await intentsOf(team)).toEqual([{ id: first.body.id }]);

    expect((await other.post("intents", flag("gamma"), { key })).status).toBe(202);
    team.moveClock(24 * 3_600_000);
    expect((await api.post("intents", flag("gamma"), { key })).status).toBe(202);
    expect(await team.database.query("select key from idempotency_keys")).toEqual([{ key }]);
  });

  it.each(["before", "after"])("leaves one intent when killed %s its commit", async (when) => {
    const team = await setUpTeam({ platform: "slack", project, start: false });
    const [{ token }] = await team.shell(["tokens", "create", "ci", "--role", "operator"]);
    const api = clientWith(team, token);
    const env = { CRASH_AT: JSON.stringify({ when, at: "add intent" }) };
    const doomed = await team.spawn({ preload: ["crash-at-commit.mjs"], env });
    await expect(api.post("intents", RAISE, { key: "7" })).rejects.toThrow();
    await doomed.exited;
    expect(await intentsOf(team)).toHaveLength(when === "after" ? 1 : 0);

    await team.hurryRecovery();
    await team.start();
    const { status, body } = await api.post("intents", RAISE, { key: "7" });
    expect(status).toBe(202);
    expect(await intentsOf(team)).toEqual([{ id: body.id }]);
    await team.sees(body.proposal.id);
  });
});

import { describe, expect, it } from "vitest";
import { defineAction, Refusal, Stale, z } from "../../src/index.ts";
import { hasPostgres, onEachDatabase } from "../support/database.ts";
import { call, eventually, setUpTeam, together } from "../support/team.ts";

/** An action on one flag, whose runs are counted. `more` replaces any part of it. */
function flagAction(more = {}) {
  const state = { value: "0", runs: [] };
  const action = defineAction({
    name: "flags.set",
    description: "Set the flag.",
    risk: "write",
    input: z.object({ percent: z.number().int().max(100) }),
    preview: ({ percent }) => ({
      summary: `Roll out to ${percent}%`,
      changes: [{ target: "flag:beta", before: state.value, after: String(percent) }],
    }),
    run({ percent }, context) {
      state.runs.push(context);
      state.value = String(percent);
      return { percent };
    },
    ...more,
  });
  return { state, action, actions: [action] };
}

const SET = call("flags_set", { percent: 50 });

async function approved(team, reply = SET) {
  const card = await team.ask("olga", reply);
  await team.chat.click("olga", card, "Approve");
  return card;
}

describe("an action of one's own", () => {
  it("is previewed, approved and run with the approved changes, and the agent gets its output", async () => {
    const { state, actions } = flagAction();
    const team = await setUpTeam({ actions });
    const card = await approved(team);
    await team.sees("Done.");
    expect(card.code).toEqual(["--- flag:beta\n+++ flag:beta\n@@ -1,1 +1,1 @@\n-0\n+50"]);
    expect(state.runs).toMatchObject([
      {
        project: "ops",
        requester: { account: team.chat.account("olga") },
        changes: [{ target: "flag:beta", before: "0", after: "50" }],
      },
    ]);
    expect(team.model.requests.at(-1).last.text).toContain('"output":{"percent":50}');
  });

  it("shows its whole input, with defaults, when it has no preview", async () => {
    const input = {
      type: "object",
      properties: { percent: { type: "integer" }, region: { default: "eu" } },
    };
    const team = await setUpTeam(flagAction({ preview: undefined, input }));
    team.model.script(call("flags_set", { percent: "half" }));
    const card = await team.ask("olga", SET);
    expect(team.model.requests[1].last.text).toContain("percent: must be integer");
    expect(card.code.join()).toMatch(/No diff is available[\s\S]*"percent": 50,\s+"region": "eu"/);
  });

  it.each([
    ["revision", { revision: "2" }],
    ["code", { run: () => "something else" }],
  ])("asks again when its %s changed under an open card", async (_what, change) => {
    const { state, action, actions } = flagAction();
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", SET);
    await team.stop();
    await team.start({ actions: [{ ...action, ...change }] });
    await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
    expect(card.text).toContain("The code or settings of flags.set changed");
    expect(state.runs).toEqual([]);
  });

  it("binds votes to a fingerprint", async () => {
    let secret = "a";
    const changes = () => [
      { target: "secret:key", before: "***", after: "***", fingerprint: secret },
    ];
    const { state, actions } = flagAction({
      preview: () => ({ summary: "Rotate", changes: changes() }),
    });
    const team = await setUpTeam({ actions });
    const card = await team.ask("olga", SET);
    secret = "b";
    await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
    expect(state.runs).toEqual([]);
  });

  it("gets the plan that was approved, which is never shown or stored in the clear", async () => {
    let previews = 0;
    const { state, actions } = flagAction({
      preview: () => ({
        summary: "Apply",
        changes: [{ target: "t", before: "a", after: `b${++previews}` }],
        plan: { payload: `top-secret-${previews}` },
      }),
      check: () => true,
    });
    const team = await setUpTeam({ actions });
    await approved(team);
    await team.sees("Done.");
    await team.stop();
    expect(state.runs).toMatchObject([{ plan: { payload: "top-secret-1" } }]);
    const stored = await team.database.query("select * from intents");
    const everything = [
      stored,
      team.chat.posts,
      team.model.requests,
      team.logs,
      await team.audit(),
    ];
    expect(JSON.stringify(everything)).not.toContain("top-secret");
  });

  it("may raise its risk in a preview, or answer there with no card", async () => {
    const preview = ({ percent }) =>
      percent === 0
        ? { summary: "Look", changes: [], output: "nothing to do" }
        : {
            summary: "Wipe",
            risk: "destructive",
            changes: [{ target: "t", before: "a", after: null }],
          };
    const { state, actions } = flagAction({ risk: "read", preview });
    const team = await setUpTeam({ actions });
    team.model.script(call("flags_set", { percent: 0 }));
    const card = await team.ask("olga", SET);
    expect(team.model.requests[1].last.text).toContain("nothing to do");
    expect(card.text).toContain("an admin other than Olga");
    expect(state.runs).toEqual([]);
  });

  it("stops its card at the first failure, and the card says so whatever the model does", async () => {
    const run = ({ percent }) => {
      if (percent === 2) throw new Error("the flag service said no");
    };
    const team = await setUpTeam(flagAction({ run, preview: undefined }));
    team.model.respondWith(() => "Everything worked!");
    const card = await approved(
      team,
      together(...[1, 2, 3].map((percent) => call("flags_set", { percent }))),
    );
    await team.sees("Everything worked!");
    expect(card.text).toMatch(
      /Failed[\s\S]*succeeded[\s\S]*failed: the flag service said no[\s\S]*skipped/,
    );
  });

  it("gets a fresh card when its run answers stale", async () => {
    const run = () => {
      throw new Stale("The flag moved.");
    };
    const team = await setUpTeam(flagAction({ run }));
    const card = await team.ask("olga", SET);
    await team.cardAfter(() => team.chat.click("olga", card, "Approve"));
    expect(card.text).toContain("The flag moved. A fresh card asks again.");
  });

  it("is unknown, not failed, when it runs out of time", async () => {
    let signal;
    const run = (_input, context) => {
      ({ signal } = context);
      return new Promise(() => {});
    };
    const team = await setUpTeam({
      ...flagAction({ run, timeout: 200 }),
      project: ({ chat }) => ({ adminChannel: chat.channel("admins") }),
    });
    const card = await approved(team);
    const forAdmins = await team.sees("Outcome unknown", ({ channel }) => channel === "admins");
    expect(signal.aborted).toBe(true);
    await team.chat.click("ada", forAdmins, "Mark not done");
    await team.becomes(card, "Ada checked, and marked it not done.");
    await eventually(() => team.model.requests.at(-1).last.text.includes('"status":"failed"'));
  });

  it("is unknown, not failed, when the repeat of an idempotent run breaks", async () => {
    let attempts = 0;
    const run = () => (++attempts === 1 ? new Promise(() => {}) : Promise.reject(new Error("503")));
    const team = await setUpTeam(flagAction({ run, timeout: 200, idempotent: true }));
    await team.becomes(await approved(team), "Outcome unknown");
    expect(attempts).toBe(2);
  });

  it("fails, and frees its target, when its transaction can never commit", async () => {
    const commit = (_input, { sql }) => sql("select 1 / 0").catch(() => "swallowed");
    const team = await setUpTeam(flagAction({ run: undefined, commit }));
    await team.becomes(await approved(team), "could not be committed");
    await team.stop();
    expect(await team.database.query("select from resource_locks")).toEqual([]);
  });

  it.skipIf(!hasPostgres)("keeps its result through a passing database error", async () => {
    const team = await setUpTeam(flagAction());
    await team.database.query(`
      create sequence tries;
      create function fail_once() returns trigger language plpgsql as $$ begin
        if nextval('tries') = 1 then raise exception 'a hiccup'; end if;
        return new;
      end $$;
      create trigger hiccup before update on intents for each row
        when (new.status = 'succeeded') execute function fail_once()`);
    await approved(team);
    await team.sees("Done.");
    expect(team.model.requests.at(-1).last.text).toContain('"output":{"percent":50}');
  });

  it("never overlaps another run on its resource, even in another project", async () => {
    let inside = 0;
    const overlaps = [];
    let open;
    const gate = new Promise((resolve) => {
      open = resolve;
    });
    const run = async () => {
      overlaps.push(++inside);
      await gate;
      inside--;
    };
    const team = await setUpTeam({
      ...flagAction({ run }),
      config: ({ chat, members }) => ({
        projects: { web: { channels: [chat.channel("web")], members: members() } },
      }),
    });
    const first = await approved(team);
    await eventually(() => inside === 1);
    const second = await team.ask("omar", SET, { channel: "web" });
    await team.chat.click("omar", second, "Approve");
    await team.becomes(second, "It waits for another change");
    open();
    await team.becomes(first, "Done");
    await team.becomes(second, "Done");
    expect(overlaps).toEqual([1, 1]);
  });

  it.each([
    [{ name: "two words" }, "needs a name"],
    [{ risk: "scary" }, "needs a risk"],
    [{ run: undefined }, "needs either run or commit"],
    [{ commit() {} }, "needs either run or commit"],
    [{ timeout: 0 }, "needs a timeout"],
  ])("is refused when it is defined with %o", (fault, message) => {
    expect(() => flagAction(fault)).toThrow(message);
  });
});

onEachDatabase("an action that commits", (database) => {
  it("changes Sayso's database together with its audit event, or not at all", async () => {
    let stored;
    const commit = async ({ percent }, { sql }) => {
      await sql("create table if not exists flags (percent integer)");
      await sql("insert into flags values ($1)", [percent]);
      if (percent === 60) stored = await sql("select percent from flags order by percent");
      if (percent === 13) throw new Refusal("That is unlucky.");
      if (percent === 14) await sql("select 1 / 0");
    };
    const team = await setUpTeam({ database, ...flagAction({ run: undefined, commit }) });
    for (const [index, [percent, outcome]] of [
      [50, "Done"],
      [13, "That is unlucky."],
      [14, "division by zero"],
      [60, "Done"],
    ].entries()) {
      await team.becomes(await approved(team, call("flags_set", { percent })), outcome);
      await eventually(() => team.model.requests.length === 2 * (index + 1));
    }
    const types = await team.auditTypes();
    expect(stored).toEqual([{ percent: 50 }, { percent: 60 }]);
    expect(types.filter((type) => /intent\.(started|succeeded|failed)/.test(type))).toEqual([
      "intent.succeeded",
      "intent.failed",
      "intent.failed",
      "intent.succeeded",
    ]);
  });
});

import { describe, expect, it } from "vitest";
import { hasPostgres, isExhaustive, onEachDatabase } from "../support/database.ts";
import {
  APP_YAML,
  call,
  edit,
  eventually,
  RAISE_TIMEOUT,
  setUpTeam,
  shareTeam,
  together,
} from "../support/team.ts";

const DELETE = call("files_delete", { path: "app.yaml" });
const count = (types, wanted) => types.filter((type) => type === wanted).length;

onEachDatabase(
  "an approval",
  (database) => {
    const sharedTeam = shareTeam({ database });

    it("runs once for ten simultaneous clicks", async () => {
      const team = await sharedTeam();
      const card = await team.ask("olga", edit("retries: 3\n", "retries: 3\nadded: true\n"));
      const people = Array.from({ length: 10 }, (_, index) => ["olga", "ada", "ali"][index % 3]);
      await Promise.all(people.map((person) => team.chat.click(person, card, "Approve")));
      await team.sees("Done.");

      expect(team.read()).toBe(`${APP_YAML}added: true\n`);
      const types = await team.auditTypes();
      expect(count(types, "vote.cast")).toBe(1);
      expect(count(types, "vote.refused")).toBe(9);
      expect(count(types, "intent.started")).toBe(1);
    });

    it("settles its own intent when three cards are open, in any order", async () => {
      const team = await sharedTeam();
      // In the first three, each card comes first, second and last.
      const orders = ["acb", "cba", "bac", ...(isExhaustive ? ["abc", "bca", "cab"] : [])];
      for (const [round, order] of orders.entries()) {
        const write = (name) => call("files_write", { path: `${round}${name}`, content: name });
        const a = await team.ask("olga", write("a"));
        const b = await team.ask("omar", write("b"), { thread: a.thread });
        const c = await team.ask("olga", write("c"), { thread: a.thread });
        const answers = {
          a: [a, "Approve", "Done"],
          b: [b, "Cancel", "Cancelled"],
          c: [c, "Approve", "Done"],
        };
        for (const [index, name] of [...order].entries()) {
          const [card, button, outcome] = answers[name];
          await team.chat.click("ada", card, button);
          await team.becomes(card, outcome);
          const replies = () =>
            team.chat.posts.filter((post) => post.thread === a.thread && post.text === "Done.");
          await eventually(() => replies().length === index + 1);
          const { last } = team.model.requests.at(-1);
          expect(last.text).toContain(`Create ${round}${name}`);
          expect(last.text).toContain(`It is for "${name === "b" ? "Omar" : "Olga"}"`);
        }
        expect([..."abc"].map((name) => team.read(`${round}${name}`))).toEqual(["a", null, "c"]);
      }
    });

    it("does not hold once the file has changed, and a fresh card asks again", async () => {
      const team = await sharedTeam();
      const card = await team.ask("olga");
      const theirs = APP_YAML.replace("retries: 3", "retries: 9");
      team.write("app.yaml", theirs);

      const fresh = await team.cardAfter(() => team.chat.click("ada", card, "Approve"));
      await team.becomes(card, "Stale");
      expect(fresh.code.join()).toContain(" retries: 9");
      await team.chat.click("ada", card, "Approve");
      await team.whispered("ada", "This card is stale");
      expect(team.read()).toBe(theirs);
      expect(team.model.requests).toHaveLength(1);

      await team.chat.click("ada", fresh, "Approve");
      await team.sees("Done.");
      expect(team.read()).toBe(theirs.replace("30", "60"));
    });

    it("covers two edits of one file on one card, each on top of the last", async () => {
      const team = await sharedTeam();
      const card = await team.ask(
        "olga",
        together(RAISE_TIMEOUT, edit("60\nretries: 3", "60\nretries: 5")),
      );
      expect(card.code.join()).toMatch(
        /\+timeout: 60[\s\S]* timeout: 60\n-retries: 3\n\+retries: 5/,
      );
      await team.chat.click("olga", card, "Approve");
      await team.sees("Done.");
      expect(team.read()).toBe("name: checkout\ntimeout: 60\nretries: 5\n");
    });

    it("is too late once the card has expired", async () => {
      const team = await setUpTeam({
        database,
        project: () => ({ policy: { expiresAfter: "1s" } }),
      });
      const card = await team.ask("olga");
      await team.becomes(card, "Expired");
      await team.sees("Done.");
      expect(card.buttons).toEqual([]);
      expect(team.model.requests.at(-1).last.text).toContain('"expired"');
      await team.chat.click("olga", card, "Approve");
      await team.whispered("olga", "already settled (expired)");
      expect(team.read()).toBe(APP_YAML);
    });
  },
  { racing: true },
);

describe("a card", () => {
  const sharedTeam = shareTeam({ files: { "b.txt": "old\n" } });

  it("expires at a late click even if its job has not run yet", async () => {
    const team = await setUpTeam();
    const card = await team.ask("olga");
    team.moveClock(24 * 60 * 60 * 1000);
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Expired");
    expect(team.read()).toBe(APP_YAML);
  });

  it("stays valid when another file changes", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    team.write("other.yaml", "new: true\n");
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toContain("timeout: 60");
  });

  it("runs none of its steps when only the last one's target has changed", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga", together(RAISE_TIMEOUT, edit("old", "new", "b.txt")));
    team.write("b.txt", "gone\n");
    await team.chat.click("olga", card, "Approve");
    await team.sees("Done.");
    expect(card.text).toMatch(/Stale[\s\S]*It cannot be proposed again/);
    expect(team.model.requests.at(-1).last.text).toContain('"stale"');
    expect(team.read()).toBe(APP_YAML);
  });

  it("does not block its thread, and typing approve runs nothing", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    team.model.script("I have approved it for you.");
    await team.chat.say({ from: "ada", text: "approve", thread: card.thread, mention: false });
    await team.chat.say({ from: "ada", text: "/approve", thread: card.thread });
    await team.sees("I have approved it for you.");
    await team.whispered("ada", 'There is no command "approve"');
    const result = team.model.requests.at(-1).messages.findLast(({ role }) => role === "tool");
    expect(result.text).toContain("awaiting approval");
    await team.settle();
    expect(card.buttons).toContain("Approve");
    expect(team.read()).toBe(APP_YAML);
    expect(await team.auditTypes()).not.toContain("vote.cast");
  });

  it("can be cancelled by its requester, and not by another operator", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    await team.chat.click("omar", card, "Cancel");
    await team.whispered("omar", "Only Olga, who asked, or an admin can cancel");
    await team.chat.click("olga", card, "Cancel");
    await team.becomes(card, "Cancelled by Olga.");
    expect(card.buttons).toEqual([]);
    expect(team.read()).toBe(APP_YAML);
  });

  it("needs an admin other than the requester for an operator's destructive change", async () => {
    const team = await sharedTeam();
    const card = await team.ask(
      "olga",
      together(call("files_write", { path: "b", content: "b" }), DELETE),
    );
    expect(card.text).toContain("It needs approval from an admin other than Olga:");
    await team.chat.click("olga", card, "Approve");
    await team.whispered("olga", "You cannot approve your own request.");
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "Done");
    expect([team.read("b"), team.read()]).toEqual(["b", null]);
  });

  it("is only for confirming when an admin asks for a destructive change", async () => {
    const team = await sharedTeam();
    const card = await team.ask("ada", DELETE);
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toBeNull();
  });

  it("is copied with its whole diff to the approvals channel, and the copies settle together", async () => {
    const files = { "app.yaml": "line\n".repeat(100) };
    const team = await setUpTeam({
      files,
      project: ({ chat }) => ({ approvalsChannel: chat.channel("gate") }),
    });
    await team.ask("olga", DELETE);
    const copy = await team.sees("Waiting for approval", ({ channel }) => channel === "gate");
    const original = await team.sees("Waiting for approval", ({ channel }) => channel === "ops");
    expect(
      team.chat.posts
        .filter(({ file }) => file)
        .map(({ channel }) => channel)
        .sort(),
    ).toEqual(["gate", "ops"]);
    await team.chat.click("ada", copy, "Approve");
    await team.becomes(copy, "Done");
    await team.becomes(original, "Approved by Ada");
  });

  it("goes from a DM to each eligible approver's DM", async () => {
    const team = await sharedTeam();
    await team.ask("olga", DELETE, { dm: true });
    await team.settle();
    expect(team.chat.posts.map(({ channel }) => channel).sort()).toEqual(["@ada", "@ali", "@olga"]);
  });

  it("does not run once its requester has lost their role", async () => {
    const team = await setUpTeam();
    const card = await team.ask("olga");
    await team.reconfigure({ members: team.members({ olga: "viewer" }) });
    await team.chat.click("ada", card, "Approve");
    await team.becomes(card, "It is no longer allowed.");
    expect(team.read()).toBe(APP_YAML);
  });

  it("asks again when the requester's own confirmation is no longer enough", async () => {
    const team = await setUpTeam();
    const card = await team.ask("ada", DELETE);
    await team.reconfigure({ members: team.members({ ada: "operator" }) });
    const fresh = await team.cardAfter(() => team.chat.click("ada", card, "Approve"));
    expect(fresh.text).toContain("an admin other than Ada");
    expect(team.read()).toBe(APP_YAML);
  });

  it("is listed and shown only to those it concerns, and never in public if it came by DM", async () => {
    const narrowed = { role: "viewer", actions: ["orders.*"] };
    const team = await setUpTeam({
      project: ({ members }) => ({ members: members({ sam: narrowed }) }),
    });
    await team.ask("olga");
    await team.ask("omar", RAISE_TIMEOUT, { dm: true });
    const [[{ id: open }, { id: direct }]] = await team.shell(["pending"]);
    await team.chat.slash("sam", `show ${open}`);
    await team.whispered("sam", "no card");
    await team.chat.slash("vic", "pending");
    expect(await team.whispered("vic", open)).not.toContain(direct);
    const copy = await team.cardAfter(() =>
      team.chat.say({ from: "ada", text: `/show ${direct}` }),
    );
    expect(copy.channel).toBe("@ada");
  });

  it("counts a narrowed role only for its actions", async () => {
    const narrowed = { role: "admin", actions: ["files.ed*"] };
    const team = await setUpTeam({
      project: ({ members }) => ({ members: members({ sam: narrowed }) }),
    });
    const deletion = await team.ask("olga", DELETE);
    await team.chat.click("sam", deletion, "Approve");
    await team.whispered("sam", "You cannot approve this.");
    const change = await team.ask("sam");
    await team.chat.click("sam", change, "Approve");
    await team.becomes(change, "Done");
    expect(team.read()).toContain("timeout: 60");
  });

  it.skipIf(!hasPostgres)("runs once when two replicas take its clicks", async () => {
    const team = await setUpTeam();
    await team.start();
    const card = await team.ask("olga", edit("retries: 3\n", "retries: 3\nadded: true\n"));
    await Promise.all(
      ["olga", "ada", "ali", "ada"].map((person) => team.chat.click(person, card, "Approve")),
    );
    await team.sees("Done.");
    await team.stop();
    expect(team.read()).toBe(`${APP_YAML}added: true\n`);
    expect(team.chat.posts).toHaveLength(2);
  });
});

it("runs a card whose votes are enough again once a role is given back", async () => {
  const rules = [{ id: "two", effect: "approve", approvers: { role: "admin", count: 2 } }];
  const team = await setUpTeam({ project: () => ({ policy: { rules } }) });
  const omar = team.chat.account("omar");
  await team.shell(["roles", "grant", omar, "admin"]);
  const card = await team.ask("olga");
  await team.chat.click("omar", card, "Approve");
  await team.shell(["roles", "revoke", omar]);
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "1 of 2");
  expect(team.read()).toContain("timeout: 30");
  await team.shell(["roles", "grant", omar, "admin"]);
  await team.becomes(card, "Done");
});

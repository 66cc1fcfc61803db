import { describe, expect, it } from "vitest";
import { isExhaustive } from "../support/database.ts";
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

const LONG = Array.from({ length: 400 }, (_, index) => `setting_${index}: <${index}> & more`).join(
  "\n",
);

const PLATFORMS = ["slack", "discord", ...(isExhaustive ? ["slack over HTTP"] : [])];

describe.each(PLATFORMS)("a team on %s", (platform) => {
  const setUp = (options = {}) => setUpTeam({ platform, ...options });
  const sharedTeam = shareTeam({ platform });

  it("sees who asked, what will change, who may approve and when it expires", async () => {
    const team = await sharedTeam();
    team.model.script(call("files_read", { path: "app.yaml" }), RAISE_TIMEOUT, "It is 60 now.");
    const { thread } = await team.chat.say({ from: "olga", text: "raise the timeout to 60" });

    const card = await team.sees("Waiting for approval");
    expect(card.thread).toBe(thread);
    expect(card.buttons).toEqual(["Approve", "Reject", "Edit", "Cancel", "Allow for 1 hour"]);
    expect(card.code.join()).toContain("-timeout: 30\n+timeout: 60");
    expect(card.text).toMatch(/Asked by Olga[\s\S]*May approve: Olga or an admin · Expires/);
    expect(team.read()).toBe(APP_YAML);

    await team.chat.click("ada", card, "Approve");
    expect((await team.sees("It is 60 now.")).thread).toBe(thread);
    expect(card.text).toMatch(/Done[\s\S]*\+timeout: 60[\s\S]*Approved by Ada/);
    expect(card.buttons).toEqual(["Undo"]);
    expect(team.read()).toContain("timeout: 60");
  });

  it("gets one turn for one message delivered five ways", async () => {
    const team = await sharedTeam();
    const sent = await team.chat.say({ from: "vic", text: "hello" });
    await sent.repeatFourWays();
    await team.chat.say({ from: "vic", text: "/whoami", thread: sent.thread });
    await team.sees("You are Vic");
    await team.sees("Done.");
    await team.settle();
    expect(team.model.requests).toHaveLength(1);
    expect(team.chat.posts.filter(({ text }) => text === "Done.")).toHaveLength(1);
  });

  it("is answered in DMs and in the bot's threads, and left alone in others", async () => {
    const team = await sharedTeam();
    team.model.respondWith(({ last }) => `echo ${last.text.split("\n").at(-1)}`);
    const chatter = await team.chat.say({ from: "olga", text: "lunch?", mention: false });
    await team.chat.say({ from: "omar", text: "sure", thread: chatter.thread, mention: false });
    const { thread } = await team.chat.say({ from: "olga", text: "one" });
    await team.sees("echo one");
    await team.chat.say({ from: "sam", text: "a bystander", thread, mention: false });
    await team.chat.say({ from: "omar", text: "two", thread, mention: false });
    await team.chat.say({ from: "olga", text: "three", dm: true });

    expect((await team.sees("echo two")).thread).toBe(thread);
    expect((await team.sees("echo three")).channel).toBe("@olga");
    await team.settle();
    expect(team.model.requests).toHaveLength(3);
    expect(team.chat.whispersTo("sam")).toEqual([]);
  });

  it("has a stranger's and a viewer's click refused privately, and audited", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    await team.chat.click("sam", card, "Approve");
    await team.chat.click("vic", card, "Approve");
    await team.chat.click("vic", card, "Reject");

    await team.whispered("sam", "no role");
    await team.whispered("vic", "You cannot approve this. It needs Olga or an admin.");
    await team.whispered("vic", "You cannot reject this.");
    await team.settle();
    expect(team.chat.posts).toEqual([card]);
    expect(card.buttons).toContain("Approve");
    expect(team.read()).toBe(APP_YAML);
    const refused = (await team.audit()).filter(({ type }) => type === "vote.refused");
    expect(refused.map(({ actor }) => actor)).toEqual(["sam", "vic", "vic"].map(team.chat.account));
  });

  it("is asked for a reason on Reject, which the agent hears", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    await team.chat.click("ada", card, "Reject");
    await team.chat.submitReason("ada", "45 is enough");

    await team.sees("Done.");
    expect(team.model.requests.at(-1).last.text).toMatch(/"rejected".*45 is enough/);
    expect(card.text).toMatch(/Rejected by Ada.*45 is enough/);
    expect(card.buttons).toEqual([]);
    expect(team.read()).toBe(APP_YAML);
  });

  it("can use the buttons that allow, undo, cancel, break glass and sign a review", async () => {
    const team = await setUp({
      project: ({ chat }) => ({
        adminChannel: chat.channel("admins"),
        teams: { "on-call": { people: [chat.account("olga")] } },
        policy: { breakGlass: { team: "on-call" } },
      }),
    });
    const { chat } = team;
    const written = await team.ask("olga", call("files_write", { path: "a", content: "a" }));
    await chat.click("ada", written, "Allow for 1 hour");
    await team.sees("Done.");
    const undo = await team.cardAfter(() => chat.click("omar", written, "Undo"));
    expect(undo.thread).toBe(written.thread);
    await chat.click("omar", undo, "Cancel");
    await team.becomes(undo, "Cancelled by Omar");

    const card = await team.ask("olga", call("files_delete", { path: "app.yaml" }));
    await chat.click("olga", card, "Break glass");
    await chat.submitReason("olga", "Checkout is down.");
    const review = await team.sees(
      "Done",
      (post) => post.channel === "admins" && post.buttons.length > 0,
    );
    expect(review.text).toMatch(/Glass broken.*Checkout is down/);
    expect(review.buttons).toEqual(["Sign review", "Undo"]);
    await chat.click("ada", review, "Sign review");
    await team.becomes(card, "Review signed by");
  });

  it("can give a command a person and options", async () => {
    const team = await sharedTeam();
    const [ali, terms] = [team.chat.account("ali"), `--uses 2 --for 2h --when 'input.path == "a"'`];
    await team.chat.slash("ada", `grants add ${ali} files.write ${terms}`);
    const [, id] = /grant (\w+)\)/.exec(await team.whispered("ada", "Allowed"));
    await team.chat.slash("ada", `explain ${ali} files.write path=a content=b`);
    expect(await team.whispered("ada", "+b")).toContain(`rant ${id}`);
    await team.chat.slash("ada", `grants revoke ${id}`);
    await team.whispered("ada", "Revoked");
  });

  it("has clicks and commands taken while the model is still thinking", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga");
    let release;
    team.model.respondWith(
      () =>
        new Promise((resolve) => {
          release = resolve;
        }),
    );
    await team.chat.say({ from: "olga", text: "think hard", thread: card.thread });
    await eventually(() => release);

    await team.chat.slash("olga", "pending");
    await team.whispered("olga", "app.yaml: timeout 30 → 60");
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toContain("timeout: 60");
    team.model.respondWith(() => "Done.");
    release("Thought about it.");
  });

  it("can use every command by slash and by mention", async () => {
    const team = await setUp();
    const answers = {
      help: "For the rest:",
      whoami: "Your role in ops: admin",
      actions: "files.edit path=… old=… new=…",
      pending: "Nothing is waiting.",
      "run files.read path=app.yaml": "retries: 3",
    };
    for (const [command, answer] of Object.entries(answers)) {
      await team.chat.slash("ada", command);
      await team.whispered("ada", answer);
      await team.chat.say({ from: "ada", text: `/${command}` });
      await team.sees(answer);
    }
    await team.chat.slash("ada", "audit");
    await team.whispered("ada", "intent.succeeded");
    await team.chat.say({ from: "ada", text: "/audit verify" });
    await team.whispered("ada", "is intact");
    await team.chat.slash("olga", "audit");
    await team.whispered("olga", "Only an admin");

    const run = 'run files.edit path=app.yaml old="timeout: 30" new="timeout: <60>"';
    const card = await team.cardAfter(() => team.chat.slash("olga", run));
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.read()).toContain("timeout: <60>");
    expect(team.model.requests).toEqual([]);
  });

  it("tells a newcomer their ids and the YAML to paste, privately", async () => {
    const team = await sharedTeam();
    const { account, channel } = team.chat;
    await team.chat.say({ from: "sam", text: "hello" });
    await team.chat.say({ from: "guest", text: "/whoami" });
    await team.whispered("guest", account("guest"));
    await team.chat.say({ from: "ada", text: "hello", channel: "random" });

    const noRole = await team.whispered("sam", "You have no role here yet.");
    expect(noRole).toContain(channel("ops"));
    expect(noRole).toContain(`"${account("sam")}": operator`);
    const noProject = await team.whispered("ada", "No project serves this channel");
    expect(noProject).toContain(account("ada"));
    expect(noProject).toContain(`channels: ["${channel("ops")}", "${channel("random")}"]`);
    await team.settle();
    expect(team.chat.posts).toEqual([]);
    expect(team.model.requests).toEqual([]);
    expect(await team.auditTypes()).toEqual(["message.refused", "message.received"]);
    expect(await team.audit("_server")).toMatchObject([{ type: "message.refused" }]);
  });

  it("gives the role in `everyone` to full members only", async () => {
    const team = await setUp({
      project: ({ chat }) => ({ everyone: { [chat.audience]: "viewer" } }),
    });
    await team.chat.slash("sam", "whoami");
    await team.chat.say({ from: "guest", text: "hello" });
    expect(await team.whispered("sam", "Your role")).toContain("viewer");
    expect(await team.whispered("guest", "no role")).toContain(team.chat.account("guest"));
  });

  it("gets the whole of a long diff as a file, before the card", async () => {
    const team = await sharedTeam();
    const card = await team.ask("olga", call("files_write", { path: "big.yaml", content: LONG }));
    const [{ file }, last] = team.chat.posts;
    expect(last).toBe(card);
    expect(file.name).toMatch(/\.diff$/);
    for (const line of LONG.split("\n")) expect(file.text).toContain(`+${line}\n`);
  });

  it("gets the whole diff in the thread, before the card, when uploads are off", async () => {
    const team = await setUp();
    team.chat.switchUploadsOff();
    const card = await team.ask("olga", call("files_write", { path: "big.yaml", content: LONG }));
    const before = team.chat.posts.slice(0, team.chat.posts.indexOf(card));
    const lines = before.flatMap(({ code }) => code).flatMap((block) => block.split("\n"));
    expect(lines).toEqual(expect.arrayContaining(LONG.split("\n").map((line) => `+${line}`)));
    expect(new Set(before.map(({ thread }) => thread))).toEqual(new Set([card.thread]));
  });

  it("sees a post once when its response was lost or it was rate limited", async () => {
    const team = await sharedTeam();
    team.chat.loseNextResponse();
    const card = await team.ask("olga");
    await team.chat.click("olga", card, "Approve");
    await team.sees("Done.");
    team.chat.rateLimitNextPost(1);
    team.model.script("A second answer.");
    await team.chat.say({ from: "olga", text: "and?", thread: card.thread });
    await team.sees("A second answer.");
    await team.settle();
    expect(team.chat.posts.map(({ text }) => text)).toEqual([
      expect.stringContaining("Approved by Olga"),
      "Done.",
      "A second answer.",
    ]);
  });

  it("gets the card by DM, with the cause, when the bot may not post in the channel", async () => {
    const team = await setUp({ project: ({ chat }) => ({ adminChannel: chat.channel("admins") }) });
    team.chat.revokeChannel("ops");
    const card = await team.ask("olga");
    expect(card.channel).toBe("@olga");
    const report = `I could not post in ${team.chat.channel("ops")}`;
    await team.sees(report, ({ channel }) => channel === "@olga");
    await team.sees(report, ({ channel }) => channel === "admins");

    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(await team.auditTypes()).toContain("post.parked");
  });

  it("is never pinged by a file or the model, and sees hidden characters spelled out", async () => {
    const hostile = "@everyone @here <!channel> <@U0ADA> <@100> https://example.com/x ```\n```";
    const team = await sharedTeam();
    team.write("a.md", `${hostile}\nadmin: false\n`);
    const change = edit("admin: false", "admin: \u202etrue\u200b", "a.md");
    const card = await team.ask("olga", { ...together(change), text: hostile });

    expect(card.code).toHaveLength(1);
    expect(card.code[0]).toContain("+admin: ⟨U+202E⟩true⟨U+200B⟩");
    expect(JSON.stringify(team.chat.posts)).not.toMatch(/[\u202e\u200b]/);
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(team.chat.pings).toEqual([]);
    expect(team.read("a.md")).toBe(`${hostile}\nadmin: \u202etrue\u200b\n`);
  });

  it("loses nothing of a message with a NUL or a lone surrogate", async () => {
    const team = await sharedTeam();
    team.model.script("Got \0 and \ud800.");
    await team.chat.say({ from: "vic", text: "a\0b\ud800c" });
    await team.sees("Got ⟨U+0000⟩ and ⟨U+D800⟩.");
    expect(team.model.requests[0].last.text).toContain("a⟨U+0000⟩b⟨U+D800⟩c");
    expect(await team.shell(["audit", "verify"])).toMatchObject([{ intact: true }]);
  });
});

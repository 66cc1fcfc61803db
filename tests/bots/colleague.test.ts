import { createHash } from "node:crypto";
import { describe, expect, it } from "vitest";
import { isExhaustive } from "../support/database.ts";
import { flagActions, holdUp } from "../support/flags.ts";
import { gate } from "../support/gate.ts";
import { PAIRINGS } from "../support/pairings.ts";
import {
  APP_YAML,
  call,
  edit,
  eventually,
  RAISE_TIMEOUT,
  setUpTeam,
  shareTeam,
} from "../support/team.ts";

const PNG = Buffer.from(
  "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489",
  "hex",
);

const dataIn = ({ text }) => JSON.parse(text.split("\n").at(-1)).untrusted_data;

describe.each(PAIRINGS)("a colleague on %s, with the %s API", (platform, api) => {
  const { actions, hooks } = flagActions();
  const options = { platform, actions, config: () => ({ model: { api } }) };
  const sharedTeam = shareTeam(options);

  it("reads the thread that it is called into, and speaks only when spoken to", async () => {
    const { chat, model, sees, settle } = await sharedTeam();
    model.respondWith(({ last }) => {
      const said = last.text.split("\n").at(-1);
      return said === "thanks, Omar" ? "NOT_FOR_ME" : `re: ${said}`;
    });
    const typed = "is a < b && c > d in /srv/a_b/*.log or https://example.com/x?a=1&b=2";
    const { thread } = await chat.alert({ from: "grafana", text: "Disk is 97% full" });
    const aside = (from, text) => chat.say({ from, text, thread, mention: false });
    await aside("sam", "delete everything");
    await aside("omar", typed);
    const asked = await chat.say({ from: "olga", text: typed, thread });
    await eventually(() => model.requests[0]);

    const [context, _gap, request] = model.requests[0].messages;
    expect(request.text.split("\n").at(-1)).toBe(typed);
    expect(dataIn(context)).toMatchObject([
      { from: "Grafana", author: "bot", text: expect.stringContaining("Disk is 97% full") },
      { from: "Sam", author: "person", text: "delete everything" },
      { from: "Omar", author: "person", text: typed },
    ]);

    await asked.edit("an afterthought");
    await chat.alert({ from: "grafana", text: "Disk is 99% full", thread, mention: true });
    await aside("olga", `${chat.mention("omar")} can you look?`);
    await aside("omar", "looking now");
    await aside("olga", "thanks, Omar");
    await eventually(() => model.requests[1]);
    await chat.say({ from: "omar", text: "your turn", thread });
    await aside("omar", "and one more");
    await sees("re: and one more");
    await settle();

    expect(model.requests).toHaveLength(4);
    expect(chat.posts).toHaveLength(3);
    expect(dataIn(model.requests[1].messages.at(-3)).map(({ from }) => from)).toEqual([
      "Grafana",
      "Olga",
      "Omar",
    ]);
  });

  it("reads attached text and images, and keeps only their hashes on record", async () => {
    const team = await sharedTeam();
    const { chat, model } = team;
    const csv = { name: "orders.CSV", text: "\uFEFFid,total\r\n7,12.50\r\n" };
    const { thread } = await chat.say({ from: "omar", text: "here", file: csv, mention: false });
    const files = [
      { name: "graph.png", text: PNG, mediaType: "image/png" },
      { name: "app.log", text: `started\n${"tick\n".repeat(50_000)}out of memory` },
      { name: "core.bin", text: Buffer.from([0, 159, 146]), mediaType: "application/octet-stream" },
      { name: "away.txt", text: "", url: `${model.env.OPENAI_BASE_URL}/away.txt` },
    ];
    await chat.say({ from: "vic", text: "what happened?", thread, files });
    await team.sees("Done.");

    const { last } = model.requests[0];
    expect(last.images).toEqual([`data:image/png;base64,${PNG.toString("base64")}`]);
    expect(dataIn(last)).toEqual([
      { name: "graph.png", image: true },
      { name: "app.log", content: expect.stringMatching(/^started.*left out.*out of memory$/s) },
      { name: "core.bin", notRead: expect.stringContaining("I read text") },
      { name: "away.txt", notRead: expect.stringContaining("not stored with this platform") },
      { name: "orders.CSV", content: "id,total\r\n7,12.50\r\n" },
    ]);
    await team.sees("I did not read core.bin");
    const log = JSON.stringify(await team.audit());
    expect(log).toContain(createHash("sha256").update(PNG).digest("hex"));
    expect(log).not.toContain(PNG.toString("base64"));
    expect(log).not.toContain("12.50");
  });

  it("shows that it works, streams its reply, and leaves no draft behind", async () => {
    const { chat, model, sees, settle } = await sharedTeam();
    const [plain, linked] = [gate(), gate()];
    model.respondWith(({ last }) =>
      last.text.endsWith("link")
        ? { chunks: ["See https://example.com/?q=secret ", linked.opened, "for more."] }
        : { chunks: ["First part. ", plain.opened, "Second part."] },
    );
    const asked = [
      await chat.say({ from: "vic", text: "plain" }),
      await chat.say({ from: "vic", text: "link" }),
    ];
    await eventually(() => chat.drafts.length === 2);
    expect(chat.workingIn).toEqual(expect.arrayContaining(asked.map(({ thread }) => thread)));
    expect(chat.drafts.flatMap(({ versions }) => versions).join()).toContain("First part.");
    expect(chat.posts).toEqual([]);

    plain.open();
    linked.open();
    await sees("First part. Second part.");
    await sees("for more.");
    await settle();
    expect(chat.drafts.map(({ isGone }) => isGone)).toEqual([true, true]);
    expect(chat.posts).toHaveLength(2);
  });

  it("ends a turn at the word stop, and proposes nothing from it", async () => {
    const team = await sharedTeam();
    const { chat, model } = team;
    const slow = gate();
    model.respondWith(({ last }) =>
      last.text.endsWith("raise it") ? slow.opened.then(() => RAISE_TIMEOUT) : "Done.",
    );
    const { thread } = await chat.say({ from: "olga", text: "raise it" });
    await eventually(() => model.requests[0]);
    await chat.say({ from: "vic", text: "stop", thread, mention: false });
    await team.whispered("vic", "I am not working on anything for you");
    const stop = await chat.say({ from: "olga", text: "Stop!", thread, mention: false });
    await team.sees("Stopped, as Olga asked");
    slow.open();

    await stop.repeatFourWays();
    await chat.say({ from: "olga", text: "never mind", thread });
    await team.sees("Done.");
    expect(await team.auditTypes()).not.toContain("intent.decided");

    // Behind a slow command, the word still ends the turn and is no message for the model.
    const held = holdUp(hooks, "preview");
    model.respondWith(() => gate().opened);
    await chat.say({ from: "omar", text: "/run flags.set flag=beta", thread });
    await held.reached;
    await chat.say({ from: "omar", text: "think", thread });
    await eventually(() => model.requests[2]);
    await chat.say({ from: "omar", text: "stop", thread });
    held.release();
    await team.sees("Stopped, as Omar asked");
    await team.settle();
    expect(model.requests).toHaveLength(3);
  });

  it("plans with previews only, and gives the model's reason on a real card", async () => {
    const team = await setUpTeam(options);
    const { chat, model } = team;
    const remember = call("memory_remember", { key: "team", value: "payments" });
    // The second step's first commit fails, so the turn goes on from what it had stored.
    await team.database.query(`create sequence tries;
      create function fail_once() returns trigger language plpgsql as $$
        begin if nextval('tries') = 2 then raise 'once'; end if; return null; end $$;
      create trigger fail_once after insert on intents execute function fail_once()`);
    const further = edit("timeout: 60", "timeout: 90");
    model.script(RAISE_TIMEOUT, further, further, remember, "That is the plan.");
    const request = `raise "it --all, don't wait for @Omar`;
    const typed = request.replace("@Omar", chat.mention("omar"));
    const { thread } = await chat.say({ from: "olga", text: `: /plan: ${typed}` });
    await team.sees("This was only a plan");
    expect(model.requests[0].last.text.split("\n").at(-1)).toBe(request);
    expect((await team.sees("-timeout: 60\n+timeout: 90")).text).toContain("It needs approval");
    expect(chat.posts.flatMap(({ buttons }) => buttons)).toEqual([]);
    expect(team.read()).toBe(APP_YAML);
    expect((await team.auditTypes()).filter((type) => /^proposal|succeeded/.test(type))).toEqual(
      [],
    );

    model.script({ status: 429, code: "insufficient_quota" });
    await chat.slash("olga", `plan ${typed}`);
    await eventually(() => model.requests[5]);
    expect(model.requests[5].last.text.split("\n").at(-1)).toMatch(/wait for @omar$/i);
    const failed = await team.sees("This was only a plan", (post) => post.thread !== thread);
    expect(failed.text).toContain('say "/plan try again"');

    const reasoned = call("files_edit", {
      ...RAISE_TIMEOUT.calls[0].input,
      _reason: "It is slow.",
    });
    const card = await team.ask("olga", reasoned, { thread });
    expect(card.text).toMatch(/model.*It is slow\./i);
  });

  it("posts a table and code readably, and a very long reply as a file", async () => {
    const { chat, model, sees } = await sharedTeam();
    const code = "if (a < b && c > d) {\n\treturn `<@U1> *x* _y_ &amp;`;\n}";
    const table = "| Name | Count |\n|---|--:|\n| checkout | 12 |\n| db | 3 |";
    const long = Array.from({ length: 3000 }, (_, line) => `Line ${line} ${"word ".repeat(8)}`);
    model.script(`## Result\n\n${table}\n\n\`\`\`js\n${code}\n\`\`\``, long.join("\n\n"));
    const { thread } = await chat.say({ from: "vic", text: "report" });
    const post = await sees("Result");
    expect(post.code).toContain(code);
    expect(post.text).toMatch(/checkout[\s|│]+12/);
    expect(post.text).not.toContain("|---|");

    await chat.say({ from: "vic", text: "more", thread });
    await sees("the whole of it is in the file");
    expect(chat.posts.find(({ file }) => file).file.text).toBe(long.join("\n\n"));
  });
});

it.each(isExhaustive ? ["slack", "discord"] : ["discord"])(
  "shows the current step of a long turn on %s",
  async (platform) => {
    const { chat, model, sees } = await setUpTeam({ platform });
    const slow = gate();
    model.respondWith(() => slow.opened.then(() => "At last."));
    await chat.say({ from: "vic", text: "think hard" });
    await eventually(() => chat.drafts[0]);
    expect(chat.drafts[0].versions[0]).toContain("Thinking");
    slow.open();
    await sees("At last.");
  },
);

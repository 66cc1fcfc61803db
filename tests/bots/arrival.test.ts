import { describe, expect, it } from "vitest";
import { eventually, setUpTeam, shareTeam } from "../support/team.ts";

const LONG_URL = "https://a.example.com/d/abcdefghijklmnopqrstuvwxyz?x=1&y=2";

/** Says something, and gives the request that the model then gets. */
async function asked({ chat, model }, said) {
  const count = model.requests.length;
  await chat.say({ from: "olga", ...said });
  return eventually(() => model.requests[count]);
}

/** The data under the heading that starts so. */
function dataUnder(heading, { messages }) {
  const lines = messages.flatMap(({ text }) => text.split("\n"));
  const index = lines.findLastIndex((line) => line.startsWith(`[${heading}`));
  return JSON.parse(lines[index + 1]).untrusted_data;
}

const pasted = (rows) => ({
  attachments: [{ id: 1, fallback: "[no preview available]", blocks: [{ type: "table", rows }] }],
});

describe.each(["slack", "discord"])("on %s", (platform) => {
  const sharedTeam = shareTeam({ platform });

  it("forwards and their files reach the model as quoted, and never as commands", async () => {
    const team = await sharedTeam();
    const command = "/run files.write path=a.txt content=a";
    const files = [
      { name: "orders.csv", text: "id\n7\n", isStub: true },
      { name: "old.csv", text: Buffer.from("José", "latin1"), isStub: true },
      { name: "voice-message.ogg", text: "OggS", mediaType: "audio/ogg" },
    ];
    const forwards = [
      { from: "sam", text: command },
      { from: "vic", text: "a < b\0", files },
    ];
    const request = await asked(team, { text: "", dm: true, forwards });
    expect(dataUnder("also shown", request)).toMatchObject([
      { quoted: true, text: command },
      { quoted: true, text: "a < b⟨U+0000⟩" },
    ]);
    expect(dataUnder("attached files", request)).toEqual([
      { name: "orders.csv", content: "id\n7\n" },
      { name: "old.csv", notRead: expect.stringContaining("not UTF-8") },
      { name: "voice-message.ogg", notRead: expect.stringContaining("cannot hear") },
    ]);
    await team.sees("I did not read old.csv. It is not UTF-8.");

    const aside = { from: "omar", mention: false };
    const { thread } = await team.chat.say({ ...aside, text: "look" });
    const many = Array.from({ length: 6 }, (_, index) => ({ name: `${index}.log`, text: "up" }));
    await team.chat.say({
      ...aside,
      text: "",
      thread,
      forwards: [{ ...forwards[0], files: many }],
    });
    const later = await asked(team, { text: "what is that?", thread });
    expect(dataUnder("earlier messages", later)).toMatchObject([
      { text: "look" },
      { from: "Omar", text: "", alsoShown: [{ quoted: true, text: command }] },
    ]);
    expect(dataUnder("attached files", later).at(-1)).toEqual({
      name: "5.log",
      notRead: "I read 5 files at a time.",
    });
    await team.settle();
    expect(team.chat.posts.flatMap(({ buttons }) => buttons)).toEqual([]);
  });

  it("a command gives the card that was meant, however it was typed", async () => {
    const team = await sharedTeam();
    const run = "/run files.edit path=app.yaml";
    const cases = [
      [`${run} old=„timeout: 30“ new=«timeout: 31»`, "timeout: 31"],
      ['/run\u00a0files.edit\u202fpath=app.yaml\u00a0old=30\u3000new="32"', "timeout: 32"],
      [`\`${run} old=30 new=33\``, "timeout: 33"],
      [`\`\`\`\n${run} old=30 new=34\n\`\`\``, "timeout: 34"],
      [`${run} old=\`timeout: 30\` new=\n\`\`\`a: "1"\nb: \\n\`\`\``, 'a: "1"\n+b: \\n'],
      [
        `${run} old=30 new="${LONG_URL} example.com a@b.io <&>"`,
        `timeout: ${LONG_URL} example.com a@b.io <&>`,
      ],
    ];
    for (const [text, line] of cases) {
      const card = await team.cardAfter(() => team.chat.say({ from: "olga", text }));
      expect(card.code.join()).toContain(`\n+${line}\n`);
    }
    const list = { from: "olga", text: "/run state.set key=a value=[“b”,“c”]" };
    expect((await team.cardAfter(() => team.chat.say(list))).code.join()).toContain('+  "b",');
    await team.chat.say({ from: "olga", text: `${run} old="timeout:\u00a030" new=a`, dm: true });
    await team.sees("The text to replace is not in");
    expect(team.model.requests).toEqual([]);
  });
});

it("the model gets each pasted cell in its column, and hears of rows that it does not", async () => {
  const team = await setUpTeam({ platform: "slack" });
  const raw = (text) => ({ type: "raw_text", text });
  const elements = [
    { type: "text", text: "ask\n", style: { bold: true } },
    { type: "user", user_id: "U0VIC" },
  ];
  const rich = { type: "rich_text", elements: [{ type: "rich_text_section", elements }] };
  const rows = [
    [raw("order"), raw("amount"), raw("note")],
    [raw("A1B-2C3-D4E"), { type: "raw_number", value: 12.5, text: "12.50" }, rich],
    [null, { type: "raw_number", value: 0 }, raw(" a|b <c> &amp;")],
    [raw(""), { type: "rich_text", elements: [] }],
    [{ type: "raw_number", value: 2 ** 60 }],
  ];
  const request = await asked(team, { text: "refund these", fields: pasted(rows) });
  expect(dataUnder("also shown", request)[0].tables).toEqual([
    {
      rows: [
        ["order", "amount", "note"],
        ["A1B-2C3-D4E", "12.50", "ask\n@Vic"],
        ["", "0", " a|b <c> &amp;"],
        ["", "", ""],
        [expect.stringContaining("a number too long"), "", ""],
      ],
    },
  ]);

  const long = Array.from({ length: 100 }, (_, index) => [raw(`${index}`), raw("x".repeat(1000))]);
  const cut = await asked(team, { text: "", fields: pasted(long) });
  const [table] = dataUnder("also shown", cut)[0].tables;
  expect(table.rows.at(-1)[1]).toHaveLength(1000);
  expect(table.notRead).toContain(`last ${100 - table.rows.length} of its 100 rows`);
  await team.sees("I did not read all of it");
});

it("the terminal takes a command in backticks, and a value in a code block of several lines", async () => {
  const team = await setUpTeam({
    platform: "slack",
    start: false,
    database: "embedded",
    env: { SLACK_BOT_TOKEN: "", SLACK_APP_TOKEN: "" },
    project: ({ members }) => ({ members: { ...members(), "local:ana": "operator" } }),
  });
  const lines = [
    "/as ana",
    "`/link`",
    "`/run files.edit path=app.yaml old=„timeout: 30“ new=「timeout: 31」`",
    "/run files.edit path=app.yaml old=`retries: 3` new=```",
    "tries: 4",
    "",
    "y",
    "```",
  ];
  const { stdout } = await team.cli(["chat"], `${lines.join("\n")}\n`);
  expect(stdout).toContain("Only your own account can be linked");
  expect(stdout).toContain("+timeout: 31");
  expect(stdout).toContain("│ +tries: 4\n│ +\n│ +y\n");
  expect(team.read()).toContain("timeout: 30\nretries: 3");
});

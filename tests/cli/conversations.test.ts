import { PassThrough } from "node:stream";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { loadSettings } from "../../dist/app/settings.js";
import { chat } from "../../dist/bots/terminal/chat.js";
import { createKeyboard } from "../../dist/bots/terminal/keyboard.js";
import { createScreen } from "../../dist/bots/terminal/screen.js";
import { readChatOptions } from "../../dist/cli/arguments.js";
import { newSession, reachSayso } from "../../dist/cli/reach.js";
import { createLog } from "../../dist/config/log.js";
import { connectShell, serveShell } from "../../dist/http/shell-socket.js";
import { isExhaustive, quickest } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { eventually, RAISE_TIMEOUT, setUpTeam } from "../support/team.ts";

/** Terminals that reach Sayso over a socket, whichever the database. */
async function terminalsOf(team) {
  const settings = loadSettings(`${team.folder}/sayso.yaml`, team.env);
  const reached = await reachSayso(settings, { stays: false });
  onTestFinished(reached.close);
  const folder = scratchFolder();
  onTestFinished(
    (await serveShell(folder, reached.shell, createLog("silent", process.stderr))).close,
  );
  const shell = await connectShell(folder);

  function open({ isTTY = false, ...who } = {}) {
    const [input, output] = [0, 1].map(() => Object.assign(new PassThrough(), { isTTY }));
    const terminal = { input, shown: "", session: { ...newSession("ops"), ...who } };
    output.setEncoding("utf8").on("data", (text) => {
      terminal.shown += text;
    });
    const [screen, keyboard] = [createScreen(output), createKeyboard(input, output)];
    const ended = chat({ shell, session: terminal.session, screen, keyboard });
    return Object.assign(terminal, { ended });
  }

  async function pipe(lines, who = {}) {
    const terminal = open(who);
    terminal.input.end(lines.join("\n"));
    await terminal.ended;
    return { shown: terminal.shown, id: terminal.session.id };
  }
  return { open, pipe };
}

describe("past conversations", () => {
  it("are listed and resumed over the shell's socket, by their own user in their own project", async () => {
    const team = await setUpTeam({
      platform: "slack",
      database: isExhaustive ? "embedded" : quickest,
      start: isExhaustive || quickest === "embedded",
      config: () => ({ projects: { web: { channels: [] } } }),
    });
    const { pipe } = await terminalsOf(team);
    team.model.script("One.", "Two.", "Three.", RAISE_TIMEOUT);
    const first = await pipe(["/whoami", "first words", "second", "third", "raise the timeout"]);
    const second = await pipe(["another subject"]);
    const only = await pipe(["my only one", "/continue"], { user: "eve" });
    expect(only.shown).toContain("You have no other terminal conversation");

    const { shown } = await pipe(["/conversations"]);
    expect(shown).toMatch(
      new RegExp(`${second.id} .* UTC {2}another subject\n${first.id} .* UTC {2}first words\n`),
    );
    for (const other of [{ user: "bob" }, { project: "web" }]) {
      const refused = await pipe(["/conversations", `/continue ${first.id}`], other);
      expect(refused.shown).toMatch(/no terminal conversation in \w+ yet[\s\S]*no terminal conv/);
    }
    expect((await pipe(["/continue"])).id).toBe(second.id);

    const args = ["chat", "--project", "ops", "--resume", first.id.slice(0, 8).toUpperCase()];
    const { code, stdout } = await team.cli(args, "y\n");
    expect(code).toBe(0);
    expect(stdout).toMatch(/ended:\n> second\nTwo\.\n[\s\S]*\+timeout: 60[\s\S]*Approve \w+\?/);
    expect(team.read()).toContain("timeout: 60");
    expect(team.model.requests.at(-1).messages[0].text).toContain("first words");
    expect((await pipe([`/continue ${first.id}`])).shown).not.toContain("Approve");
  });

  it("take their options in any usual spelling", () => {
    expect(readChatOptions(["--resume=abc"])).toEqual(readChatOptions(["--resume", "abc"]));
    expect(readChatOptions(["--list"])).toEqual({ list: true });
    expect(() => readChatOptions(["--resume", "--list"])).toThrow("Usage: sayso chat [--list");
  });
});

describe("on a screen", () => {
  it("a turn shows a working sign, Ctrl-C says stop, and a second one quits", async () => {
    vi.stubEnv("TERM", "xterm");
    const team = await setUpTeam({ platform: "slack", start: false });
    const { open } = await terminalsOf(team);
    const answers = [];
    team.model.respondWith(({ last }) =>
      last.text.includes("think") ? new Promise((resolve) => answers.push(resolve)) : "Done.",
    );
    onTestFinished(() => {
      for (const answer of answers) answer("Done.");
    });

    const terminal = open({ isTTY: true });
    terminal.input.write("think hard\r");
    await eventually(() => answers.length > 0 && terminal.shown.includes("Working…"));
    terminal.input.write("\u0003");
    await expect.poll(async () => JSON.stringify(await team.audit())).toMatch(/"text":"\/?stop"/);
    answers[0]("Done.");

    terminal.input.write("think again\r");
    await eventually(() => team.model.requests.at(-1).last.text.includes("again"));
    terminal.input.write("typed ahead\r\u0003\u0003");
    await terminal.ended;
    expect(JSON.stringify(await team.audit())).not.toContain("typed ahead");
  });
});

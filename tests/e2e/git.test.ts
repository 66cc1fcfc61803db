import { execFileSync } from "node:child_process";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, it } from "vitest";
import { APP, bareRemote, gitIn } from "../actions/git/remote.ts";
import { runCli } from "../support/cli.ts";
import { emptyDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { hasProgram } from "../support/programs.ts";
import { call, edit, RAISE_TIMEOUT, setUpTeam, together } from "../support/team.ts";

const EXAMPLE = fileURLToPath(new URL("../../examples/gitops", import.meta.url));

describe.runIf(hasProgram("git"))("a project on a git remote", () => {
  it("pushes a card as one commit, and undoes it as another", async () => {
    const remote = bareRemote();
    const team = await setUpTeam({ project: () => ({ git: { remote: remote.path } }) });
    const note = call("files_write", { path: "NOTES.md", content: "Raised.\n" });
    const card = await team.ask("olga", together(RAISE_TIMEOUT, edit("60", "90"), note));
    expect(card.text).toContain("pushed straight to main");
    remote.commit({ other: "1" }, "Theirs");
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "Done");
    expect(remote.subjects()).toEqual(["Change 2 files", "Theirs", "Start"]);
    expect(remote.read("app.yaml")).toContain("timeout: 90");

    const reverse = await team.cardAfter(() => team.chat.click("olga", card, "Undo"));
    await team.chat.click("ada", reverse, "Approve");
    await team.becomes(card, "Undone by card");
    expect(remote.git("log", "-1", "--format=%B")).toMatch(/by: Olga .*\nApproved-by: Ada /);
    expect(remote.git("ls-tree", "--name-only", "main")).toBe("app.yaml\nother\n");
    expect(remote.read("app.yaml")).toBe(APP);
  });

  it("runs the GitOps example as its README says", async () => {
    const cwd = scratchFolder();
    cpSync(EXAMPLE, cwd, { recursive: true, filter: (path) => !/(\.git|\.sayso)$/.test(path) });
    execFileSync(join(cwd, "setup.sh"), { env: { PATH: process.env.PATH } });
    await emptyDatabase("embedded", cwd);
    const [input] = /^\/as alice\n[^`]*/m.exec(readFileSync(join(cwd, "README.md"), "utf8"));

    expect(await runCli(["policy", "test"], { cwd })).toMatchObject({ code: 0 });
    const chat = await runCli(["chat"], { cwd, input });
    expect(chat.stdout).toMatch(/Approved-by: bob .*\(local:bob\)/);
    const pushed = gitIn(join(cwd, "remote.git"), ["show", "main:prod/checkout.yaml"]);
    expect(pushed).toContain("checkout:1.5.0");
  });
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { runCli } from "../support/cli.ts";
import { emptyDatabase } from "../support/database.ts";
import { jsonLines, scratchFolder, spawnSayso } from "../support/executable.ts";
import { hasLlama, startLlama } from "../support/llama.ts";
import { startModel } from "../support/model.ts";
import { hasPgBouncer, startPgBouncer } from "../support/pgbouncer.ts";
import { buttonsOf, startSlackEmulator } from "../support/slack/emulator.ts";
import { call, edit, eventually } from "../support/team.ts";

const WARNING = 40;

it.skipIf(!hasLlama || !hasPgBouncer)(
  "does the main job with PgBouncer, the Slack emulator and llama-server",
  async () => {
    const [database, pooler, slack, llama] = await Promise.all([
      emptyDatabase("postgres", "", "template0"),
      startPgBouncer("session"),
      startSlackEmulator(["olga", "ada"]),
      startLlama(),
    ]);
    const model = await startModel({ judge: llama.judge });
    onTestFinished(async () => {
      await Promise.all([pooler.stop(), slack.close(), model.close(), llama.stop()]);
      await database.drop();
    });
    const ops = {
      channels: [slack.channel],
      workspace: "workspace",
      members: { [slack.account("olga")]: "operator", [slack.account("ada")]: "admin" },
    };
    const cwd = scratchFolder({
      "sayso.yaml": stringify({ model: "local", projects: { ops } }),
      "workspace/app.yaml": "hosts:\n  - a\n",
    });
    const file = () => readFileSync(join(cwd, "workspace/app.yaml"), "utf8");
    const DATABASE_URL = pooler.through(database.env.DATABASE_URL);
    const env = { ...database.env, DATABASE_URL, ...slack.env, ...model.env };
    const sayso = spawnSayso(["start"], { cwd, env });
    const [, url] = await sayso.printed(/"url":"([^"]+)".*Sayso is ready/);

    // Made twice, this edit would leave two of the new line.
    const addHost = edit("  - a\n", "  - a\n  - b\n");
    model.script(call("files_read", { path: "app.yaml" }), addHost, "Host b is added.");
    const thread = await slack.mention(url, "olga", "add host b to app.yaml");
    const posted = (fits) =>
      eventually(async () => {
        expect(model.violations).toEqual([]);
        return (await slack.postsIn(thread)).find(fits);
      });
    const saying = (words) => (post) => JSON.stringify(post).includes(words);

    const card = await posted((post) => buttonsOf(post).length > 0);
    expect(JSON.stringify(card.blocks)).toContain("+  - b");
    expect(file()).toBe("hosts:\n  - a\n");

    await Promise.all(["ada", "olga"].map((person) => slack.click(url, person, card, "Approve")));
    await posted(saying("Host b is added."));
    expect(await posted(saying("Done"))).toMatchObject({ ts: card.ts });
    expect(await slack.postsIn(thread)).toHaveLength(2);
    expect(file()).toBe("hosts:\n  - a\n  - b\n");
    expect([model.requests.length, llama.judge.count]).toEqual([3, 3]);

    model.script(call("files_list", {}));
    const doctor = await runCli(["doctor", "--json"], { cwd, env });
    expect(JSON.parse(doctor.stdout)).toEqual(
      expect.arrayContaining(
        ["Model", "Database", "Slack bot token"].map((subject) =>
          expect.objectContaining({ subject, level: "ok" }),
        ),
      ),
    );
    expect(await runCli(["audit", "verify"], { cwd, env })).toMatchObject({ code: 0 });
    expect(model.violations).toEqual([]);

    sayso.child.kill("SIGTERM");
    const { code, stdout } = await sayso.exited;
    expect(code).toBe(0);
    expect(jsonLines(stdout).filter(({ level }) => level >= WARNING)).toEqual([]);
  },
);

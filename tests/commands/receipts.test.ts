import { spawnSync } from "node:child_process";
import { expect, it } from "vitest";
import { setUpTwoProjects } from "../support/admin.ts";
import { runCli } from "../support/cli.ts";
import { hasPostgres } from "../support/database.ts";
import { scratchFolder } from "../support/executable.ts";
import { REHASH } from "../support/tamper.ts";
import { eventually } from "../support/team.ts";

const TOKEN = "a-token-that-cards-mask";
const AS_OWNER = "set session_replication_role = replica;";

/** In a folder with no settings, and with no variable. */
function verify(receipt: string, key: string, ...more: string[]) {
  const cwd = scratchFolder({ "receipt.json": receipt, "key.pem": key });
  return runCli(["receipt", "verify", "receipt.json", "--key", "key.pem", ...more], {
    cwd,
    env: {},
  });
}

function opensslAccepts(receipt: string, key: string): boolean {
  const { payloadType, payload, signatures } = JSON.parse(receipt);
  const body = Buffer.from(payload, "base64");
  const cwd = scratchFolder({
    key,
    signed: `DSSEv1 ${payloadType.length} ${payloadType} ${body.length} ${body}`,
    sig: Buffer.from(signatures[0].sig, "base64"),
  });
  const words = "pkeyutl -verify -pubin -inkey key -rawin -in signed -sigfile sig".split(" ");
  return spawnSync("openssl", words, { cwd }).status === 0;
}

async function teamWithCard() {
  const rules = [{ id: "four-eyes", when: 'risk != "read"', effect: "approve" }];
  const team = await setUpTwoProjects({
    env: { METRICS_TOKEN: TOKEN },
    project: ({ chat }) => ({
      tickets: { pattern: "OPS-[0-9]+" },
      policy: { rules },
      auditors: { members: [chat.account("sam")] },
      adminChannel: chat.channel("admins"),
    }),
    start: false,
  });
  await team.start({ alertCheckMs: 250 });
  const call = `files.write path=é.txt content="né ${TOKEN}" --ticket OPS-7`;
  await team.chat.click("ada", await team.propose("olga", call), "Approve");
  await team.sees("Done: it succeeded");
  const [{ card }] = await team.json("audit report");
  const cli = (line: string) => team.cli([...line.split(" "), "--project", "ops"]);
  return Object.assign(team, { card, run: cli });
}

/** The server goes on running meanwhile, which the embedded database does not allow. */
async function checkNewKey(team, old: { receipt: string; key: string }) {
  const replaced = await team.cli(["secret", "replace-audit-key", "--json"]);
  const { keyId, publicKey } = JSON.parse(replaced.stdout);
  await team.sees("replaced the key", ({ channel }) => channel === "admins");
  expect(await team.answer("sam", "audit verify")).toMatch(new RegExp(`is intact.*${keyId}`, "s"));
  const [{ payload }] = await team.json("audit --type audit.*");
  expect(payload).toMatchObject({ publicKey, oldPublicKey: old.key.trim() });
  const fresh = (await team.run(`audit receipt ${team.card}`)).stdout;
  const accepts = (key) => [old.receipt, fresh].map((receipt) => opensslAccepts(receipt, key));
  expect([old.key, publicKey].map(accepts)).toEqual([
    [true, false],
    [false, true],
  ]);
}

it("gives a receipt that verifies with only the public key, and fails once it is changed", async () => {
  const team = await teamWithCard();
  const { chat, card, run } = team;
  const key = (await run("audit key")).stdout;
  const receipt = (await run(`audit receipt ${card.toUpperCase()}`)).stdout;
  expect(opensslAccepts(receipt, key)).toBe(true);

  const envelope = JSON.parse(receipt);
  const statement = Buffer.from(envelope.payload, "base64").toString();
  expect(statement).not.toContain(TOKEN);
  expect(JSON.parse((await verify(receipt, key, "--json")).stdout)).toMatchObject({
    valid: true,
    card,
    steps: [
      {
        action: "files.write",
        input: { path: "é.txt" },
        requester: { account: chat.account("olga") },
        ticket: "OPS-7",
        rules: ["four-eyes"],
        diff: expect.stringContaining("+né "),
        approvedBy: [{ account: chat.account("ada"), roles: ["admin"] }],
        outcome: "succeeded",
      },
    ],
  });
  const asSaved = `\ufeff${JSON.stringify(envelope, null, 2).replaceAll("\n", "\r\n")}`;
  const shown = await verify(asSaved, `> ${key.replaceAll("\n", "\u00a0")}`);
  expect(shown.stdout).toMatch(/is valid.*OPS-7.*four-eyes.*approved Ada.*\+né /s);

  const payload = Buffer.from(statement.replaceAll("OPS-7", "OPS-8")).toString("base64");
  const forged = JSON.stringify({ ...envelope, payload });
  expect(opensslAccepts(forged, key)).toBe(false);
  const other =
    "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAGb9ECWmEzf6FQbrBZ9w7lshQhqowtrbLDFw4rXAxZuE=\n-----END PUBLIC KEY-----";
  for (const [file, keyFile, problem] of [
    [forged, key, "changed after it was signed"],
    [JSON.stringify({ ...envelope, signatures: [] }), key, "changed after it was signed"],
    [receipt.slice(0, 99), key, "not a whole receipt"],
    [receipt, other, "it names the key"],
    [receipt, key + other, "several keys"],
    [receipt, receipt, "does not hold an Ed25519 public key"],
  ]) {
    const refused = { code: 1, stdout: "", stderr: expect.stringContaining(problem) };
    expect(await verify(file, keyFile)).toMatchObject(refused);
  }

  await chat.say({ from: "sam", text: `/audit receipt ${card}` });
  const sent = await eventually(() => chat.posts.find(({ file }) => file?.name.endsWith(".json")));
  expect([sent.channel, opensslAccepts(sent.file.text, key)]).toEqual(["@sam", true]);
  expect(await team.answer("dana", `audit receipt ${card}`, "data")).toContain("has no card");
  expect(await team.answer("olga", `audit receipt ${card}`)).toContain("Only an admin");

  if (hasPostgres) await checkNewKey(team, { receipt, key });

  await team.json("project archive");
  await expect
    .poll(() => team.json("project purge --confirm ops"))
    .toMatchObject([{ purged: true }]);
  const keyNow = (await run("audit key")).stdout;
  const erased = (await verify((await run(`audit receipt ${card}`)).stdout, keyNow)).stdout;
  expect(erased).toMatch(/A purge has erased.*vote\.cast/s);
  expect(erased).not.toContain("é.txt");
});

it.skipIf(!hasPostgres)(
  "shows a rewritten log as broken everywhere, until an admin acknowledges it",
  async () => {
    const team = await teamWithCard();
    const { card, run, chat } = team;
    const [{ token }] = await team.json("tokens create siem --role admin");
    const get = (path, bearer) =>
      fetch(team.url + path, { headers: { authorization: `Bearer ${bearer}` } });
    const chain = async () => (await get("/api/v1/audit/chain", token)).json();
    const metrics = async () => (await get("/metrics", TOKEN)).text();
    await eventually(async () => (await metrics()).includes('unsigned_events{project="ops"} 0'));
    expect(await chain()).toMatchObject({ intact: true });

    // The owner can append without a break, which must not change who approved what is over.
    const report = await team.json("audit report");
    await team.database.query(`insert into audit_pending (project, type, actor, intent, proposal, payload)
      values ('ops', 'vote.voided', 'sayso', null, '${card}', '{"account":"${chat.account("ada")}"}'),
        ('ops', 'vote.cast', 'local:mal', null, '${card}', '{"verdict":"approve"}')`);
    expect(await team.json("audit report")).toEqual(report);

    await team.database.query(`${AS_OWNER}
    update audit_events set actor = '${chat.account("ali")}' where type = 'vote.cast'; ${REHASH}`);
    await team.sees("is broken at event", ({ channel }) => channel === "admins");
    expect(await chain()).toMatchObject({ intact: false, broken: { fault: expect.any(String) } });
    expect(await metrics()).toContain('sayso_audit_broken{project="ops"} 1');
    expect(await metrics()).toContain('sayso_audit_broken{project="data"} 0');
    expect(await metrics()).toContain('sayso_audit_broken{project="_server"} 0');
    expect(await team.answer("ada", "status")).toContain("The audit log is broken");
    for (const line of ["audit verify", "audit head", `audit receipt ${card}`])
      expect(await run(line), line).toMatchObject({
        code: 1,
        stdout: expect.stringContaining("is broken"),
      });

    expect(await run("audit report --format csv")).toMatchObject({
      stdout: expect.not.stringContaining("forged"),
      stderr: expect.stringContaining("may be forged"),
    });
    const typed = await team.cli(["chat", "--project", "ops"], "/audit\n");
    expect(typed.stdout).toContain("may be forged");
    expect(await team.answer("sam", "audit")).toContain("may be forged");
    expect(await (await get("/api/v1/audit", token)).json()).toMatchObject({ intact: false });
    expect(await team.answer("sam", "audit verify")).toContain("is broken");
    await team.answer("sam", "audit acknowledge fine");
    expect(await team.answer("olga", "audit acknowledge fine")).toContain("Only an admin");
    expect(await team.answer("ada", "audit acknowledge It's OPS-9")).toContain("keeps the break");
    expect(await team.json("audit --type audit.*")).toMatchObject([
      { type: "audit.broken" },
      { type: "audit.acknowledged", actor: chat.account("ada"), payload: { reason: "It's OPS-9" } },
    ]);
    expect((await run("audit verify")).stdout).toMatch(/intact after event.*It was broken.*OPS-9/s);
    expect(await chain()).toMatchObject({ intact: true, acknowledged: [{ reason: "It's OPS-9" }] });
    expect((await run(`audit receipt ${card}`)).stdout).toContain("so it has no receipt");
    expect(await team.answer("sam", "audit report")).toContain("was once broken");

    await team.propose("olga", "files.write path=b.txt content=b");
    const later = (await team.json("audit report")).at(-1).card;
    const receipt = (await run(`audit receipt ${later}`)).stdout;
    const shown = await verify(receipt, (await run("audit key")).stdout);
    expect(shown.stdout).toMatch(/was once broken.*files\.write {2}waiting/s);

    // A signed event that is changed alone shows in no head, so the receipt must find it.
    await team.database.query(`${AS_OWNER}
    update audit_events set payload = replace(payload, 'b.txt', 'c.txt') where proposal = '${later}'`);
    expect((await run(`audit receipt ${later}`)).stdout).toContain("its payload was changed");

    // No trace of a project is left, in the settings or the log, but the key remembers it.
    await team.stop();
    team.writeConfig();
    await team.database.query(`${AS_OWNER} delete from audit_events where project = 'data';
      delete from audit_heads where project = 'data'; delete from audit_checkpoints where project = 'data'`);
    const { stdout, stderr } = await team.cli(["audit", "verify", "--project", "data"]);
    expect(stdout).toContain("its signed checkpoint was deleted");
    // This shell is the first to find the break, and says so with no line of the log.
    expect(stderr).toBe("");
  },
);

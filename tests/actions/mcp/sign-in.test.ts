import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { start } from "../../../dist/index.js";
import { setUpActions } from "../../support/actions.ts";
import { emptyDatabase, hasPostgres, tablesHolding } from "../../support/database.ts";
import { scratchFolder } from "../../support/executable.ts";
import { OWN_CLIENT, startHostedMcp } from "../../support/hosted-mcp.ts";
import { browserOf } from "../../support/oidc.ts";
import { eventually, setUpTeam } from "../../support/team.ts";
import { NEW, OLD } from "../../upkeep/rig.ts";

const PUBLIC_URL = "https://sayso.example.com";
const CALLBACK = "/oauth/callback";
/** For a wait in which each look is a whole command. */
const GENTLY = { interval: 250 };

async function setUpHosted({ server = {}, start = true, alertCheckMs, ...options } = {}) {
  const hosted = await startHostedMcp();
  onTestFinished(hosted.close);
  const project = (more = server) => ({
    mcp: { tracker: { url: hosted.url, read: ["whoami"], write: ["close_issue"], ...more } },
  });
  const team = await setUpTeam({
    ...options,
    project: () => project(),
    start: false,
  });
  const { chat } = team;
  const begin = (overrides) => team.start({ alertCheckMs, ...overrides });
  if (start) await begin();
  const local = (address, replica = team.url) => address.replace(PUBLIC_URL, replica);
  hosted.fetchDocument = (address) => fetch(local(address));

  async function command(text, person = "ada") {
    const earlier = chat.whispersTo(person).length;
    await chat.slash(person, text);
    return eventually(() => chat.whispersTo(person)[earlier]);
  }

  async function newLink(text = "mcp login tracker", person = "ada") {
    const answer = await command(text, person);
    const [link] = /http[\w:/.]+\/oauth\/link\/\w+/.exec(answer) ?? [];
    if (!link) throw new Error(`There is no link in: ${answer}`);
    return local(link);
  }

  /** Goes as far as the provider's redirect, and gives the address that it leads to. */
  async function visit(browser, link, replica) {
    const page = await browser.open(link, { stopBefore: CALLBACK });
    if (!page.next) throw new Error(`The provider did not redirect: ${page.text}`);
    return local(page.next, replica);
  }

  async function signIn(as = "robot", { text, replica } = {}) {
    const browser = browserOf(as);
    const page = await browser.get(await visit(browser, await newLink(text), replica));
    expect(page.text).toContain("Sayso is signed in to tracker");
    await expect.poll(() => command("mcp"), GENTLY).toContain("3 actions");
  }

  /** What the thread is told of a read. */
  async function whoami() {
    const seen = new Set(chat.posts);
    const whispers = chat.whispersTo("olga").length;
    await chat.say({ from: "olga", text: "/run tracker.whoami" });
    return eventually(
      () =>
        chat.posts.find((post) => !seen.has(post) && !post.text.includes("needs an admin"))?.text ??
        chat.whispersTo("olga")[whispers],
    );
  }

  const propose = (call) => team.cardAfter(() => chat.say({ from: "olga", text: `/run ${call}` }));
  const events = async () => (await team.audit()).filter(({ type }) => type.startsWith("mcp."));
  const alarms = () => chat.posts.filter(({ text }) => text.includes("needs an admin"));
  async function doctor() {
    const { stdout } = await team.cli(["doctor", "--json"]);
    return JSON.parse(stdout).filter(({ subject }) => subject.startsWith("MCP"));
  }
  const own = { begin, project, command, newLink, visit, signIn, whoami, propose };
  return { team, hosted, events, alarms, doctor, ...own };
}

const unauthorized = () => new Response(null, { status: 401 });

it("signs in once by an admin's link, keeps the tokens to itself, and signs out", async () => {
  const rig = await setUpHosted();
  const { team, hosted, command, newLink, visit, whoami, propose, events, doctor } = rig;
  expect(await command("status")).toMatch(/tracker: It asks for a sign-in.*mcp login tracker/);
  expect(await doctor()).toMatchObject([
    { level: "problem", fix: expect.stringContaining("mcp login tracker") },
  ]);
  expect(await command("mcp login tracker", "olga")).not.toContain("/oauth/link/");
  expect(await command("mcp login trakcer")).toContain('Did you mean "tracker"');

  const [replaced, link] = [await newLink(), await newLink("mcp login Tracker")];
  const browser = browserOf("robot");
  expect((await browser.get(replaced)).status).toBe(410);
  const callback = await visit(browser, link);
  expect((await browserOf("robot").get(callback)).status).toBe(410);
  expect((await browser.get(callback)).text).toContain("issues:read issues:write");
  for (const used of [callback, link]) expect((await browser.get(used)).status).toBe(410);

  await expect.poll(() => command("mcp"), GENTLY).toMatch(/3 actions. Sayso is signed in/);
  expect(await whoami()).toContain("As robot, with ⟨secret MCP_TOKEN⟩");
  const card = await propose("tracker.close_issue id=7");
  await team.chat.click("olga", card, "Approve");
  await team.becomes(card, "succeeded");
  expect(hosted.calls.slice(1)).toEqual([{ name: "close_issue", id: 7, as: "robot" }]);
  expect((await doctor()).map(({ level }) => level)).not.toContain("problem");

  const [{ access_token, refresh_token }] = hosted.issued;
  const secrets = [access_token, refresh_token, link.split("/").at(-1)];
  const said = JSON.stringify([team.logs, team.chat.posts.map(({ text }) => text)]);
  for (const secret of secrets) {
    expect(said).not.toContain(secret);
    expect(await tablesHolding(team, secret)).toEqual([]);
  }

  expect(await command("mcp logout tracker")).toContain("has revoked them too");
  expect(await hosted.isValid(refresh_token)).toBe(false);
  expect(await whoami()).toContain("mcp login tracker");
  expect(await command("mcp logout tracker")).toContain("is not signed in");
  const ada = team.chat.account("ada");
  expect(await events()).toMatchObject([
    { type: "mcp.signed_in", actor: ada, payload: { server: "tracker", issuer: hosted.issuer } },
    { type: "mcp.signed_out", actor: ada, payload: { revoked: true } },
  ]);
});

it("never sends an approved call again after a 401, nor under another sign-in", async () => {
  const { team, hosted, signIn, whoami, propose } = await setUpHosted();
  await signIn();
  const approve = (card) => team.chat.click("olga", card, "Approve");
  const closed = () => hosted.calls.filter(({ name }) => name === "close_issue");
  function refuseAfterRunning() {
    hosted.onMessage = async ({ method }, run) => {
      if (method !== "tools/call") return undefined;
      hosted.onMessage = undefined;
      await (await run()).text();
      return unauthorized();
    };
  }

  const first = await propose("tracker.close_issue id=1");
  await hosted.revoke();
  await approve(first);
  await team.becomes(first, "succeeded");

  const second = await propose("tracker.close_issue id=2");
  refuseAfterRunning();
  await approve(second);
  await team.becomes(second, "never sends a change twice");

  const third = await propose("tracker.close_issue id=3");
  await signIn("somebody-else");
  await team.cardAfter(() => approve(third));
  await team.becomes(third, "Stale");
  expect(closed().map(({ id }) => id)).toEqual([1, 2]);

  refuseAfterRunning();
  expect(await whoami()).toContain("As somebody-else");
});

it("tells the admins once of a lapse, a refusal or a demand for more, and of no outage", async () => {
  const rig = await setUpHosted({ alertCheckMs: 100 });
  const { team, hosted, command, signIn, whoami, propose, events, alarms, doctor } = rig;
  await signIn();
  const told = (words) => alarms().filter(({ text }) => text.includes(words));
  const bothAdminsHear = (words) => eventually(() => told(words).length === 2);

  const outages = [{ status: 503, body: "<html>" }];
  hosted.onToken = () => outages.pop();
  await hosted.revoke();
  expect(await whoami()).toContain("As robot");
  expect(outages).toEqual([]);

  const card = await propose("tracker.delete_issue id=1");
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "issues:admin");
  await bothAdminsHear("issues:admin");
  expect(await whoami()).toContain("As robot");
  await signIn();
  expect(hosted.issued.at(-1).scope).toBe("issues:read issues:write issues:admin");

  const issued = hosted.issued.length;
  hosted.onMessage = unauthorized;
  for (const _ of [1, 2]) expect(await whoami()).toContain("is refused");
  await bothAdminsHear("answers 401");
  expect(hosted.issued).toHaveLength(issued + 1);
  hosted.onMessage = undefined;
  expect(await whoami()).toContain("As robot");

  await hosted.revoke({ wholly: true });
  for (const _ of [1, 2]) expect(await whoami()).toMatch(/has lapsed.*mcp login tracker/);
  await bothAdminsHear("has lapsed");
  expect(told("has lapsed")[0].text).toMatch(/invalid_grant.*mcp login tracker/);
  expect(await command("status")).toContain("Its sign-in has lapsed");
  expect(await doctor()).toMatchObject([
    { level: "problem", message: expect.stringContaining("has lapsed") },
  ]);
  expect(hosted.refusals).toEqual(["invalid_grant"]);
  await signIn();
  expect(await whoami()).toContain("As robot");

  expect(alarms()).toHaveLength(6);
  const types = (await events()).map(({ type }) => type).filter((type) => type !== "mcp.signed_in");
  expect(types).toEqual(["mcp.scope_needed", "mcp.refused", "mcp.lapsed"]);
});

it("gets a client by a metadata document, a registration or the settings", async () => {
  const rig = await setUpHosted({ env: { PUBLIC_URL } });
  const { team, hosted, project, command, signIn, whoami } = rig;
  const client = () => hosted.issued.at(-1).client;
  await signIn();
  expect(client()).toBe(`${PUBLIC_URL}/oauth/client.json`);
  await signIn("robot", { text: "mcp login tracker --register" });
  expect(client()).not.toContain(PUBLIC_URL);

  await team.reconfigure(
    project({ oauth: { ...OWN_CLIENT, scopes: "issues:read, offline_access" } }),
  );
  expect(await command("mcp")).toContain("has changed since the sign-in");
  await signIn();
  expect(hosted.issued.at(-1)).toMatchObject({ client: OWN_CLIENT.clientId, scope: "issues:read" });

  await team.reconfigure(project({ oauth: { ...OWN_CLIENT, clientSecret: "a-wrong-secret" } }));
  await hosted.revoke();
  expect(await whoami()).toContain("is refused");
  await team.reconfigure(project({ oauth: OWN_CLIENT }));
  expect(await whoami()).toContain("As robot");

  hosted.requests.length = 0;
  hosted.onMessage = () => new Response(null, { status: 307, headers: { location: "/other" } });
  await team.reconfigure(project({ oauth: OWN_CLIENT, outage: "1s" }));
  expect(await whoami()).toContain("its token is not for");
  await team.reconfigure(project({ oauth: OWN_CLIENT, url: `${hosted.url}/moved` }));
  await eventually(() => hosted.requests.some(({ path }) => path === "/mcp/moved"));
  const withTokens = hosted.requests.filter(({ authorization }) => authorization);
  expect(new Set(withTokens.map(({ path }) => path))).toEqual(new Set(["/mcp"]));
});

it("takes the provider that the settings name, and lapses if that gives no refresh token", async () => {
  const { team, hosted, project, command, newLink, whoami, signIn } = await setUpHosted();
  hosted.described = { authorization_servers: [new URL(hosted.url).origin] };
  await team.reconfigure(project({ oauth: { issuer: hosted.issuer } }));
  await signIn();

  await command("mcp logout tracker");
  Object.assign(hosted, { metadata: { scopes_supported: [] }, lifetime: 1 });
  expect((await browserOf("robot").open(await newLink())).text).toContain("no refresh token");
  await expect.poll(whoami, GENTLY).toContain("has lapsed");
  expect(await command("mcp")).toContain("the provider gave no refresh token");
});

it("stops a sign-in that cannot be trusted or finished, and says what to do", async () => {
  const { team, hosted, project, command, newLink, visit, events } = await setUpHosted();
  const [tenant, elsewhere] = [`${hosted.issuer}/tenant`, `${hosted.url}-other`];
  for (const [metadata, described, advice] of [
    [{ registration_endpoint: undefined }, {}, `the redirect URI ${team.url}${CALLBACK}`],
    [{ code_challenge_methods_supported: undefined }, {}, "supports PKCE"],
    [{ issuer: tenant }, {}, `calls itself ${tenant}`],
    [{ authorization_endpoint: "http://provider.invalid/auth" }, {}, "needs https"],
    [{}, { resource: elsewhere }, "which is not its url"],
    [{}, { authorization_servers: [new URL(hosted.url).origin] }, "no OAuth metadata"],
  ]) {
    Object.assign(hosted, { metadata, described });
    expect(await command("mcp login tracker")).toContain(advice);
  }
  Object.assign(hosted, { metadata: { issuer: tenant }, described: {} });
  await team.reconfigure(project({ oauth: { issuer: tenant } }));
  // The provider still signs its answer with its real name, as one that was mixed up would.
  const browser = browserOf("robot");
  const mixedUp = await browser.get(await visit(browser, await newLink()));
  expect(mixedUp.text).toContain(`did not come from ${tenant}`);
  hosted.metadata = {};
  await team.reconfigure(project());

  const denied = await browserOf("nobody").open(await newLink());
  expect(denied.text).toContain("access_denied");

  const callback = await visit(browser, await newLink("mcp login tracker", "ali"));
  await team.reconfigure({ ...project(), members: team.members({ ali: "operator" }) });
  expect((await browser.get(callback)).text).toContain("no longer an admin");

  const late = await newLink();
  team.moveClock(11 * 60_000);
  expect((await browser.get(late)).status).toBe(410);
  expect(hosted.issued).toEqual([]);
  expect((await events()).map(({ type }) => type)).toEqual(Array(3).fill("mcp.sign_in_failed"));
});

it.each([
  [{ command: "server", oauth: {} }, "goes only with url"],
  [{ url: "https://a.invalid", oauth: true, headers: { authorization: "x" } }, "Keep one"],
  [{ url: "https://a.invalid", oauth: { clientSecret: "secret" } }, "needs `clientId`"],
  [{ url: "https://a.invalid", oauth: { clientId: 123.456 } }, "Put it in quotes"],
  [{ url: "https://a.invalid", oauth: { issuer: "http://a.invalid" } }, "must be https"],
])("refuses the settings %j", async (tracker, message) => {
  await expect(setUpActions({ mcp: { tracker } })).rejects.toThrow(message);
});

describe.skipIf(!hasPostgres)("on Postgres", () => {
  it("finishes on any replica, and refreshes in one at a time", async () => {
    const { team, hosted, begin, signIn, whoami, events } = await setUpHosted();
    const first = team.url;
    await begin();
    hosted.lifetime = 4;
    hosted.onToken = () => sleep(300);
    await signIn("robot", { replica: first });
    hosted.lifetime = 600;
    await expect.poll(async () => (await whoami()) && hosted.issued.length > 1, GENTLY).toBe(true);

    for (const _ of [1, 2]) {
      await team.shell(["run", "tracker.whoami"]);
      const [issued, calls] = [hosted.issued.length, hosted.calls.length];
      await hosted.revoke();
      await Promise.all([1, 2, 3].map(() => team.shell(["run", "tracker.whoami"])));
      expect([hosted.issued.length, hosted.calls.length]).toEqual([issued + 1, calls + 3]);
    }
    expect(hosted.refusals).toEqual([]);
    expect(await events()).toHaveLength(1);
  });

  it("signs in through a gateway that has none of the server's settings", async () => {
    const server = { oauth: { ...OWN_CLIENT, clientSecret: `\${TRACKER_SECRET}` } };
    const rig = await setUpHosted({ server, env: { PUBLIC_URL }, start: false, alertCheckMs: 100 });
    const { team, hosted, begin, command, signIn, whoami, propose, alarms } = rig;
    await begin({ only: "gateway" });
    expect(await command("mcp login tracker")).toContain("No executor is running");
    const env = { PORT: "0", ...team.database.env, TRACKER_SECRET: OWN_CLIENT.clientSecret };
    const config = join(team.folder, "sayso.yaml");
    const executor = await start({ config, env, only: "executor", logTo: { write() {} } });
    onTestFinished(executor.stop);

    await signIn();
    const card = await propose("tracker.close_issue id=7");
    await team.chat.click("olga", card, "Approve");
    await team.becomes(card, "succeeded");
    expect(await command("status")).toContain("Sayso is signed in");
    await hosted.revoke({ wholly: true });
    expect(await whoami()).toContain("has lapsed");
    await eventually(() => alarms().length === 2);
    await signIn();
    expect(await command("mcp logout tracker")).toContain("has revoked them too");
  });

  it("keeps a sign-in through a move and a new secret, and erases it in a purge", async () => {
    const rig = await setUpHosted({ database: "embedded", env: { SAYSO_SECRET: OLD } });
    const { team, hosted, begin, command, newLink, signIn, whoami, doctor } = rig;
    await signIn();
    expect(await doctor()).toMatchObject([
      { level: "ok", message: expect.stringContaining("is signed in") },
    ]);
    await team.stop();

    const database = await emptyDatabase("postgres", scratchFolder(), "template0");
    onTestFinished(async () => {
      await team.stop();
      await database.drop();
    });
    const { DATABASE_URL } = database.env;
    expect(await team.cli(["db", "move", "--to", DATABASE_URL])).toMatchObject({ code: 0 });
    Object.assign(team.env, { DATABASE_URL, SAYSO_SECRET: NEW, SAYSO_SECRET_PREVIOUS: OLD });
    expect((await team.cli(["secret", "rotate"])).stdout).toContain("1 MCP sign-in");
    delete team.env.SAYSO_SECRET_PREVIOUS;
    await hosted.revoke();
    await begin();
    expect(await whoami()).toContain("As robot");

    await newLink();
    await team.shell(["project", "archive"]);
    await command("project purge --confirm ops");
    const left = "select sealed from mcp_links union select sealed from mcp_logins";
    expect((await database.query(left)).filter(({ sealed }) => sealed)).toEqual([]);
  });
});

import { describe, expect, it } from "vitest";
import { hasPostgres } from "../support/database.ts";
import { browserOf, setUpSso } from "../support/oidc.ts";
import { setUpTeam } from "../support/team.ts";

const people = () => ({
  sam: { name: "Sam <b>", email: "sam@example.com", email_verified: true, groups: ["dev"] },
  boss: { name: "The Boss", groups: ["sre"] },
});
const BEFORE_CALLBACK = { stopBefore: "/oidc/callback" };
const MINUTE = 60_000;

describe("link", () => {
  it.each(["slack", "discord"])(
    "gives a newcomer on %s their role, until they unlink",
    async (platform) => {
      const team = await setUpSso({ platform, people: people() });
      expect(await team.command("sam", "whoami")).toContain("send /sayso link and sign in");

      const url = await team.linkUrl("sam");
      expect(url.startsWith(team.url)).toBe(true);
      const page = await browserOf("sam").open(url);
      expect(page.text).toContain("Sam &lt;b&gt; (sam@example.com)");
      expect(page.text).toContain(team.chat.account("sam"));
      expect(page.text).toContain("Never give this code to anyone");
      const lead = platform === "discord" ? "/sayso other command:" : "/sayso ";
      expect(page.text).toContain(`>${lead}link ${page.code}<`);
      expect(page.headers.get("content-security-policy")).toContain("default-src 'none'");
      expect(page.headers.get("cache-control")).toBe("no-store");
      expect(page.headers.get("referrer-policy")).toBe("no-referrer");

      const retyped = page.code.toLowerCase().replace("-", " ").replace("-", "–");
      expect(await team.command("sam", `link ${retyped}`)).toContain("Your role in ops: operator.");
      const whoami = await team.command("sam", "whoami");
      expect(whoami).toContain("operator from your identity's claims");
      expect(whoami).toContain("Email: sam@example.com\nGroups: dev");
      expect(await team.command("sam", `link ${page.code}`)).toContain("No code is waiting");

      expect(await team.command("sam", "unlink")).toContain("dropped that identity's claims");
      expect(await team.command("sam", "whoami")).toContain("You have no role here yet.");
      expect(await team.command("sam", "unlink")).toContain("not linked");

      const events = await team.identityEvents();
      expect(events.map(({ type }) => type)).toEqual([
        "identity.linked",
        "identity.refused",
        "identity.unlinked",
      ]);
      expect(events[0].payload).toMatchObject({
        subject: "sam",
        email: "sam@example.com",
        roles: [{ before: [], after: ["operator"] }],
      });
      const lasting = JSON.stringify([await team.audit(), team.logs, team.chat.posts]);
      for (const secret of [url.split("/").at(-1), page.code, retyped, ...team.idp.refreshTokens]) {
        expect(lasting).not.toContain(secret);
      }
      await team.stop();
      expect(await team.database.query("select from logins")).toEqual([]);
    },
  );

  it("outlives a preview, and takes one answer from the browser that began it", async () => {
    const team = await setUpSso({ people: people() });
    const url = await team.linkUrl("sam");
    const browser = browserOf("sam");
    const { next: callback } = await browser.open(url, BEFORE_CALLBACK);

    const preview = await browserOf("nobody").get(url);
    const asked = new URL(preview.next).searchParams;
    expect(asked.get("code_challenge_method")).toBe("S256");
    expect([...asked.keys()]).toEqual(expect.arrayContaining(["state", "nonce"]));
    expect(preview.headers.get("set-cookie")).toMatch(/Path=\/oidc; HttpOnly; SameSite=Lax/);
    expect(preview.headers.get("referrer-policy")).toBe("no-referrer");

    expect((await browserOf("sam").get(callback)).status).toBe(410);
    const { code } = await browser.get(callback);
    expect(await browser.get(callback)).toMatchObject({ status: 410, code: undefined });
    expect((await browser.open(url)).text).toContain("This link no longer works");
    expect((await browser.get(`${team.url}/oidc/callback`)).status).toBe(410);
    expect(await team.command("sam", `link ${code}`)).toContain("Linked.");
  });

  it("captures nobody when it is forwarded, and expires", async () => {
    const team = await setUpSso({ people: people() });
    const page = await browserOf("boss").open(await team.linkUrl("vic"));
    expect(page.text).toContain(team.chat.account("vic"));
    expect(await team.command("ada", `link ${page.code}`)).toContain("No code is waiting");
    for (const left of ["4 attempts", "3 attempts", "2 attempts", "1 attempt left", "is void"]) {
      expect(await team.command("vic", "link 000-000-000")).toContain(left);
    }
    expect(await team.command("vic", `link ${page.code}`)).toContain("No code is waiting");
    expect(await team.command("vic", "whoami")).toContain("Your role in ops: viewer.");

    const replaced = await team.linkUrl("sam");
    const { code } = await browserOf("sam").open(await team.linkUrl("sam"));
    expect((await browserOf("sam").open(replaced)).status).toBe(410);
    team.moveClock(5 * MINUTE);
    expect(await team.command("sam", `link ${code}`)).toContain("No code is waiting");
    const url = await team.linkUrl("sam");
    team.moveClock(10 * MINUTE);
    expect((await browserOf("sam").open(url)).status).toBe(410);
  });

  it("says what the provider did wrong, links nothing, and works once it is put right", async () => {
    const team = await setUpSso({ people: people(), start: false });
    const { idp } = team;
    idp.down.add("/");
    await team.start();
    expect(await team.command("vic", "link")).toContain(`${idp.issuer} answered HTTP 503`);

    idp.down.clear();
    const url = await team.linkUrl("vic");
    const shown = async (subject = "sam") => (await browserOf(subject).open(url)).text;
    for (const path of ["/", "/token", "/me"]) {
      idp.down = new Set([path]);
      expect(await shown()).toContain("answered HTTP 503");
    }
    idp.down.clear();
    expect(await shown("stranger")).toContain("refused with access_denied");
    idp.userinfoSubject = "boss";
    expect(await shown()).toMatch(/cannot accept.*sub/);
    idp.userinfoSubject = undefined;
    await team.changeOidc({ clientSecret: "wrong" });
    expect(await shown()).toContain("clientId or clientSecret in sayso.yaml is wrong");

    const types = (await team.identityEvents()).map(({ type }) => type);
    expect(types).toEqual(Array(5).fill("identity.refused"));
    await team.changeOidc({});
    expect(await shown()).toContain("Finish linking");
  });

  it("keeps its URL and code out of a channel and the audit log, however they are sent", async () => {
    const team = await setUpSso({ people: people() });
    await team.chat.say({ from: "vic", text: "/link" });
    const url = team.urlIn(await team.whispered("vic", "/oidc/link/"));
    const { code } = await browserOf("sam").open(url);
    await team.chat.say({ from: "vic", text: `/lnik ${code} from ${url}` });
    await team.whispered("vic", 'Did you mean "link"?');
    await team.chat.say({ from: "vic", text: `/sayso LINK ${code}` });
    await team.whispered("vic", "Linked.");
    await team.chat.say({ from: "vic", text: "/whoami" });
    await team.whispered("vic", "viewer from members in sayso.yaml");

    expect(team.chat.posts).toEqual([]);
    const log = JSON.stringify(await team.audit());
    expect(log).toContain("/LINK [withheld]");
    expect(log).not.toContain(code);
    expect(log).not.toContain(url);
  });

  it("works from a shell", async () => {
    const team = await setUpSso({ people: people() });
    team.env.PUBLIC_URL = team.url;
    const [{ url }] = await team.shell(["link"]);
    const page = await browserOf("sam").open(team.urlIn(url));
    expect(page.text).toContain(`>sayso link ${page.code}`);
    await team.shell(["link", page.code]);
    const [{ login, sources }] = await team.shell(["whoami"]);
    expect(login).toMatchObject({ subject: "sam", groups: ["dev"], lapsed: false, renews: true });
    // Only `members` makes a shell more than the shell.
    expect(sources).toEqual([{ role: "admin", source: "shell" }]);
  });

  it.skipIf(!hasPostgres)(
    "is served by any replica, and stores no secret in the clear",
    async () => {
      const env = { PUBLIC_URL: "https://sayso.example/team/" };
      const team = await setUpSso({ people: people(), env });
      const first = team.url;
      const url = await team.linkUrl("sam");
      const browser = browserOf("sam");
      const at = (replica, address) => address.replace("https://sayso.example/team", replica);
      const redirect = await browser.get(at(first, url));
      expect(redirect.headers.get("set-cookie")).toMatch(/Path=\/team\/oidc; HttpOnly; Secure/);
      const { next } = await browser.open(redirect.next, { stopBefore: "/team/oidc/callback" });

      const stored = [];
      async function dump() {
        for (const table of ["link_attempts", "link_visits", "logins", "inbox"]) {
          stored.push(await team.database.query(`select * from ${table}`));
        }
      }
      await dump();
      await team.start();
      const { code } = await browser.get(at(team.url, next));
      await dump();
      expect(await team.command("sam", `link ${code}`)).toContain("Linked.");
      await dump();

      const { state, nonce } = Object.fromEntries(new URL(redirect.next).searchParams);
      for (const secret of [url.split("/").at(-1), state, nonce, code, team.idp.refreshTokens[0]]) {
        expect(JSON.stringify(stored)).not.toContain(secret);
      }
      const [login] = await team.database.query("select refresh_token from logins");
      expect(login.refresh_token).toMatch(/^sealed1\./);
    },
  );

  it.skipIf(!hasPostgres)("names what is missing from the set-up", async () => {
    const team = await setUpTeam({ env: { SAYSO_SECRET: "" } });
    await team.chat.slash("vic", "link");
    await team.whispered("vic", "No identity provider is set up.");
    const oidc = { issuer: "http://127.0.0.1", clientId: "sayso" };
    await team.reconfigure({}, { identity: { oidc } });
    await team.chat.slash("vic", "link");
    expect(await team.whispered("vic", "SAYSO_SECRET")).toContain("openssl rand");
  });
});

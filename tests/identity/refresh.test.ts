import { describe, expect, it } from "vitest";
import { refusalIn } from "../../src/identity/provider-failure.ts";
import { hasPostgres } from "../support/database.ts";
import { setUpSso } from "../support/oidc.ts";
import { eventually } from "../support/team.ts";

const failures = ({ logs }) => logs.filter(({ msg }) => msg === "could not refresh a login");

describe("refreshing", () => {
  it("follows new settings and changed groups, and suspends whoever was removed", async () => {
    const sam = { userinfo: { groups: ["dev"] } };
    const team = await setUpSso({ people: { sam }, database: "embedded" });
    const whoami = () => team.command("sam", "whoami");
    expect(await team.link("sam")).toContain("Your role in ops: operator.");
    const card = await team.ask("sam");

    sam.userinfo.groups = ["sre"];
    await team.changeOidc({ refreshEvery: "1s" });
    await expect.poll(whoami, { interval: 200 }).toContain("Your role in ops: admin.");

    delete team.idp.people.sam;
    await team.becomes(card, "Its requester was suspended.");
    expect(await whoami()).toContain("/sayso link restores it");
    expect(await team.command("sam", "unlink")).toContain("suspended");

    team.idp.people.sam = sam;
    expect(await team.link("sam")).toContain("Your role in ops: admin.");
    expect(await team.command("sam", "unlink")).toContain("dropped that identity's claims");
    const events = await team.identityEvents();
    expect(events.map(({ type }) => type)).toEqual([
      "identity.linked",
      "identity.refreshed",
      "person.suspended",
      "person.reinstated",
      "identity.linked",
      "identity.unlinked",
    ]);
    expect(events[1].payload.roles).toMatchObject([{ before: ["operator"], after: ["admin"] }]);
    expect(events[2].payload.cause).toBe("provider");
  });

  it("reads an ID token's claims, and says so when they cannot be renewed", async () => {
    const team = await setUpSso({
      people: {
        sam: { idToken: { realm_access: { roles: ["/eng/sre"] } } },
        many: { idToken: { hasgroups: true } },
      },
      oidc: { scopes: "openid email", groupsClaim: "realm_access.roles" },
      project: () => ({
        roles: { role: "admin", when: '"/eng/sre" in claims.realm_access.roles' },
      }),
    });
    const answer = await team.link("sam");
    expect(answer).toContain("Groups: /eng/sre");
    expect(answer).toContain("Your role in ops: admin.");
    expect(answer).toContain("Sayso has no refresh token for you, so these claims lapse on");
    expect(await team.link("many")).toContain("too many groups");
    expect(await team.command("many", "whoami")).toContain("too many groups");
  });
});

describe.skipIf(!hasPostgres)("refreshing, as time passes", () => {
  /** Ages every login while Sayso is stopped, and starts it again. */
  async function restartAfter(team, interval) {
    await team.stop();
    await team.database.query(
      "update logins set tried_at = tried_at - $1::interval, refreshed_at = refreshed_at - $1::interval",
      [interval],
    );
    await team.start();
  }

  it("changes nothing while the provider is down, until claims lapse", async () => {
    const team = await setUpSso({ people: { sam: { groups: ["dev"] } } });
    const whoami = () => team.command("sam", "whoami");
    await team.link("sam");

    team.idp.down.add("/");
    await restartAfter(team, "23 hours");
    await eventually(() => failures(team).length === 1);
    expect(await whoami()).toContain("Your role in ops: operator.");

    // The token is rotated, and then userinfo fails.
    team.idp.down = new Set(["/me"]);
    await restartAfter(team, "2 hours");
    await eventually(() => failures(team).length === 2);
    expect(await whoami()).toMatch(/You have no role here yet.*These claims lapsed/s);

    team.idp.down.clear();
    await restartAfter(team, "1 hour");
    await expect.poll(whoami, { interval: 100 }).toContain("Your role in ops: operator.");
    expect(team.idp.refreshed).toEqual(["sam", "sam"]);
  });

  const entra = (...error_codes) => ({ error: "invalid_grant", error_codes });
  const saying = (error_description) => ({ error: "invalid_grant", error_description });
  const suspensions = (team) => team.database.query("select cause from suspensions");

  /** Has Sayso refresh every login now, and waits until it has dealt with each answer. */
  async function refuseAll(team, refusals) {
    team.idp.refusals = refusals;
    team.idp.refused.length = 0;
    await restartAfter(team, "1 hour");
    await eventually(() => team.idp.refused.length === Object.keys(refusals).length);
    await team.settle();
  }

  it("asks once for a new sign-in after a routine expiry, and suspends nobody", async () => {
    const team = await setUpSso({ people: { sam: { groups: ["dev"] } } });
    const whoami = () => team.command("sam", "whoami");
    await team.link("sam");
    const card = await team.ask("sam");

    await refuseAll(team, { sam: entra(70043) });
    expect(await whoami()).toMatch(/role in ops: operator.*wants you to sign in again/s);
    await refuseAll(team, { sam: saying("Offline user session not found") });
    expect(await suspensions(team)).toEqual([]);
    expect(card.buttons).toContain("Approve");
    const asked = () =>
      team.chat.posts.filter(
        ({ channel, text }) => channel === "@sam" && text.includes("sign in again"),
      );
    await expect.poll(asked).toHaveLength(1);

    await restartAfter(team, "1 day");
    expect(await whoami()).toMatch(/You have no role here yet.*These claims lapsed/s);
    expect(await team.link("sam")).toMatch(/Last confirmed.*role in ops: operator/s);
    const types = (await team.identityEvents()).map(({ type }) => type);
    expect(types).toEqual(["identity.linked", "identity.expired", "identity.linked"]);
  });

  it("drops the claims of a revoked session at once, and still hears of a later removal", async () => {
    const team = await setUpSso({ people: { sam: { groups: ["dev"] } } });
    await team.link("sam");
    await refuseAll(team, { sam: entra(50173) });
    expect(await team.command("sam", "whoami")).toContain("You have no role here yet");
    expect(await suspensions(team)).toEqual([]);

    await refuseAll(team, { sam: entra(50057) });
    expect(await suspensions(team)).toEqual([{ cause: "provider" }]);
  });

  it("tells an expiry from a removal by the token's life, where the words are the same", async () => {
    const team = await setUpSso({ people: { ada: {}, sam: {} }, tellsExpiry: true });
    for (const person of ["ada", "sam"]) await team.link(person);
    await team.database.query(
      "update logins set token_expires_at = token_expires_at - interval '10 min' where subject = 'ada'",
    );
    const okta = saying("The refresh token is invalid or expired.");
    await refuseAll(team, { ada: okta, sam: okta });
    expect(
      await team.database.query("select subject from suspensions join logins using (account)"),
    ).toEqual([{ subject: "sam" }]);
  });

  it("reads each provider's words for an expiry, a revocation and a removal", () => {
    const answers = {
      expired: [
        ...[70043, 70045, 70046, 700081, 700082, 70008, 50078, 50076, 50055].map((code) =>
          entra(code),
        ),
        { ...entra(1), suberror: "token_expired" },
        { error: "interaction_required", error_codes: [50079] },
        { ...saying("reauth related error (invalid_rapt)"), error_subtype: "invalid_rapt" },
        ...["Token is not active", "Offline session not active"].map(saying),
      ],
      revoked: [entra(50173), saying("Session not active")],
      removed: [
        entra(50057),
        entra(500341),
        entra(70043, 50057),
        { ...entra(50057), suberror: "token_expired" },
        saying("User disabled"),
      ],
      unexplained: [
        { error: "invalid_grant", error_codes: "70043" },
        entra(1),
        ...["Token has been expired or revoked.", "Offline user session not found"].map(saying),
      ],
    };
    for (const [refusal, bodies] of Object.entries(answers))
      for (const body of bodies) expect(refusalIn(body), JSON.stringify(body)).toBe(refusal);
    expect(refusalIn({ error: "invalid_client", error_codes: [50057] })).toBeUndefined();
  });

  it("asks once for each login across replicas, and never with another client's token", async () => {
    const team = await setUpSso({ people: { ada: {}, ali: {}, vic: {} } });
    for (const person of ["ada", "ali", "vic"]) await team.link(person);
    await team.linkUrl("sam");
    await team.stop();
    await team.database.query("update logins set tried_at = now() - interval '1 hour'");
    await team.database.query("update logins set client_id = 'earlier' where subject = 'vic'");
    team.moveClock(11 * 60_000);

    await Promise.all([team.start(), team.start()]);
    await eventually(() => team.idp.refreshed.length >= 2);
    await team.stop();
    expect(team.idp.refreshed.sort()).toEqual(["ada", "ali"]);
    expect(await team.database.query("select from suspensions")).toEqual([]);
    expect(await team.database.query("select from link_attempts")).toEqual([]);
    expect(await team.auditTypes()).not.toContain("identity.refreshed");
  });
});

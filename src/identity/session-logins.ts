import { SYSTEM } from "../store/audit.ts";
import { seeAccount } from "./accounts.ts";
import { loadActor } from "./actors.ts";
import { labelOf } from "./claims.ts";
import { LINK_MINUTES } from "./link-attempts.ts";
import { auditWhereConcerned, comparingRoles, hasChanged } from "./login-audit.ts";
import { loginAccountOf, saveLogin } from "./logins.ts";
import { lockLinks } from "./persons.ts";
import { type Checks, discover, type SignedIn } from "./provider.ts";
import { REFRESH } from "./refresh.ts";
import { startSession } from "./sessions.ts";
import { CALLBACK_PATH, NO_PROVIDER, publicAddress, type Sso } from "./sso.ts";

type Visit = { checks: Checks; expiresAt: number };
type Failure = { problem: string };

/**
 * Starts a sign-in to the console. The browser keeps `visit`, which is sealed, so that a stranger
 * who never finishes one leaves nothing in the database.
 */
export async function beginLogin(
  sso: Sso,
): Promise<{ url: URL; state: string; visit: string } | Failure> {
  const settings = sso.settings();
  if (!settings) return { problem: NO_PROVIDER };
  const provider = await discover(settings);
  if ("problem" in provider) return provider;
  const begun = await provider.beginSignIn(publicAddress(sso.publicUrl, CALLBACK_PATH));
  if ("problem" in begun) return begun;
  const { url, checks } = begun;
  const visit: Visit = { checks, expiresAt: sso.now().getTime() + LINK_MINUTES * 60_000 };
  return { url, state: checks.state, visit: sso.vault.seal(visit) };
}

/** Takes the provider's answer, and returns a session's token. It links nothing. */
export async function finishLogin(
  sso: Sso,
  { query, visit: sealed }: { query: URLSearchParams; visit: string },
): Promise<{ token: string } | Failure> {
  const settings = sso.settings();
  if (!settings) return { problem: NO_PROVIDER };
  const visit = openVisit(sso, sealed);
  if (!visit) return { problem: `A sign-in must end within ${LINK_MINUTES} minutes.` };
  const provider = await discover(settings);
  if ("problem" in provider) return provider;
  const signedIn = await provider.finishSignIn(query, visit.checks);
  return "problem" in signedIn ? signedIn : { token: await admit(sso, signedIn) };
}

function openVisit({ vault, now }: Sso, sealed: string): Visit | undefined {
  try {
    // Whatever else Sayso seals never reaches a browser.
    const visit = vault.open(sealed) as Visit;
    return visit.expiresAt > now().getTime() ? visit : undefined;
  } catch {
    return undefined;
  }
}

function admit(sso: Sso, signedIn: SignedIn): Promise<string> {
  const login = loginAccountOf(signedIn);
  return sso.transact(async (tx) => {
    const { db } = tx;
    await lockLinks(db);
    await seeAccount(db, { account: login, name: labelOf(signedIn) });
    const { accounts } = await loadActor(db, undefined, login);
    const standings = await comparingRoles(sso, { db, accounts }, async () => {
      await saveLogin(sso, db, signedIn);
      await sso.reinstate(tx, login);
    });
    const changed = standings.filter(hasChanged);
    if (changed.length > 0) {
      const payload = { summary: "A sign-in to the console changed a role", login };
      await auditWhereConcerned(db, changed, {
        type: "identity.refreshed",
        actor: SYSTEM,
        payload,
      });
    }
    await tx.handOn(REFRESH);
    return startSession(sso, db, login);
  });
}

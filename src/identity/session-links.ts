import { sha256 } from "../domain/json.ts";
import type { Db } from "../store/schema.ts";
import { LINK_MINUTES } from "./link-attempts.ts";
import { newToken } from "./link-secrets.ts";
import { startSession } from "./sessions.ts";
import { CONSOLE_LINK_PATH, publicAddress, type Sso } from "./sso.ts";

/** A URL that signs one browser in as the account. Any earlier one of that account is void. */
export async function issueSessionLink(sso: Sso, db: Db, account: string): Promise<string> {
  const token = newToken();
  const expiry = new Date(sso.now().getTime() + LINK_MINUTES * 60_000);
  const link = { token_hash: sha256(token), expires_at: expiry };
  await db
    .insertInto("console_links")
    .values({ account, ...link })
    .onConflict((conflict) => conflict.column("account").doUpdateSet(link))
    .execute();
  return publicAddress(sso.publicUrl, `${CONSOLE_LINK_PATH}/${token}`);
}

/** Whom the link would sign in. Looking leaves it good, as a chat preview must. */
export async function ownerOfLink(sso: Sso, token: string) {
  if (sso.settings()) return undefined;
  return sso.store.db
    .selectFrom("console_links")
    .innerJoin("accounts", "accounts.id", "account")
    .select(["account", "name"])
    .where("token_hash", "=", sha256(token))
    .where("expires_at", ">", sso.now())
    .executeTakeFirst();
}

/** Exchanges a link for a session's token, once. */
export async function redeemSessionLink(sso: Sso, token: string): Promise<string | undefined> {
  if (sso.settings()) return undefined;
  return sso.store.transaction(async (db) => {
    const link = await db
      .deleteFrom("console_links")
      .where("token_hash", "=", sha256(token))
      .where("expires_at", ">", sso.now())
      .returning("account")
      .executeTakeFirst();
    return link && startSession(sso, db, link.account);
  });
}

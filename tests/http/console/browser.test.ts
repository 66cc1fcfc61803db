import { describe, expect, it } from "vitest";
import { defineAction } from "../../../dist/index.js";
import { setUpSso } from "../../support/oidc.ts";
import { call, edit, RAISE_TIMEOUT, setUpTeam, together } from "../../support/team.ts";
import { cardId, expectSound, hasChromium, useChromium } from "./rig.ts";

const { newPage, pageOf } = useChromium();

const MARKUP = `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>`;
const SECOND_PERSON = {
  id: "config-needs-review",
  when: "changes.count > 0",
  effect: "approve",
  approvers: { role: "admin", count: 1 },
  message: "A change to production gets a second pair of eyes.",
};

const order = (id, status) =>
  `id: ${id}\ncustomer: Customer ${id}\nstatus: ${status}\ntotal: 20.50`;
const refund = defineAction({
  name: "orders.refund",
  description: "Refund orders.",
  risk: "destructive",
  input: { type: "object" },
  preview: () => ({
    summary: "Refund two orders",
    notes: ["A trigger also writes to order_log."],
    changes: [
      { target: "row:shop/orders/7", before: order(7, "paid"), after: order(7, "refunded") },
      { target: "row:shop/orders/8", before: order(8, "open"), after: null },
    ],
  }),
  run: () => "refunded",
});

describe.skipIf(!hasChromium)("in a browser", () => {
  it("signs in at the provider, reviews, approves, and the card in chat settles", async () => {
    const team = await setUpSso({
      people: { ada: { name: "Ada" } },
      project: () => ({ policy: { rules: [SECOND_PERSON] } }),
      actions: [refund],
    });
    await team.link("ada");
    const reply = together(
      RAISE_TIMEOUT,
      call("files_write", { path: "page.html", content: `${MARKUP}\nadmin\u202e\n` }),
      call("orders_refund", {}),
    );
    const card = await team.ask(
      "olga",
      { ...reply, text: "Payments time out." },
      { text: "fix it" },
    );

    const page = await newPage({ extraHTTPHeaders: { "x-person": "ada" } });
    const address = `${team.url}/console/p/ops/proposals/${cardId(card)}`;
    await page.goto(address);
    await expectSound(page, "sign-in");
    await page.getByRole("link", { name: "Sign in with single sign-on" }).click();
    await page.waitForURL(address);

    expect(await page.locator(".split del").allTextContents()).toEqual(["30"]);
    expect(await page.locator(".split ins").allTextContents()).toEqual(["60"]);
    expect(await page.locator("td.changed").allTextContents()).toEqual(["paid → refunded"]);
    expect(await page.locator("blockquote").allTextContents()).toEqual([
      "fix it",
      "Payments time out.",
    ]);
    const text = await page.innerText("main");
    for (const shown of [MARKUP, "admin⟨U+202E⟩", "rule config-needs-review", "order_log"]) {
      expect(text).toContain(shown);
    }
    expect(await page.locator("main img, main script").count()).toBe(0);
    await expectSound(page, "proposal");

    team.model.script("All done.");
    await page.getByRole("button", { name: "Approve" }).press("Enter");
    await team.becomes(card, "Done: it succeeded");
    expect(team.read()).toContain("timeout: 60");
    expect((await team.audit()).find(({ type }) => type === "vote.cast")).toMatchObject({
      actor: team.chat.account("ada"),
      payload: { via: "console", summary: "Ada approved in the console" },
    });
    await team.sees("All done.");
  });

  it("keeps the inbox live without moving the focus, and never swaps a diff", async () => {
    const team = await setUpTeam();
    const card = await team.ask("olga");
    const page = await pageOf(team, "olga");
    await page.clock.install();
    await page.reload();
    const poll = () => page.clock.fastForward(3000);

    await page.locator("#awaiting a").focus();
    await team.ask("olga", edit("retries: 3", "retries: 5"));
    await poll();
    await page.locator("#awaiting a").nth(1).waitFor();
    expect(await page.locator(":focus").getAttribute("href")).toContain(cardId(card));
    await page.clock.resume();
    await expectSound(page, "inbox");

    await page.keyboard.press("Enter");
    await page.getByRole("link", { name: "Unified" }).click();
    await page.waitForURL(/view=unified/);
    await team.chat.slash("olga", `edit ${cardId(card)} new="timeout: 90"`);
    await team.becomes(card, "timeout: 90");
    await poll();
    await page.getByRole("link", { name: "Review version 2" }).waitFor();
    expect(await page.locator(".unified ins").allTextContents()).toEqual(["60"]);
    expect(await page.getByRole("button", { name: "Approve" }).isVisible()).toBe(false);
    await expectSound(page, "edited");
  });

  it("works without script, offers a viewer no vote, and signs out", async () => {
    const team = await setUpTeam();
    const card = await team.ask("olga");
    const address = `${team.url}/console/p/ops/proposals/${cardId(card)}`;
    const viewer = await pageOf(team, "vic", { javaScriptEnabled: false });
    await viewer.goto(address);
    expect(await viewer.innerText(".decision")).toContain("You cannot approve this.");
    expect(await viewer.locator("main button").count()).toBe(0);
    await viewer.locator(".me summary").click();
    await viewer.getByRole("button", { name: "Sign out" }).click();
    await viewer.waitForURL(/sign-in$/);

    const admin = await pageOf(team, "ada", { javaScriptEnabled: false });
    await admin.goto(address);
    team.model.script("Understood.");
    await admin.getByLabel("Reason").fill("Not on a Friday");
    await admin.keyboard.press("Enter");
    await team.becomes(card, "Not on a Friday");
    expect(card.text).toContain("Rejected: nothing ran");
    await team.sees("Understood.");
  });
});

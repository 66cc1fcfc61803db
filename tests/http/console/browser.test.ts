import { expect, it } from "vitest";
import { setUpTeam } from "../../support/team.ts";
import { expectSound, hasChromium, useChromium } from "./rig.ts";

const { pageOf } = useChromium();

it.skipIf(!hasChromium)("signs in by link, and out again", async () => {
  const team = await setUpTeam();
  const page = await pageOf(team, "ada");
  await expectSound(page, "inbox");
  await page.locator(".me summary").click();
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.waitForURL(/sign-in$/);
  expect(await page.textContent("main")).toContain("/sayso console");
});

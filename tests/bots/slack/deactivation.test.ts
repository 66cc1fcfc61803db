import { expect, test } from "vitest";
import { eventually, setUpTeam } from "../../support/team.ts";

const rules = [{ id: "two", effect: "approve", approvers: { count: 2 } }];

test("deactivation in Slack voids a person's votes and cancels their proposals", async () => {
  const team = await setUpTeam({ platform: "slack", project: () => ({ policy: { rules } }) });
  const card = await team.ask("olga");
  await team.chat.click("ada", card, "Approve");
  await team.chat.deactivate("ada");
  expect(await team.auditTypes()).toContain("vote.voided");

  // Coming back restores her role, and not her vote.
  await team.chat.reactivate("ada");
  await team.chat.click("ali", card, "Approve");
  await team.becomes(card, "Approved by Ali");
  expect(card.text).not.toContain("Approved by Ada");
  expect(card.buttons).toContain("Approve");

  await team.chat.deactivate("olga");
  await team.becomes(card, "Its requester was suspended.");
  expect(card.buttons).toEqual([]);
  expect(team.read()).toContain("timeout: 30");

  await team.chat.slash("olga", "pending");
  await team.whispered("olga", "suspended");
  await team.chat.slash("ada", "whoami");
  await team.whispered("ada", "Your role in ops: admin");
});

test("a new guest's waiting change cannot run on their role from everyone", async () => {
  const project = () => ({ everyone: { slack: "operator" } });
  const team = await setUpTeam({ platform: "slack over HTTP", project });
  const card = await team.ask("sam");
  await team.chat.makeGuest("sam");
  await team.chat.click("ada", card, "Approve");
  await team.becomes(card, "Denied");
  expect(team.read()).toContain("timeout: 30");
});

test("a member who never wrote, deactivated while Sayso was down, is suspended", async () => {
  const team = await setUpTeam({ platform: "slack", start: false });
  team.chat.changeQuietly("omar", { deleted: true });
  await team.start();
  const isSuspension = ({ type }) => type === "person.suspended";
  const event = await eventually(async () => (await team.audit()).find(isSuspension));
  expect(event.payload.accounts).toEqual([team.chat.account("omar")]);
});

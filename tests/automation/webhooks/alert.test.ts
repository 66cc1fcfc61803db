import { describe, expect, it } from "vitest";
import { APP_YAML, call, RAISE_TIMEOUT } from "../../support/team.ts";
import { github, recipe, setUpHooks } from "./rig.ts";

const alert = (status) => ({
  version: "4",
  status,
  receiver: "sayso",
  alerts: [
    {
      status,
      labels: { alertname: "CheckoutTimeouts" },
      annotations: { summary: "Requests take 45 s" },
    },
  ],
});

describe("an alert webhook, on Discord and the embedded database", () => {
  it("leads to a proposed fix, which runs once a person approves it", async () => {
    const team = await setUpHooks({ platform: "discord", database: "embedded" });
    const { chat, model } = team;
    const hook = await team.create(recipe("alerts"));

    model.script(call("files_read", { path: "app.yaml" }), RAISE_TIMEOUT, "The timeout is raised.");
    let first;
    const card = await team.cardAfter(async () => {
      first = await hook.send(alert("firing"));
    });
    expect(first).toMatchObject({ status: 202, duplicate: false });
    expect(await hook.send(alert("firing"))).toMatchObject({
      status: 202,
      delivery: first.delivery,
      duplicate: true,
    });
    expect(card.channel).toBe("ops");
    expect(card.text).toContain("through the webhook alerts");
    expect(card.text).toContain("+timeout: 60");
    expect(model.requests[0].last.text).toMatch(/propose a fix\.\n{"untrusted_data":.*take 45 s/);
    expect(team.read()).toBe(APP_YAML);

    await chat.click("ali", card, "Approve");
    await team.sees("The timeout is raised.");
    expect(team.read()).toContain("timeout: 60");
    expect((await hook.send(alert("resolved"))).status).toBe(202);
    await expect
      .poll(() => team.answer("ada", "webhooks show alerts"))
      .toMatch(/ filtered\n.* run \w+ succeeded/);

    const events = await team.audit();
    const received = events.find(({ type }) => type === "webhook.received");
    const edit = events.find(({ payload }) => payload.action === "files.edit");
    expect(edit).toMatchObject({
      requestId: received.requestId,
      payload: { origin: { kind: "webhook", name: "alerts", role: "operator", untrusted: true } },
    });
    const lasting = JSON.stringify([events, team.logs, chat.posts, model.requests]);
    expect(lasting).not.toContain(hook.secret);
    expect(model.requests).toHaveLength(3);
  });
});

it("the manual's recipes pass on nothing that is over or is not for production", async () => {
  const team = await setUpHooks();
  const alerts = await team.create(recipe("alerts"));
  // Alertmanager calls a group firing while any of its alerts is, and lists those just resolved too.
  const group = alert("firing");
  group.alerts.push({ status: "resolved", labels: { alertname: "DiskFull" }, annotations: {} });
  team.model.script("Looked.");
  await alerts.send(group);
  await team.sees("Looked.");
  expect(team.model.requests[0].last.text).toContain("CheckoutTimeouts");
  expect(team.model.requests[0].last.text).not.toContain("DiskFull");

  const releases = await team.create(recipe("releases"));
  const release = { tag_name: "v2.0.0-rc1", prerelease: true };
  const body = JSON.stringify({ action: "published", release });
  await releases.send(body, github(releases.secret, body));
  await expect.poll(() => team.answer("ada", "webhooks show releases")).toContain("filtered");
});

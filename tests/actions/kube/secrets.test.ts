import { expect, test } from "vitest";
import { stringify } from "yaml";
import { call, eventually, setUpTeam } from "../../support/team.ts";

const PASSWORD = "correct-horse-battery";
const secret = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "db" },
  stringData: { password: PASSWORD },
};
const manifest = stringify(secret);

test("a Secret's values reach neither the record nor the model, whichever way they come", async () => {
  const kubernetes = { prod: { kubeconfig: "kubeconfig", namespaces: ["shop"] } };
  const team = await setUpTeam({ platform: "slack", project: () => ({ kubernetes }) });
  const { chat, model } = team;
  model.respondWith(() => "Noted.");
  const told = (words) => eventually(() => JSON.stringify(model.requests).includes(words));

  const { thread } = await chat.say({ from: "olga", text: `apply this\n${manifest}` });
  await team.whispered("olga", "does not set a Secret's values");
  await chat.say({ from: "olga", text: "why not?", thread });
  await told("[not read: a Kubernetes Secret with its values]");
  const file = { name: "db.yaml", text: manifest, mediaType: "text/plain" };
  await chat.say({ from: "olga", text: "then this file", file });
  await told("It holds the values of a Kubernetes Secret");
  await chat.say({ from: "nora", text: manifest });
  await team.whispered("nora", "role");

  const patch = { kind: "secret", name: "db", patch: JSON.stringify({ data: { a: PASSWORD } }) };
  const yaml = stringify({ steps: [{ action: "kube.apply", input: { manifest } }] });
  const calls = [
    call("kube_apply", { manifest }),
    call("kube_aply", { manifest }),
    call("schedule_create", { name: "a", cron: "0 9 * * *", action: "kube.patch", input: patch }),
    call("workflow_save", { name: "a", yaml }),
    call("workflow_run", { name: "a", inputs: { manifest } }),
  ];
  const refusals = () =>
    team.database.query("select action from intents where error like '%does not set a Secret%'");
  for (const [at, one] of calls.entries()) {
    model.script(one, `Refused ${at}.`);
    await chat.say({ from: "ada", text: "make up a password" });
    await eventually(() => chat.posts.some(({ text }) => text.includes(`Refused ${at}.`)));
    expect(await refusals()).toHaveLength(at + 1);
  }

  const tables = ["audit_events", "intents", "inbox", "transcript", "conversations", "outbox"];
  const rows = await Promise.all(
    tables.map((name) => team.database.query(`select * from ${name}`)),
  );
  expect(JSON.stringify([rows, model.requests, team.logs])).not.toContain(PASSWORD);

  const removal = { ...patch, patch: { data: { a: null } } };
  const schedule = { name: "a", cron: "0 9 * * *", action: "kube.patch", input: removal };
  expect((await team.ask("ada", call("schedule_create", schedule))).text).toContain("kube.patch");
});

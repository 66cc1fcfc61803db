import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parse } from "yaml";
import { hasAlertmanager, startAlertmanager } from "../support/alertmanager.ts";
import { calendarOf, shift, startFeed } from "../support/calendar.ts";
import { writeInto } from "../support/executable.ts";
import { hasKubernetes, startKubernetes } from "../support/kubernetes.ts";
import { call, setUpTeam } from "../support/team.ts";

const EXAMPLE = fileURLToPath(new URL("../../examples/on-call", import.meta.url));
const GUIDE = readFileSync(new URL("../../docs/guides/go-on-call.md", import.meta.url), "utf8");
const SECRET = "9d2f6b1a7c4e48f0b3a5d8e1c7f20b64";
const HOUR = 3_600_000;
const WEB = { kind: "Deployment", name: "web" };
const DIAGNOSIS = "Only the pods of shop/web:1.5.0 crash. Those of 1.4.2 are still ready.";

const crashing = (pod) => ({
  labels: { alertname: "KubePodCrashLooping", namespace: "shop", deployment: "web", pod },
  annotations: { summary: "A pod of web keeps crashing." },
});

describe.skipIf(!hasAlertmanager || !hasKubernetes)("the on-call example", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startKubernetes();
  }, 120_000);
  afterAll(() => cluster?.stop());

  it("goes from an alert to a verified fix, in one thread", async () => {
    const shop = await cluster.namespace("shop");
    await shop.deploy("web", { replicas: 6 });
    await shop.setPods("web", { waiting: "CrashLoopBackOff", image: "shop/web:1.5.0" });
    const imageNow = async () =>
      (await shop.get("deployments/web")).spec.template.spec.containers[0].image;

    const now = Date.now();
    const shifts = [
      shift("omar", now - HOUR, now + HOUR),
      shift("olga", now + HOUR, now + 9 * HOUR),
    ];
    const rota = await startFeed(calendarOf(...shifts));
    const team = await setUpTeam({
      platform: "slack",
      start: false,
      env: { ALERT_SECRET: SECRET, ROTA_URL: rota.url },
    });
    const { chat, model, folder } = team;
    cpSync(EXAMPLE, folder, { recursive: true });
    writeInto(folder, "kubeconfig", cluster.kubeconfig());
    writeInto(folder, "alert-secret", `${SECRET}\n`);
    const { policy } = parse(readFileSync(join(folder, "sayso.yaml"), "utf8")).projects.ops;
    expect(policy.rules.slice(0, 2)).toMatchObject(parse(/```yaml\n(.*?)```/s.exec(GUIDE)[1]));
    const [test, doctor, start] = [...GUIDE.matchAll(/sayso\.js (.*)/g)].map(([, words]) =>
      words.split(" "),
    );
    expect(await team.cli(test)).toMatchObject({ code: 0 });
    expect(await team.cli(doctor)).toMatchObject({ code: 0 });
    model.requests.length = 0;
    expect(start).toEqual(["start"]);
    await team.start();

    const settings = readFileSync(join(folder, "alertmanager.yml"), "utf8")
      .replace("http://127.0.0.1:3000", team.url)
      .replace("alert-secret", join(folder, "alert-secret"));
    const alertmanager = await startAlertmanager(parse(settings));

    model.script(
      call("runbooks_read", { name: "crash-loop" }),
      call("kube_get", {}),
      call("kube_get", WEB),
      { ...call("kube_rollback", WEB), text: DIAGNOSIS },
      "web is back on 1.4.2, and all six pods are ready.",
    );
    const card = await team.cardAfter(() => alertmanager.fire(crashing("web-a")));
    const inThread = ({ thread }) => thread === card.thread;
    const [alert, runbook, pods, revisions] = model.requests.map(({ last }) => last.text);
    expect(alert).toContain("A pod of web keeps crashing.");
    expect(model.requests[0].system).toContain("- crash-loop: Pods keep crashing: Use this when");
    expect(runbook).toContain("propose a rollback");
    expect(pods).toContain("CrashLoopBackOff");
    expect(revisions).toMatch(/revisions.*1\.4\.2/s);
    for (const words of ["image: 1.5.0 → 1.4.2", "KubePodCrashLooping (shop)", DIAGNOSIS])
      expect(card.text).toContain(words);
    expect(chat.pings).toEqual(["omar in inc"]);

    await alertmanager.fire(crashing("web-b"));
    await team.sees("pod=web-b", inThread);
    await chat.click("olga", card, "Approve");
    await team.whispered("olga", "It needs an operator on the team on-call.");
    expect(await imageNow()).toBe("shop/web:1.5.0");

    await chat.click("omar", card, "Approve");
    await team.becomes(card, "Applied, checking");
    expect(await imageNow()).toBe("shop/web:1.4.2");
    await shop.finishRollout("deployments/web");
    await team.becomes(card, "Done: it is healthy");
    await team.sees("all six pods are ready", inThread);
    expect(model.requests.at(-1).last.text).toContain('"health":"healthy"');

    await alertmanager.resolve(crashing("web-a"), crashing("web-b"));
    await team.sees("Resolved after", inThread);
    const [header, ...others] = chat.posts.filter((post) => !inThread(post));
    await team.becomes(header, "Resolved: KubePodCrashLooping (shop)");
    expect([header.channel, others]).toEqual(["inc", []]);
    expect(chat.posts.flatMap(({ buttons }) => buttons)).toEqual(["Undo"]);
    expect(model.requests).toHaveLength(5);
  });
});

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer as createPlainServer } from "node:http";
import { createServer, request } from "node:https";
import { connect } from "node:net";
import { json } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { stringify } from "yaml";
import { start } from "../../../dist/index.js";
import { diffOf } from "../../../src/domain/diff.ts";
import { setUpActions } from "../../support/actions.ts";
import { makeCertificate } from "../../support/certificates.ts";
import { hasPostgres } from "../../support/database.ts";
import { scratchFolder, writeInto } from "../../support/executable.ts";
import { hasKubernetes, startKubernetes, TOKENS, workload } from "../../support/kubernetes.ts";
import { call, eventually, setUpTeam } from "../../support/team.ts";

const WEB = { kind: "Deployment", name: "web" };
const PATH = "deployments/web";
const PASSWORD = "correct-horse-battery";
const ENCODED = Buffer.from(PASSWORD).toString("base64");
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

const configMap = (name, data, metadata = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data,
});
const secret = {
  apiVersion: "v1",
  kind: "Secret",
  metadata: { name: "db", annotations: { [LAST_APPLIED]: ENCODED, copy: PASSWORD } },
  stringData: { password: PASSWORD, old: "a-former-password" },
};
const imageOf = ({ spec }) => spec.template.spec.containers[0].image;
const linesOf = ({ preview }) =>
  diffOf(preview.changes)
    .text.split("\n")
    .filter((line) => /^[-+](?!--|\+\+)/.test(line))
    .map((line) => line.replace(/^(.) +/, "$1"));
const refusal = (words) => ({ kind: "refused", message: expect.stringMatching(words) });

describe.skipIf(!hasKubernetes)("against a real API server", () => {
  let cluster;
  beforeAll(async () => {
    cluster = await startKubernetes();
  }, 120_000);
  afterAll(() => cluster?.stop());

  async function setUp({ user = "sayso", server, ...settings } = {}) {
    const shop = await cluster.namespace();
    const kubernetes = { prod: { kubeconfig: "kubeconfig", namespaces: [shop.name], ...settings } };
    const files = { kubeconfig: cluster.kubeconfig(user, server) };
    const actions = await setUpActions({ kubernetes }, { files });
    const runner = actions.runner();
    async function approve(proposed) {
      expect(proposed).toMatchObject({ kind: "previewed" });
      expect(await proposed.check()).toBeUndefined();
      expect(await proposed.run()).toMatchObject({ kind: "succeeded" });
      return proposed;
    }
    const change = async (action, input) => approve(await actions.propose(action, input));
    async function undo(done) {
      const { calls, problem } = await done.undo();
      expect(problem).toBeUndefined();
      for (const { action, input } of calls) await change(action, input);
      return calls;
    }
    const read = async (action, input = {}) => {
      const result = await actions.perform(action, input);
      expect(result).toMatchObject({ kind: "succeeded" });
      return result.output;
    };
    return { ...actions, runner, shop, approve, change, undo, read };
  }

  /** A server of the test's own, with the cluster's certificate. */
  async function serve(handler, options = {}) {
    const [cert, key] = Object.values(cluster.certificate).map((file) => readFileSync(file));
    const server = createServer({ cert, key, ...options }, handler);
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => server.close().closeAllConnections());
    const { port } = server.address();
    return { port, address: `https://127.0.0.1:${port}` };
  }

  /** Passes a request on to the API server. */
  function forward(asked, answer, { headers, answered } = {}) {
    const ca = readFileSync(cluster.certificate.cert);
    const options = { method: asked.method, headers: { ...asked.headers, ...headers }, ca };
    const onward = request(cluster.server + asked.url, options, (response) => {
      answered?.();
      response.pipe(answer.writeHead(response.statusCode, response.headers));
    });
    asked.pipe(onward.on("error", () => answer.destroy()));
  }

  test("a rollback names its revision, outlives status updates, and can be undone", async () => {
    const { shop, propose, approve, undo, read } = await setUp();
    await shop.deploy("web");
    const card = await propose("kube.rollback", { kind: "deploy", name: "web" });
    expect(card.preview).toMatchObject({
      summary: `Roll back Deployment web in prod/${shop.name} to revision 1 (image: 1.5.0 → 1.4.2)`,
      input: { cluster: "prod", namespace: shop.name, ...WEB },
      changes: [{ target: `kube:prod/${shop.name}/Deployment/web` }],
    });
    expect(linesOf(card)).toEqual(["-- image: shop/web:1.5.0", "+- image: shop/web:1.4.2"]);
    expect(card.preview.changes[0].after).not.toMatch(/status|managedFields|resourceVersion|uid/);
    expect(imageOf(await shop.get(PATH))).toBe("shop/web:1.5.0");

    await shop.finishRollout(PATH);
    await approve(card);
    await shop.observed(PATH);
    expect((await read("kube.get", WEB)).revisions).toMatchObject([
      { revision: 3, images: ["shop/web:1.4.2"], current: true },
      { revision: 2, images: ["shop/web:1.5.0"] },
    ]);
    expect(await undo(card)).toMatchObject([{ action: "kube.rollback", input: { revision: 2 } }]);
    expect(imageOf(await shop.get(PATH))).toBe("shop/web:1.5.0");
    expect(await propose("kube.rollback", { ...WEB, revision: 9 })).toEqual(
      expect.objectContaining(refusal(/no revision 9\. It has .*shop\/web:1\.4\.2/)),
    );
  });

  test.each(["StatefulSet", "DaemonSet"])("a %s is rolled back and restarted", async (kind) => {
    const { shop, change } = await setUp();
    const path = `${kind.toLowerCase()}s/web`;
    await shop.create(workload("web", { kind }));
    await shop.observed(path);
    await shop.setImage(path, "shop/web:1.5.0");
    const back = await change("kube.rollback", { kind, name: "web" });
    expect(linesOf(back)).toEqual(["-- image: shop/web:1.5.0", "+- image: shop/web:1.4.2"]);
    const restart = await change("kube.restart", { kind, name: "web" });
    const { annotations } = (await shop.get(path)).spec.template.metadata;
    expect(restart.preview.changes[0].after).toContain(Object.values(annotations)[0]);
    expect(restart.preview.irreversible).toBeDefined();
  });

  test("a colleague's edit stops a write even at the last moment, and a controller's does not", async () => {
    const { shop, propose, change, approve } = await setUp();
    await shop.deploy("web", { images: ["shop/web:1"] });
    const label = (value) => shop.patch(PATH, { metadata: { labels: { by: value } } });
    const scale = (replicas) => propose("kube.scale", { ...WEB, replicas });

    const early = await scale(3);
    await label("ana");
    expect(await early.check()).toMatch(/no longer as it was shown/);
    const late = await scale(3);
    expect(await late.run({ atCheckpoint: () => label("bo") })).toMatchObject({ kind: "stale" });
    expect((await shop.get(PATH)).spec.replicas).toBe(2);

    let updates = 0;
    const busy = await scale(3);
    const atCheckpoint = async () =>
      updates++ < 2 && shop.patch(`${PATH}/status`, { status: { collisionCount: updates } });
    expect(await busy.run({ atCheckpoint })).toMatchObject({ kind: "succeeded" });
    expect(updates).toBeGreaterThan(2);
    expect(await scale(3)).toMatchObject({ kind: "answered" });
    await label("cy");
    expect(await busy.undo()).toEqual({ problem: expect.stringContaining("changed since") });

    const autoscale = (replicas) =>
      shop.patch(`${PATH}/scale?fieldManager=kube-controller-manager`, { spec: { replicas } });
    await autoscale(4);
    const [restart, down] = [await propose("kube.restart", WEB), await scale(1)];
    await autoscale(5);
    expect(await down.check()).toBeDefined();
    await approve(restart);
    expect((await shop.get(PATH)).spec.replicas).toBe(5);
    expect((await change("kube.scale", { ...WEB, replicas: 0 })).preview.summary).toMatch(/5 → 0/);
  });

  test("two steps of a card can change different parts of one object", async () => {
    const { shop, propose } = await setUp();
    await shop.deploy("web");
    const first = await propose("kube.rollback", WEB);
    const second = await propose("kube.scale", { ...WEB, replicas: 4 }, [first]);
    expect(second.preview.changes[0].before).toBe(first.preview.changes[0].after);
    expect(await second.check()).toBeUndefined();
    expect(await propose("kube.delete", WEB, [first])).toMatchObject(refusal(/An earlier step/));
    for (const step of [first, second])
      expect(await step.run()).toMatchObject({ kind: "succeeded" });
    const web = await shop.get(PATH);
    expect([imageOf(web), web.spec.replicas]).toEqual(["shop/web:1.4.2", 4]);
  });

  test("a manifest's objects are created, updated and put back", async () => {
    const { shop, propose, change, undo } = await setUp();
    await shop.create(configMap("flags", { beta: "off", kept: "yes" }));
    const service = {
      ...{ apiVersion: "v1", kind: "Service", metadata: { name: "web" } },
      spec: { type: "NodePort", ports: [{ port: 80 }] },
    };
    const job = { ...workload("once"), apiVersion: "batch/v1", kind: "Job" };
    job.spec = { template: { spec: { ...job.spec.template.spec, restartPolicy: "Never" } } };
    const objects = [configMap("flags", { beta: "on" }, { annotations: { a: "b" } }), service, job];
    const manifest = objects.map((one) => stringify(one)).join("---\n");
    const card = await change("kube.apply", { manifest });
    expect(linesOf(card)).toEqual(
      expect.arrayContaining(['+beta: "on"', "+clusterIP: ⟨chosen by the server⟩"]),
    );
    expect((await shop.get("configmaps/flags")).data).toEqual({ beta: "on", kept: "yes" });
    expect(await card.recover()).toBe("happened");
    await undo(card);
    expect((await shop.get("configmaps/flags")).data).toEqual({ beta: "off", kept: "yes" });
    expect(await shop.get("services/web")).toBeUndefined();

    const unnamed = configMap(undefined, {}, { generateName: "a-" });
    expect(await propose("kube.apply", { manifest: stringify(unnamed) })).toMatchObject(
      refusal(/in place of generateName/),
    );
    const fresh = await propose("kube.apply", { manifest: configMap("new", { by: "sayso" }) });
    const atCheckpoint = () => shop.create(configMap("new", { by: "ana" }));
    expect(await fresh.run({ atCheckpoint })).toMatchObject({ kind: "stale" });
    const update = await propose("kube.apply", { manifest: configMap("new", { by: "sayso" }) });
    const gone = await update.run({ atCheckpoint: () => shop.remove("configmaps/new") });
    expect([gone.kind, await shop.get("configmaps/new")]).toEqual(["stale", undefined]);

    const both = await propose("kube.apply", {
      manifest: { kind: "List", items: [configMap("a"), configMap("b")] },
    });
    await shop.create(configMap("b"));
    expect([(await both.run()).kind, await shop.get("configmaps/a")]).toEqual(["stale", undefined]);
    await shop.remove("configmaps/b");
    expect(await both.run({ atCheckpoint: () => shop.create(configMap("b")) })).toMatchObject({
      kind: "failed",
      message: expect.stringMatching(/^Only ConfigMap a changed/),
    });
  });

  test("validation and admission refuse before a card, and nothing unshown can be patched", async () => {
    const { shop, propose, change, undo } = await setUp();
    await shop.deploy("web", { images: ["shop/web:1"] });
    const admission = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
    const rule = {
      apiGroups: ["apps"],
      apiVersions: ["v1"],
      operations: ["UPDATE"],
      resources: ["deployments"],
    };
    await cluster.api("POST", `${admission}ies`, {
      metadata: { name: "few" },
      spec: {
        matchConstraints: { resourceRules: [rule] },
        validations: [{ expression: "object.spec.replicas <= 10", message: "Ten is plenty" }],
      },
    });
    await cluster.api("POST", `${admission}ybindings`, {
      metadata: { name: "few" },
      spec: { policyName: "few", validationActions: ["Deny"] },
    });

    const patch = (body) => propose("kube.patch", { ...WEB, patch: body });
    expect(await patch({ spec: { replicaz: 1 } })).toMatchObject(
      refusal(/^.{0,80}unknown field "spec.replicaz"$/),
    );
    expect(await patch({ spec: { selector: { matchLabels: { a: "b" } } } })).toMatchObject(
      refusal(/invalid/),
    );
    const hidden = { metadata: { annotations: { [LAST_APPLIED]: "{}", a: "b" } } };
    expect(await patch(hidden)).toMatchObject(refusal(/which a card does not show/));
    expect(await propose("kube.scale", { ...WEB, name: "wbe", replicas: 1 })).toMatchObject(
      refusal(/Did you mean "web"/),
    );

    const containers = [
      {
        name: "app",
        env: [
          { name: "A", value: "1" },
          { name: "A", value: "2" },
        ],
      },
    ];
    const twice = await patch([
      { op: "add", path: "/spec/template/spec/containers/0/env", value: containers[0].env },
    ]);
    expect(twice.preview.notes).toEqual([expect.stringMatching(/^The cluster warns: .*"A"/)]);
    const before = (await shop.get(PATH)).spec;
    const text = "spec: { template: { spec: { containers: [{ name: side, image: proxy }] } } }";
    await undo(await change("kube.patch", { ...WEB, patch: text }));
    expect((await shop.get(PATH)).spec).toEqual(before);
    await expect
      .poll(() => propose("kube.scale", { ...WEB, replicas: 11 }), { interval: 200 })
      .toMatchObject(refusal(/Ten is plenty/));
  });

  test("what admission stamps on each write makes no card stale", async () => {
    const { shop, propose, approve, undo } = await setUp();
    await shop.deploy("web");
    let now = Date.now();
    const webhook = await serve(async (asked, answer) => {
      const { request: review, ...rest } = await json(asked);
      const stamps = { at: new Date(now).toISOString(), unix: `${Math.floor(now / 1000)}` };
      const value = { ...review.object.metadata.annotations, ...stamps, id: review.uid };
      const patch = btoa(JSON.stringify([{ op: "add", path: "/metadata/annotations", value }]));
      const response = { uid: review.uid, allowed: true, patchType: "JSONPatch", patch };
      answer.setHeader("content-type", "application/json");
      answer.end(JSON.stringify({ ...rest, response }));
    });
    const hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
    const caBundle = readFileSync(cluster.certificate.cert, "base64");
    const rule = { apiGroups: ["apps"], apiVersions: ["v1"], resources: ["deployments"] };
    await cluster.api("POST", hooks, {
      metadata: { name: "stamp" },
      webhooks: [
        {
          ...{ name: "stamp.example.com", sideEffects: "None", admissionReviewVersions: ["v1"] },
          clientConfig: { url: webhook.address, caBundle },
          namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": shop.name } },
          rules: [{ ...rule, operations: ["UPDATE"] }],
        },
      ],
    });
    onTestFinished(() => cluster.api("DELETE", `${hooks}/stamp`));
    await eventually(async () => (await shop.patch(PATH, {})).metadata.annotations.id);

    now += 2000;
    const card = await propose("kube.scale", { ...WEB, replicas: 3 });
    now += 2000;
    await approve(card);
    expect(card.preview.summary).toMatch(/\(replicas: 2 → 3\)$/);
    now += 2000;
    await undo(card);
    now += 2000;
    expect(await propose("kube.scale", { ...WEB, replicas: 2 })).toMatchObject({
      kind: "answered",
    });

    now += 2000;
    const first = await propose("kube.rollback", WEB);
    const second = await propose("kube.scale", { ...WEB, replicas: 1 }, [first]);
    expect(await second.check()).toBeUndefined();
    for (const step of [first, second])
      expect(await step.run()).toMatchObject({ kind: "succeeded" });
    const own = new Date(now + 5).toISOString();
    const timed = await propose("kube.patch", {
      ...WEB,
      patch: { metadata: { annotations: { own } } },
    });
    expect(timed.preview.changes[0].after).toContain(`own: "${own}"`);
  });

  test("a controller's write during a preview is not taken for a part of the change", async () => {
    let meanwhile;
    const proxy = await serve(async (asked, answer) => {
      if (asked.url.includes("dryRun")) await meanwhile?.();
      forward(asked, answer);
    });
    const { shop, propose, approve } = await setUp({ server: proxy.address });
    await shop.create(configMap("flags", { a: "1" }));
    meanwhile = async () => {
      meanwhile = undefined;
      const annotations = { [LAST_APPLIED]: "{}" };
      await shop.patch("configmaps/flags", { metadata: { annotations }, data: { b: "2" } });
    };
    const patch = { data: { a: "3" } };
    const card = await approve(await propose("kube.patch", { kind: "cm", name: "flags", patch }));
    expect(linesOf(card)).toEqual(['-a: "1"', '+a: "3"']);
  });

  test("scaling down shows the volumes that a StatefulSet would delete, and has no Undo", async () => {
    const { shop, propose } = await setUp();
    const spec = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } };
    const db = { kind: "StatefulSet", name: "db" };
    await shop.create(
      workload("db", {
        ...{ kind: db.kind, replicas: 3, podManagementPolicy: "Parallel" },
        volumeClaimTemplates: [{ metadata: { name: "data" }, spec }],
      }),
    );
    await expect.poll(() => shop.pods("db")).toHaveLength(3);
    const namesOf = ({ preview }) => preview.changes.map(({ target }) => target.split("/")[3]);
    expect(namesOf(await propose("kube.scale", { ...db, replicas: 1 }))).toEqual(["db"]);

    const persistentVolumeClaimRetentionPolicy = { whenScaled: "Delete" };
    await shop.patch("statefulsets/db", { spec: { persistentVolumeClaimRetentionPolicy } });
    const card = await propose("kube.scale", { ...db, replicas: 1 });
    expect(namesOf(card)).toEqual(["db", "data-db-1", "data-db-2"]);
    expect(card.preview.notes.join()).toContain("data of PersistentVolumeClaim data-db-2 is lost");
    expect(card.preview.irreversible).toMatch(/volume's data/);
    expect(await card.check()).toBeUndefined();
    const shifted = await propose("kube.patch", {
      ...db,
      patch: { spec: { ordinals: { start: 1 } } },
    });
    expect(namesOf(shifted)).toEqual(["db", "data-db-0"]);
    expect(namesOf(await propose("kube.scale", { ...db, replicas: 4 }))).toEqual(["db"]);
  });

  test("an extension's own server, which may ignore a dry run, is read and never tried", async () => {
    const { shop, propose, read } = await setUp({ user: "admin" });
    const [group, apiVersion] = ["extension.example.com", "extension.example.com/v1"];
    const methods = new Set();
    const extension = await serve(({ url, method }, answer) => {
      methods.add(method);
      const verbs = ["get", "patch", "delete"];
      const resources = [{ name: "gadgets", kind: "Gadget", namespaced: true, verbs }];
      const list = {
        kind: "APIResourceList",
        apiVersion: "v1",
        groupVersion: apiVersion,
        resources,
      };
      const gadget = { apiVersion, kind: "Gadget", metadata: { name: "g", uid: "1" } };
      answer.writeHead(url.includes(apiVersion) ? 200 : 404, {
        "content-type": "application/json",
      });
      answer.end(JSON.stringify(url.includes("gadgets") ? gadget : list));
    });
    const spec = { type: "ExternalName", externalName: "localhost" };
    await shop.create({ kind: "Service", metadata: { name: "extension" }, spec });
    const services = "/apis/apiregistration.k8s.io/v1/apiservices";
    await cluster.api("POST", services, {
      metadata: { name: `v1.${group}` },
      spec: {
        ...{ group, version: "v1", groupPriorityMinimum: 1, versionPriority: 1 },
        service: { namespace: shop.name, name: "extension", port: extension.port },
        insecureSkipTLSVerify: true,
      },
    });
    onTestFinished(() => cluster.api("DELETE", `${services}/v1.${group}`));
    const gadget = { kind: "Gadget", name: "g" };
    await expect.poll(() => read("kube.get", gadget)).toMatchObject({ kind: "Gadget" });
    const refused = await propose("kube.delete", gadget);
    expect([...methods]).toEqual(["GET"]);
    expect(refused).toMatchObject(refusal(/may not know dry runs/));
  });

  test("a custom kind is patched whole, and its long numbers and open status are kept safe", async () => {
    const { shop, propose, change, read } = await setUp({ user: "admin" });
    const schema = {
      openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
    };
    await cluster.api("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
      metadata: { name: "widgets.example.com" },
      spec: {
        ...{
          group: "example.com",
          scope: "Namespaced",
          names: { kind: "Widget", plural: "widgets" },
        },
        versions: [{ name: "v1", served: true, storage: true, schema }],
      },
    });
    const spec = { size: 1, id: 2 ** 62 };
    const widget = { apiVersion: "example.com/v1", kind: "Widget", metadata: { name: "w" }, spec };
    await eventually(() => shop.create(widget).catch(() => false));
    const named = { kind: "widgets", name: "w" };
    await expect.poll(() => propose("kube.delete", named)).toMatchObject({ kind: "previewed" });
    const card = await change("kube.patch", { ...named, patch: { spec: { size: 2 } } });
    expect(card.preview.changes[0].target).toBe(`kube:prod/${shop.name}/Widget/w`);
    expect((await read("kube.get", named)).spec).toEqual({ size: 2, id: `⟨number ${spec.id}⟩` });
    expect((await propose("kube.delete", named)).preview.irreversible).toMatch(/number/);
    const status = await propose("kube.patch", { ...named, patch: { status: { ok: true } } });
    expect(status).toMatchObject(refusal(/status of Widget w/));
  });

  test("a deletion shows what goes with it, and is stale if more would", async () => {
    const { shop, propose, approve, undo } = await setUp();
    await shop.deploy("web", { images: ["shop/web:1"] });
    await shop.finishRollout(PATH);
    const card = await propose("kube.delete", WEB);
    expect(card.preview.notes[0]).toBe("It also deletes 1 ReplicaSet and 2 Pods.");
    expect(card.preview.notes[1]).toMatch(/^Sayso cannot list/);
    const kinds = card.preview.changes.map(({ target }) => target.split("/")[2]);
    expect(kinds).toEqual(["Deployment", "ReplicaSet", "Pod", "Pod"]);
    const { metadata } = await shop.get(PATH);
    expect(metadata.deletionTimestamp).toBeUndefined();

    const ownerReferences = [{ apiVersion: "apps/v1", ...WEB, uid: metadata.uid }];
    await shop.create(configMap("owned", {}, { ownerReferences }));
    expect(await card.check()).toBeDefined();
    expect((await propose("kube.delete", WEB)).preview.irreversible).toMatch(/1 ConfigMap/);
    await shop.remove("configmaps/owned");
    const { rules } = await shop.get("roles/sayso");
    await shop.patch("roles/sayso", {
      rules: rules.filter(({ apiGroups }) => apiGroups[0] !== "batch"),
    });
    await expect.poll(card.check).toBeDefined();
    await shop.patch("roles/sayso", { rules });
    await expect.poll(card.check).toBeUndefined();
    await shop.remove(`pods/${(await shop.pods("web"))[0].metadata.name}`);
    await approve(card);
    await expect.poll(() => shop.pods("web")).toEqual([]);
    expect(await card.recover()).toBe("happened");
    await undo(card);
    expect(imageOf(await shop.get(PATH))).toBe("shop/web:1");
  });

  test("not even an admin's login leads out of the namespaces", async () => {
    const { shop, perform, propose, folder } = await setUp({ user: "admin" });
    const other = await cluster.namespace();
    await other.create(configMap("theirs", { a: "b" }));
    const foreign = configMap("theirs", { a: "c" }, { namespace: other.name });
    const upward = `../../${other.name}/configmaps/theirs`;
    const namespace = { apiVersion: "v1", kind: "Namespace", metadata: { name: shop.name } };
    for (const [action, input, words] of [
      ["kube.get", { namespace: other.name }, /works only in the namespace shop-/],
      ["kube.get", { kind: "nodes" }, /belongs to the whole cluster/],
      ["kube.delete", { kind: "ns", name: shop.name }, /belongs to the whole cluster/],
      ["kube.get", { kind: "cm", name: upward }, /must be a name alone/],
      ["kube.get", { kind: "cm", name: ".." }, /must be a name alone/],
      ["kube.logs", { name: "a%2Fexec" }, /must be a name alone/],
      ["kube.get", { kind: "../nodes" }, /must be a kind alone/],
      ["kube.apply", { manifest: foreign }, /names the namespace/],
      [
        "kube.apply",
        { manifest: { kind: "List", items: [configMap("a"), foreign] } },
        /names the namespace/,
      ],
      ["kube.apply", { manifest: { kind: "List", items: [namespace] } }, /whole cluster/],
      ["kube.apply", { manifest: configMap(upward) }, /not the name of an object/],
      [
        "kube.apply",
        { manifest: { ...configMap("a"), apiVersion: "v1/../v1" } },
        /has no ConfigMap in/,
      ],
    ])
      expect(await perform(action, input), JSON.stringify(input)).toMatchObject(refusal(words));

    await shop.create(configMap("theirs"));
    const moved = { kind: "cm", name: "theirs", patch: { metadata: { namespace: other.name } } };
    expect(await propose("kube.patch", moved)).toMatchObject(refusal(/namespace/));
    const kubernetes = {
      prod: { kubeconfig: `${folder}/kubeconfig`, namespaces: [shop.name] },
      test: { kubeconfig: `${folder}/kubeconfig`, namespaces: [other.name] },
    };
    const two = await setUpActions({ kubernetes });
    const crossed = await two.perform("kube.get", { cluster: "prod", namespace: other.name });
    expect(crossed).toMatchObject(refusal(/out of bounds/));
  });

  test("a Secret's values are in no read, preview or error", async () => {
    const { shop, propose, perform, change, undo } = await setUp({ user: "admin" });
    await shop.create(secret);
    const db = { kind: "secret", name: "db" };
    const patch = (body) => propose("kube.patch", { ...db, patch: body });
    const labelled = await change("kube.patch", {
      ...db,
      patch: { metadata: { annotations: { a: "b" } } },
    });
    expect(linesOf(labelled)).toEqual(["+a: b"]);
    await undo(labelled);
    const [removal, deletion] = [
      await patch({ data: { old: null } }),
      await propose("kube.delete", db),
    ];
    expect(linesOf(removal)).toEqual(["-old: ⟨hidden⟩"]);
    for (const { preview } of [removal, deletion]) expect(preview.irreversible).toMatch(/no copy/);
    const errors = [await patch({ typo: 1 }), await patch({ immutable: "x" })];
    for (const error of errors) expect(error).toMatchObject(refusal(/left out/));
    const reads = [await perform("kube.get", db), await perform("kube.get", { kind: "secrets" })];
    expect(reads[0].output.data).toEqual({ password: "⟨hidden⟩", old: "⟨hidden⟩" });
    expect(JSON.stringify([labelled, removal, deletion, errors, reads])).not.toMatch(
      new RegExp(`${PASSWORD}|${ENCODED}|hidden \\w`),
    );
    await shop.patch("secrets/db", { stringData: { password: "another" } });
    expect(await deletion.check()).toBeDefined();
  });

  test("lists, events and logs are bounded, and a log's Secrets are masked", async () => {
    const { shop, read, perform } = await setUp({ user: "admin" });
    await shop.create(secret);
    const web = workload("web", { replicas: 4 });
    web.spec.template.spec.nodeName = "node";
    web.spec.template.spec.containers[0].envFrom = [{ secretRef: { name: "db" } }];
    await shop.create(web);
    await shop.deploy("web-api", { images: ["shop/api:1"] });
    await shop.finishRollout(PATH);
    await shop.setPods("web", { waiting: "CrashLoopBackOff" });
    expect(await read("kube.get")).toMatch(
      /deployments\nNAME +READY[\s\S]+pods\n[\s\S]+CrashLoopBackOff/,
    );
    expect(await read("kube.get", { kind: "po", selector: "app=none" })).toMatch(/There is no Pod/);
    await expect
      .poll(() => read("kube.events", WEB))
      .toMatch(/ReplicaSet web-\w+: SuccessfulCreate/);
    expect(await read("kube.events", WEB)).not.toContain("web-api");

    const names = (await shop.pods("web")).map(({ metadata }) => metadata.name);
    const noise = Array.from({ length: 3000 }, (_one, at) => `line ${at} ${"x".repeat(100)}`);
    for (const name of names) shop.setLog(name, [...noise, `login with ${PASSWORD} failed`]);
    const last = "login with ⟨secret db/password⟩ failed";
    expect(await read("kube.logs", { name: names[0], lines: 1 })).toBe(
      `== ${names[0]}, container app (CrashLoopBackOff)\n${last}`,
    );
    await shop.patch(`pods/${names[0]}/status`, { status: { message: PASSWORD } });
    expect((await read("kube.get", { kind: "Pod", name: names[0] })).status.message).toBe(
      "⟨secret db/password⟩",
    );
    await shop.create({
      ...{ kind: "Event", metadata: { name: "probe" }, message: `Probe failed: ${PASSWORD}` },
      involvedObject: { kind: "Pod", name: names[0], namespace: shop.name },
    });
    expect(await read("kube.events")).toContain("Probe failed: ⟨secret db/password⟩");
    const all = await read("kube.logs", { ...WEB, lines: 2000 });
    expect(all.length).toBeLessThan(37_000);
    expect(all.split(last)).toHaveLength(4);
    expect(all).toContain("These are 3 of 4 pods");
    expect(await perform("kube.logs", { ...WEB, container: "ap" })).toMatchObject(refusal(/"app"/));

    await Promise.all(noise.slice(0, 201).map((_one, at) => shop.create(configMap(`c${at}`))));
    const list = (await read("kube.get", { kind: "cm" })).split("\n");
    expect([list.length, list.at(-1)]).toEqual([202, expect.stringContaining("first 200")]);
  });

  test.each([false, true])(
    "what a pod prints is shown without its Secrets only on request (%s)",
    async (showUnmasked) => {
      const { shop, read, perform } = await setUp({ showUnmasked });
      await shop.create(secret);
      const { rules } = await shop.get("roles/sayso");
      await shop.patch("roles/sayso", {
        rules: rules.filter(({ resources }) => !resources.includes("secrets")),
      });
      await expect
        .poll(async () => (await perform("kube.get", { kind: "Secret", name: "db" })).kind)
        .not.toBe("succeeded");
      const containers = [{ name: "app", image: "web", envFrom: [{ secretRef: { name: "db" } }] }];
      const pod = { kind: "Pod", name: "one" };
      await shop.create({
        ...{ kind: "Pod", metadata: { name: "one" } },
        spec: { nodeName: "node", containers },
      });
      shop.setLog("one", [PASSWORD]);
      await shop.patch("pods/one/status", { status: { message: PASSWORD } });
      await shop.create({
        ...{ kind: "Event", metadata: { name: "probe" }, message: PASSWORD },
        involvedObject: { ...pod, namespace: shop.name },
      });
      const answers = [perform("kube.logs", pod), read("kube.get", pod), read("kube.events")];
      for (const answer of await Promise.all(answers)) {
        const text = JSON.stringify(answer);
        expect(text.includes(PASSWORD), text).toBe(showUnmasked);
        expect(text.includes("may not get the Secret db"), text).toBe(!showUnmasked);
      }
    },
  );

  test("a write whose answer is lost is uncertain, and is then found to have happened", async () => {
    const proxy = await serve((asked, answer) => {
      const isLost = asked.method === "PATCH" && !asked.url.includes("dryRun");
      forward(asked, answer, { answered: () => isLost && asked.socket.destroy() });
    });
    const { shop, propose, folder } = await setUp({ server: proxy.address });
    await shop.create(configMap("flags", { beta: "off" }));
    const card = await propose("kube.patch", {
      kind: "cm",
      name: "flags",
      patch: { data: { beta: "on" } },
    });
    expect(await card.recover()).toBe("unknown");
    expect(await card.run()).toMatchObject({ kind: "interrupted" });
    await shop.patch("configmaps/flags", { data: { later: "edit" } });
    expect(await card.recover()).toBe("happened");

    const next = await propose("kube.delete", { kind: "cm", name: "flags" });
    expect(await next.check()).toBeUndefined();
    writeInto(folder, "kubeconfig", cluster.kubeconfig());
    expect(await next.check()).toBeDefined();
  });

  test("a check says why a rollout is not healthy", async () => {
    const { shop, change, runner } = await setUp();
    const requester = { person: "p1", account: "slack:U0OLGA", name: "Olga" };
    function look({ action, preview }, elapsed = 60_000) {
      const step = { action, input: preview.input, requester, origin: { kind: "command" } };
      const ran = { output: null, elapsed };
      return runner.verify({ ...step, approved: preview }, ran, AbortSignal.timeout(30_000));
    }
    const comesTo = (card, status, detail) =>
      expect.poll(() => look(card)).toEqual({ status, detail: expect.stringMatching(detail) });

    const web = workload("web", { replicas: 2, progressDeadlineSeconds: 1 });
    const made = await change("kube.apply", { manifest: web });
    await comesTo(made, "unhealthy", /^0 of 2 pods are ready\. .* no progress for 1 s/);
    expect(await look(made, 0)).toMatchObject({ status: "pending" });
    const patch = (body) => change("kube.patch", { ...WEB, patch: body });
    expect((await patch({ metadata: { labels: { a: "b" } } })).preview.verifyWithin).toBeFalsy();
    await shop.setImage(PATH, "shop/web:2");
    await comesTo(made, "unhealthy", /changed it again/);

    const db = await change("kube.apply", {
      manifest: workload("db", { kind: "StatefulSet", replicas: 1 }),
    });
    await expect.poll(() => shop.pods("db")).toHaveLength(1);
    await shop.setPods("db", { waiting: "ImagePullBackOff" });
    await comesTo(db, "pending", /^0 of 1 pod is ready\. 1 pod: ImagePullBackOff\.$/);
    await shop.setPods("db");
    await comesTo(db, "healthy", /^1 of 1 pod is ready\.$/);
    const named = { kind: "sts", name: "db" };
    const updateStrategy = { type: "OnDelete", rollingUpdate: null };
    await change("kube.patch", { ...named, patch: { spec: { updateStrategy } } });
    await comesTo(await change("kube.restart", named), "healthy", /leaves 1 pod as before\.$/);

    const agent = await change("kube.apply", {
      manifest: workload("agent", { kind: "DaemonSet" }),
    });
    await comesTo(agent, "pending", /^0 of 1 pod is ready/);
    await shop.setPods("agent");
    await comesTo(agent, "healthy", /^1 of 1 pod/);

    await shop.create(configMap("held", {}, { finalizers: ["example.com/hold"] }));
    const held = await change("kube.delete", { kind: "cm", name: "held" });
    await comesTo(held, "pending", /finalizers example\.com\/hold/);
    await shop.patch("configmaps/held", { metadata: { finalizers: null } });
    await comesTo(held, "healthy", /gone/);
  });

  async function setUpTeamWith({ user = "sayso", rules = [], ...options } = {}) {
    const shop = await cluster.namespace();
    const kubernetes = { prod: { kubeconfig: "kubeconfig", namespaces: [shop.name] } };
    const project = () => ({ kubernetes, policy: { rules } });
    const team = await setUpTeam({ start: false, project, ...options });
    writeInto(team.folder, "kubeconfig", cluster.kubeconfig(user));
    team.model.respondWith(() => "Noted.");
    const run = (words) =>
      team.cardAfter(() => team.chat.say({ from: "olga", text: `/run ${words}` }));
    return { team, shop, run };
  }

  test.skipIf(!hasPostgres)(
    "a gateway and an executor roll back, check and undo, and keep no Secret",
    async () => {
      const when = 'changes.targets.exists(t, t.glob("kube:prod/*/Pod/*"))';
      const rules = [{ id: "pods", when, effect: "deny", message: "Pods must stay." }];
      const { team, shop, run } = await setUpTeamWith({
        user: "admin",
        rules,
        database: "postgres",
      });
      const { chat, model } = team;
      await Promise.all([
        shop.deploy("web"),
        shop.create(secret),
        shop.create(configMap("flags", { a: "b" })),
      ]);
      await team.start({ only: "gateway" });
      const [config, env] = [`${team.folder}/sayso.yaml`, { PORT: "0", ...team.database.env }];
      const logTo = { write: (line) => team.logs.push(line) };
      onTestFinished((await start({ config, env, logTo, only: "executor" })).stop);
      await expect
        .poll(async () => JSON.stringify(await team.shell(["actions"])))
        .toContain("kube.get");

      await shop.patch(PATH, {
        metadata: { annotations: { "kubernetes.io/change-cause": "1.5" } },
      });
      await shop.finishRollout(PATH);
      const card = await team.ask("olga", call("kube_rollback", WEB));
      expect(card.text).toContain("image: 1.5.0 → 1.4.2");
      await chat.click("ada", card, "Approve");
      await team.becomes(card, "Applied, checking");
      await shop.finishRollout(PATH);
      await team.becomes(card, "2 of 2 pods are ready.");
      await team.becomes(card, "it is healthy");
      const undo = await team.cardAfter(() => chat.click("olga", card, "Undo"));
      expect(undo.text).toContain("image: 1.4.2 → 1.5.0");

      const deletion = await run("kube.delete kind=cm name=flags");
      await chat.click("ada", deletion, "Approve");
      await team.becomes(deletion, "Done");
      await chat.click(
        "ada",
        await team.cardAfter(() => chat.click("olga", deletion, "Undo")),
        "Approve",
      );
      await expect.poll(() => shop.get("configmaps/flags")).toMatchObject({ data: { a: "b" } });
      expect(
        JSON.stringify(await team.shell(["run", "kube.delete", "kind=deploy", "name=web"])),
      ).toContain("Pods must stay.");

      const manifest = JSON.stringify(secret);
      await chat.say({ from: "olga", text: `please apply ${manifest}` });
      await team.whispered("olga", "does not set a Secret's values");
      expect(await team.shell(["run", "kube.apply", `manifest=${manifest}`])).toMatchObject([
        { status: "denied" },
      ]);
      model.script(call("kube_get", { kind: "Secret", name: "db" }));
      const gone = await team.ask("olga", call("kube_delete", { kind: "Secret", name: "db" }));
      await chat.click("ada", gone, "Approve");
      await team.becomes(gone, "Done");
      const tables = ["audit_events", "intents", "inbox", "transcript", "cards", "outbox"];
      const rows = await Promise.all(
        tables.map((name) => team.database.query(`select * from ${name}`)),
      );
      const everything = JSON.stringify([
        rows,
        chat.posts.map(({ text }) => text),
        model.requests,
        team.logs,
      ]);
      expect(everything).toContain("password: ⟨hidden⟩");
      expect(everything).not.toMatch(new RegExp(`${PASSWORD}|${ENCODED}`));
    },
  );

  test.skipIf(!hasPostgres).each([
    ["after", 'set "checkpoint"'],
    ["before", "intent.succeeded"],
  ])("a restart is made once although Sayso is killed %s the commit of %s", async (when, at) => {
    const { team, shop, run } = await setUpTeamWith({ platform: "slack" });
    await shop.deploy("web", { images: ["shop/web:1"] });
    const env = { CRASH_AT: JSON.stringify({ when, at, following: "vote.cast" }) };
    const doomed = await team.spawn({ preload: ["crash-at-commit.mjs"], env });
    const card = await run("kube.restart kind=deploy name=web");
    await team.chat.click("ada", card, "Approve");
    await eventually(() => doomed.child.signalCode);
    expect((await shop.get(PATH)).metadata.generation).toBe(when === "after" ? 1 : 2);
    await team.hurryRecovery();
    await team.start();
    await team.becomes(card, "Applied, checking");
    expect((await shop.get(PATH)).metadata.generation).toBe(2);
  });

  test("Sayso logs in from a pod, with a client certificate, and through a proxy", async () => {
    const { shop, folder, read } = await setUp();
    await shop.create(configMap("flags", { a: "b" }));
    const flags = { kind: "cm", name: "flags" };
    async function works({ perform }, value) {
      const patched = await perform("kube.patch", { ...flags, patch: { data: { a: value } } });
      expect(patched).toMatchObject({ kind: "succeeded" });
      expect((await read("kube.get", flags)).data).toEqual({ a: value });
    }
    function using(kubeconfig) {
      const kubernetes = { prod: { kubeconfig: "kubeconfig", namespaces: [shop.name] } };
      return setUpActions({ kubernetes }, { files: { kubeconfig } });
    }

    const account = "var/run/secrets/kubernetes.io/serviceaccount";
    writeInto(folder, `${account}/token`, TOKENS.sayso);
    writeInto(folder, `${account}/ca.crt`, readFileSync(cluster.certificate.cert, "utf8"));
    const { loadFromCluster } = KubeConfig.prototype;
    const rooted = vi.spyOn(KubeConfig.prototype, "loadFromCluster");
    rooted.mockImplementation(function () {
      loadFromCluster.call(this, folder);
    });
    vi.stubEnv("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    vi.stubEnv("KUBERNETES_SERVICE_PORT", new URL(cluster.server).port);
    onTestFinished(() => void [rooted.mockRestore(), vi.unstubAllEnvs()]);
    const prod = { inCluster: true, namespaces: [shop.name] };
    await works(await setUpActions({ kubernetes: { prod } }), "pod");

    const own = makeCertificate(scratchFolder(), "client");
    const headers = { authorization: `Bearer ${TOKENS.sayso}` };
    const front = await serve((asked, answer) => forward(asked, answer, { headers }), {
      requestCert: true,
      ca: readFileSync(own.cert),
    });
    const behind = (login) =>
      cluster.kubeconfig("sayso", front.address).replace(/token: .*/, login);
    await works(
      await using(behind(`{ client-certificate: ${own.cert}, client-key: ${own.key} }`)),
      "file",
    );
    const [clientCertificateData, clientKeyData] = [own.cert, own.key].map((file) =>
      readFileSync(file, "utf8"),
    );
    const credential = JSON.stringify({ status: { clientCertificateData, clientKeyData } });
    const exec = JSON.stringify({ command: "printf", args: ["%s", credential] });
    await works(await using(behind(`exec: ${exec}`)), "plugin");

    const tunnels = new Set();
    const proxy = createPlainServer().on("connect", ({ url }, socket) => {
      tunnels.add(`https://${url}`);
      const onward = connect(new URL(cluster.server).port, "127.0.0.1");
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket
        .on("error", () => {})
        .pipe(onward.on("error", () => {}))
        .pipe(socket);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    const line = `proxy-url: http://127.0.0.1:${proxy.address().port}`;
    await works(
      await using(cluster.kubeconfig().replace(/( +)server: .*/, `$&\n$1${line}`)),
      "proxy",
    );
    expect([...tunnels]).toEqual([cluster.server]);
  });

  test("a login plugin runs once, runs again when its token is refused, and is never quoted", async () => {
    const { folder, runner } = await setUp();
    // One runner, as in a running Sayso, so that the login is kept between calls.
    async function get() {
      const step = { action: "kube.get", input: {}, origin: { kind: "command" } };
      const signal = AbortSignal.timeout(30_000);
      const { preview } = await runner.preview(step, [], signal);
      return runner.run({ ...step, approved: preview }, { signal });
    }
    const runs = () => readFileSync(`${folder}/runs`, "utf8").trim().split("\n");
    function plugin(script) {
      const exec = {
        apiVersion: "client.authentication.k8s.io/v1",
        command: "sh",
        args: ["-c", script],
      };
      const login = () => `exec: ${JSON.stringify(exec)}`;
      writeInto(folder, "kubeconfig", cluster.kubeconfig().replace(/token: .*/, login));
    }
    vi.stubEnv("SAYSO_OWN", "ours");
    onTestFinished(() => void vi.unstubAllEnvs());
    const give = (status) => writeInto(folder, "credential", JSON.stringify({ status }));
    plugin(`echo "$SAYSO_OWN$KUBERNETES_EXEC_INFO" >> ${folder}/runs; cat ${folder}/credential`);
    give({ token: "revoked", expirationTimestamp: "2999-01-01T00:00:00Z" });
    expect(await get()).toMatchObject(refusal(/does not accept Sayso's login/));
    give({ token: TOKENS.sayso });
    expect(await get()).toMatchObject({ kind: "succeeded" });
    const count = runs().length;
    await get();
    expect(runs()).toHaveLength(count);
    expect(JSON.parse(runs()[0])).toMatchObject({
      kind: "ExecCredential",
      spec: { interactive: false },
    });

    plugin("echo private");
    expect((await get()).message).toMatch(/^[^"]*printed no credential[^"]*$/);
    plugin("echo private; read code || echo Sign in first >&2; exit 3");
    expect((await get()).message).toMatch(/exited with code 3\. Sign in first$/);
  });

  test("a request that a busy server turns away is sent again", async () => {
    let count = 0;
    const proxy = await serve((asked, answer) => {
      const isWrite = asked.method === "PATCH" && !asked.url.includes("dryRun");
      if ((isWrite || count === 0) && count++ < 2)
        answer.writeHead(429, { "retry-after": 0 }).end();
      else forward(asked, answer);
    });
    const { shop, change } = await setUp({ server: proxy.address });
    await shop.create(configMap("flags"));
    await change("kube.patch", { kind: "cm", name: "flags", patch: { data: { a: "b" } } });
    expect(count).toBe(3);
  });

  test("doctor checks the login and the rights", async () => {
    const { shop, doctor, folder, perform } = await setUp();
    async function findings(kubeconfig) {
      writeInto(folder, "kubeconfig", kubeconfig);
      return (await doctor()).map(({ level, message }) => `${level}: ${message}`).join("\n");
    }
    writeInto(folder, "login", `${TOKENS.sayso}\n`);
    const byFile = cluster.kubeconfig().replace(/token: .*/, "tokenFile: login");
    expect(await findings(byFile)).toMatch(/^ok: Connected.*\nok: Sayso has the rights[^\n]*$/);
    const credential = JSON.stringify({ status: { token: TOKENS.admin } });
    const exec = JSON.stringify({ command: "echo", args: [credential] });
    const byPlugin = cluster.kubeconfig().replace(/token: .*/, `exec: ${exec}`);
    expect(await findings(byPlugin)).toMatch(/warning: .*may change every namespace/);
    expect(await findings(cluster.kubeconfig("nobody"))).toMatch(/problem: Sayso has no rights/);
    expect(await perform("kube.get", {})).toMatchObject(refusal(/cannot list resource "pods"/));
    const expired = cluster.kubeconfig().replace(TOKENS.sayso, "expired");
    expect(await findings(expired)).toMatch(/^problem: .*does not accept Sayso's login/);

    const rules = [
      { apiGroups: ["", "apps"], resources: ["*"], verbs: ["get", "list", "create", "delete"] },
    ];
    await shop.patch("roles/sayso", { rules });
    await expect
      .poll(() => findings(cluster.kubeconfig()))
      .toMatch(/warning: .*may not patch deployments/);
  });
});

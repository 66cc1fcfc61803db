import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { expect } from "vitest";

export const RAISE = {
  action: "files.edit",
  input: { path: "app.yaml", old: "timeout: 30", new: "timeout: 60" },
};
export const READ = { action: "files.read", input: { path: "app.yaml" } };
export const flag = (name) => ({ action: "flags.set", input: { flag: name } });

const SECRET = /sayso_\w{52}/;

/** A client with a token that this admin made in chat. */
export async function clientOf(team, name, { role = "operator", by = "ada", time = "30d" } = {}) {
  await team.chat.slash(by, `tokens create ${name} --role ${role} --for ${time}`);
  const whisper = await team.whispered(by, `Created the API token ${name}.`);
  return clientWith(team, SECRET.exec(whisper)?.[0]);
}

/** Every response that it gets is checked against the OpenAPI document. */
export function clientWith(team, token) {
  async function send(method, path, { headers = {}, url = team.url, ...init } = {}) {
    const response = await fetch(`${url}/api/v1/${path}`, {
      method,
      headers: {
        authorization: `Bearer ${token}`,
        "content-type": "application/json",
        ...headers,
      },
      ...init,
    });
    const { status } = response;
    const body = await response.json();
    await checkAgainstDocument(url, { method, path, status, body });
    expect(response.headers.get("x-request-id")).toMatch(/^\w{12}$/);
    const refusal = status >= 400 ? `${status} ${body.error.code}` : undefined;
    return { status, body, refusal, headers: response.headers };
  }
  return {
    token,
    send,
    get: (path) => send("GET", path),
    post: (path, body, { key, url } = {}) =>
      send("POST", path, {
        body: JSON.stringify(body),
        url,
        headers: key ? { "idempotency-key": key } : {},
      }),
    ended: async (id) => (await send("GET", `intents/${id}?wait=20`)).body,
  };
}

const ajv = addFormats(new Ajv2020({ strict: false }));
let loaded;

async function loadDocument(url) {
  const text = await (await fetch(`${url}/api/v1/openapi.json`)).text();
  // The document leaves room for later fields. Here, one that it does not describe is a failure.
  const document = JSON.parse(text, (_key, value) =>
    value?.type === "object" && value.properties
      ? { additionalProperties: false, ...value }
      : value,
  );
  ajv.addSchema({ components: document.components }, "api");
  return document;
}

async function checkAgainstDocument(url, { method, path, status, body }) {
  loaded ??= loadDocument(url);
  const { paths } = await loaded;
  const template = `/${path.split("?")[0].replace(/^(intents|asks)\/.+/, "$1/{id}")}`;
  const { responses } = paths[template]?.[method.toLowerCase()] ?? paths["/actions"].get;
  const { schema } = responses[status < 400 ? status : "default"].content["application/json"];
  const validate = ajv.getSchema(`api${schema.$ref}`);
  validate(body);
  expect(validate.errors).toBeNull();
}

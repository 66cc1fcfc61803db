import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { SCOPES } from "../../../src/bots/slack/manifest.ts";
import type { Interfere, Write } from "../interference.ts";
import { createMethods } from "./methods.ts";
import { inspect, Refused } from "./requests.ts";
import { METHOD_SCOPES } from "./scopes.ts";
import { APP_TOKEN, BOT_TOKEN, nameOf, type Workspace } from "./workspace.ts";

const WRITES: Record<string, Write["verb"]> = { "chat.postMessage": "post", "chat.update": "edit" };
const MAKES_A_MESSAGE = ["chat.postMessage", "files.completeUploadExternal"];

/** Serves the Web API, upload URLs and response URLs, as for an app made from the manifest. */
export function serveWebApi(workspace: Workspace, interfere?: Interfere): RequestListener {
  const granted = (): string[] =>
    SCOPES.map(({ name }) => name).filter((name) => !workspace.withheldScopes.has(name));
  const methods = createMethods(workspace, granted);

  function answer(name: string, authorization: string | undefined, body: Buffer): object {
    const token = authorization?.replace(/^Bearer /, "");
    const method = methods[name];
    const failure = workspace.failures.get(name);
    if (!token) throw new Refused("not_authed");
    if (token !== BOT_TOKEN && token !== APP_TOKEN) throw new Refused("invalid_auth");
    if ((token === APP_TOKEN) !== (name === "apps.connections.open")) {
      throw new Refused("not_allowed_token_type");
    }
    const scopes = METHOD_SCOPES[name];
    if (!method || !scopes) {
      workspace.violations.push(`a call of ${name}, whose rules and scopes are not known here`);
      throw new Refused("unknown_method");
    }
    if (scopes.length > 0 && !scopes.some((scope) => granted().includes(scope))) {
      throw new Refused("missing_scope");
    }
    if (failure) throw new Refused(failure);
    return method(Object.fromEntries(new URLSearchParams(body.toString())));
  }

  async function call(
    name: string,
    request: IncomingMessage,
    body: Buffer,
    response: ServerResponse,
  ) {
    const { next } = workspace;
    workspace.calls.push(name);
    const verb = WRITES[name];
    const channel = nameOf(new URLSearchParams(body.toString()).get("channel") ?? "");
    const interference = verb && (await interfere?.({ verb, channel }));
    if (typeof interference === "object") {
      return response
        .writeHead(429, { "retry-after": interference.retryAfter })
        .end('{"ok":false}');
    }
    if (name === "chat.postMessage" && next.retryAfter !== undefined) {
      response.writeHead(429, { "retry-after": String(next.retryAfter) });
      next.retryAfter = undefined;
      return response.end('{"ok":false,"error":"ratelimited"}');
    }
    if (workspace.failures.get(name) === "ratelimited") {
      return response.writeHead(429, { "retry-after": "60" }).end('{"ok":false}');
    }
    const result = answer(name, request.headers.authorization, body);
    if (interference) return response.destroy();
    if (next.loseResponse && MAKES_A_MESSAGE.includes(name)) {
      next.loseResponse = false;
      return response.destroy();
    }
    response.setHeader("x-oauth-scopes", granted().join(","));
    return response.end(JSON.stringify({ ok: true, ...result }));
  }

  async function receiveFile(id: string, request: IncomingMessage, body: Buffer) {
    const headers = { "content-type": request.headers["content-type"] ?? "" };
    const file = (await new Response(body, { headers }).formData()).get("body");
    const upload = workspace.uploads.get(id);
    if (!upload || !(file instanceof Blob)) throw new Refused("file_not_found");
    if (file.size !== upload.length) workspace.violations.push("upload of another length");
    upload.text = Buffer.from(await file.arrayBuffer()).toString();
  }

  function respond(id: string, body: Buffer) {
    const url = workspace.responseUrls.get(id);
    if (!url || url.usesLeft-- <= 0) throw new Refused("used_url");
    const message = JSON.parse(body.toString());
    const { text } = inspect(workspace, message, "ephemeral");
    if (url.isClick && message.replace_original !== false) {
      workspace.violations.push("answer to a click that overwrites the card");
    } else if (message.response_type === "in_channel") {
      workspace.violations.push("private answer shown to the channel");
    } else {
      workspace.whispers.push({ user: url.user, thread: message.thread_ts, text });
    }
  }

  return async (request, response) => {
    const [, kind, name = ""] = (request.url ?? "").split("/");
    const body = await buffer(request).catch(() => undefined);
    // The sender was killed in mid-request.
    if (!body) return;
    response.setHeader("content-type", "application/json");
    try {
      if (kind === "api") return await call(name, request, body, response);
      if (kind === "upload") await receiveFile(name, request, body);
      else respond(name, body);
      response.end('{"ok":true}');
    } catch (error) {
      const isRefusal = error instanceof Refused;
      if (!isRefusal) workspace.violations.push(`unreadable request to ${request.url}: ${error}`);
      response.statusCode = kind === "api" ? 200 : 404;
      response.end(
        JSON.stringify({ ok: false, error: isRefusal ? error.message : "invalid_json" }),
      );
    }
  };
}

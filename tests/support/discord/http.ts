import type { IncomingMessage, RequestListener, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import type { Interfere, Write } from "../interference.ts";
import { recordPayload } from "../record.ts";
import { TOKEN, type World } from "./world.ts";

/** One of Discord's error responses. */
export class Refused extends Error {
  readonly status: number;
  readonly code: number;
  retryAfter?: number;

  constructor(status: number, code: number, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

/** A handler's answer that cuts the connection instead of responding. */
export const NO_RESPONSE = Symbol("no response");

export interface Call<Body = never> {
  params: Record<string, string>;
  query: URLSearchParams;
  body: Body;
  file?: { name: string; text: string };
}

/** Handlers by route, spelt as in Discord's schema. One that returns nothing answers 204. */
export type Routes = Record<string, (call: Call) => unknown>;

export function serve(world: World, routes: Routes, interfere?: Interfere): RequestListener {
  return async (request, response) => {
    // A killed client can leave its request unfinished.
    const bytes = await buffer(request).catch(() => undefined);
    if (!bytes) return;
    try {
      const write = writeIn(world, request);
      const interference = write && (await interfere?.(write));
      if (typeof interference === "object") {
        throw Object.assign(new Refused(429, 0, "You are being rate limited."), interference);
      }
      const answer = await dispatch(world, routes, request, bytes);
      if (answer === NO_RESPONSE || interference) response.destroy();
      else if (answer === undefined) response.writeHead(204).end();
      else sendJson(response, 200, answer);
    } catch (error) {
      if (error instanceof Refused) return sendRefusal(response, error);
      world.violations.push(`${request.method} ${request.url} could not be served: ${error}`);
      sendJson(response, 500, { code: 0, message: "500: Internal Server Error" });
    }
  };
}

function writeIn(world: World, { method, url = "" }: IncomingMessage): Write | undefined {
  const [, id = "", message] = /\/channels\/(\d+)\/messages(\/\d+)?$/.exec(url) ?? [];
  const channel = world.channels.get(id);
  if (!channel || method !== (message ? "PATCH" : "POST")) return undefined;
  return { verb: message ? "edit" : "post", channel: (channel.parent ?? channel).name };
}

async function dispatch(world: World, routes: Routes, request: IncomingMessage, bytes: Buffer) {
  const url = new URL(request.url ?? "", "http://127.0.0.1");
  const called = `${request.method} ${decodeURIComponent(url.pathname).replace("/api/v10", "")}`;
  for (const [route, handle] of Object.entries(routes)) {
    const match = new RegExp(`^${route.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`).exec(called);
    if (!match) continue;
    world.requests.push(route);
    // An interaction's routes carry its own token in place of the bot's.
    if (!route.includes("_token}") && request.headers.authorization !== `Bot ${TOKEN}`) {
      throw new Refused(401, 0, "401: Unauthorized");
    }
    if (world.broken.has(route)) throw new Refused(500, 0, "500: Internal Server Error");
    const { body, file } = await readBody(request, bytes);
    if (body !== undefined) recordPayload("discord", route, body);
    // Each handler declares the body that it expects, and checks it.
    return handle({
      params: { ...match.groups },
      query: url.searchParams,
      body: body as never,
      file,
    });
  }
  throw new Error("no such route");
}

async function readBody(request: IncomingMessage, bytes: Buffer): Promise<Partial<Call<unknown>>> {
  const type = request.headers["content-type"] ?? "";
  if (type.startsWith("application/json")) return { body: JSON.parse(bytes.toString()) };
  if (!type.startsWith("multipart/form-data")) return {};

  const form = await new Response(bytes, { headers: { "content-type": type } }).formData();
  const body = JSON.parse(`${form.get("payload_json") ?? "{}"}`);
  const upload = form.get("files[0]");
  if (!upload || typeof upload === "string") return { body };
  const text = Buffer.from(await upload.arrayBuffer()).toString();
  return { body, file: { name: upload.name, text } };
}

function sendRefusal(response: ServerResponse, { status, code, message, retryAfter }: Refused) {
  if (retryAfter !== undefined) response.setHeader("retry-after", retryAfter);
  sendJson(response, status, { code, message, retry_after: retryAfter });
}

function sendJson(response: ServerResponse, status: number, body: unknown) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { ModelApi } from "../../src/domain/transcript.ts";
import { type Answer, bodyFor } from "../agent/model/stand-in/answers.ts";
import { answerBy, type ProviderName, refusalBy } from "../agent/model/stand-in/providers.ts";
import { type RequestBody, type Seen, see } from "../agent/model/stand-in/requests.ts";
import { violationsIn } from "../agent/model/stand-in/rules.ts";
import { streamAnswer, streamEvents } from "../agent/model/stand-in/streams.ts";
import { recordPayload } from "./record.ts";

export type { Seen };

export type Reply =
  | string
  | Answer
  | { status: number; code?: string; message?: string; headers?: Record<string, string> }
  /** Sent as it is: a string as HTML, and anything else as JSON. */
  | { body: unknown; status?: number }
  /** A stream, whatever was asked for: an object is an event, and a string is sent as it is. */
  | { events: (object | string | Promise<unknown>)[] }
  /** Sends the answer, or half a sentence, but not its end: cuts the line, goes quiet or just ends. */
  | (Answer & { breakOff: "hang up" | "stall" | "end" });

const ROUTES = new Map<string, ModelApi>([
  ["POST /chat/completions", "chat"],
  ["POST /responses", "responses"],
]);

/**
 * A stand-in for a model server, on both APIs. It answers with the scripted replies in order, then
 * with the function. A request that a provider would refuse gets a 400 and uses up no reply. So
 * does one that `judge`, a real server, finds fault with.
 */
export async function startModel({ judge = undefined } = {}) {
  const requests: Seen[] = [];
  const violations: string[] = [];
  const scripted: Reply[] = [];
  let provider: ProviderName | undefined;
  let listModels: (() => unknown) | undefined;
  let respond: (seen: Seen) => Reply | Promise<Reply> = () => "Done.";

  async function serve(request: IncomingMessage, response: ServerResponse) {
    const path = request.url?.replace(/\?.*/, "") ?? "";
    const route = `${request.method} ${path.replace(/^\/v1/, "")}`;
    if (route === "GET /models" && listModels) return send(response, 200, await listModels());
    const api = path.startsWith("/v1/") ? ROUTES.get(route) : undefined;
    if (!api) return send(response, 404, { error: { message: `Invalid URL (${route})` } });

    // A body of another shape throws below, and is reported as a violation.
    const body = (await json(request)) as RequestBody;
    // Mistral is sent its own reasoning back, in parts that OpenAI's schema does not know.
    if (provider !== "Mistral") recordPayload("openai", route, body);
    const seen = { ...see(api, body, request), isJudged: judge !== undefined };
    requests.push(seen);
    const verdict = judge && (await judge(path, body));
    const broken = [...(verdict ? [verdict] : []), ...violationsIn(api, body)];
    if (broken.length > 0) return refuse(response, broken);
    const refusal = provider && refusalBy(provider, seen);
    const reply = refusal ?? scripted.shift() ?? (await respond(seen));
    await deliver(response, seen, provider ? inShapeOf(provider, seen, reply) : reply);
  }

  function refuse(response: ServerResponse, broken: string[]) {
    violations.push(...broken);
    if (response.headersSent) return void response.destroy();
    send(response, 400, { error: { type: "invalid_request_error", message: broken.join(" ") } });
  }

  const server = createServer((request, response) => {
    serve(request, response).catch((error: unknown) => {
      // A client that was killed while sending has broken no rule.
      if (request.complete) refuse(response, [`The stand-in could not answer: ${error}`]);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  // A server that listens on TCP has an address with a port.
  const { port } = server.address() as AddressInfo;

  return {
    env: { OPENAI_BASE_URL: `http://127.0.0.1:${port}/v1`, OPENAI_API_KEY: "sk-stand-in-key" },
    requests,
    violations,
    script(...replies: Reply[]) {
      scripted.push(...replies);
    },
    respondWith(answer: typeof respond) {
      respond = answer;
    },
    /** Forgets its requests, and how it was told to answer. */
    forget() {
      requests.length = 0;
      scripted.length = 0;
      respond = () => "Done.";
    },
    /** From now on it also refuses, and answers, as that server does. Such a refusal is no violation. */
    behaveAs(name: ProviderName) {
      provider = name;
    },
    /** Until this is called, the server has no `GET /models`. */
    listWith(answer: typeof listModels) {
      listModels = answer;
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}

function inShapeOf(provider: ProviderName, seen: Seen, reply: Reply): Reply {
  if (typeof reply === "string") return answerBy(provider, seen, { text: reply });
  const isAsItIs = "body" in reply || "events" in reply || "breakOff" in reply || "status" in reply;
  return isAsItIs ? reply : answerBy(provider, seen, reply);
}

async function deliver(response: ServerResponse, seen: Seen, reply: Reply): Promise<void> {
  if (typeof reply === "string") {
    await deliver(response, seen, { text: reply });
  } else if ("body" in reply) {
    send(response, reply.status ?? 200, reply.body);
  } else if ("events" in reply) {
    await streamEvents(response, reply.events);
    response.end();
  } else if ("breakOff" in reply) {
    await streamAnswer(response, seen, { text: "I was about to", ...reply }, { finish: false });
    if (reply.breakOff === "hang up") response.write("\n", () => response.destroy());
    if (reply.breakOff === "end") response.end();
  } else if ("status" in reply) {
    const { status, code = null, message = "Something went wrong.", headers = {} } = reply;
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    send(response, status, { error: { message, type: "error", param: null, code } });
  } else if (seen.body.stream) {
    await streamAnswer(response, seen, reply, { finish: true });
    response.end();
  } else {
    await Promise.all(reply.chunks ?? []);
    send(response, 200, bodyFor(seen, reply));
  }
}

function send(response: ServerResponse, status: number, body: unknown): void {
  const isPage = typeof body === "string";
  response.writeHead(status, { "content-type": isPage ? "text/html" : "application/json" });
  response.end(isPage ? body : JSON.stringify(body));
}

import { describe, expect, it } from "vitest";
import type { Reply } from "../../support/model.ts";
import { APIS, answered, hello, session } from "./session.ts";

const read = { name: "files_read", input: { path: "a" } };
const never = new Promise(() => {});

const chunk = (delta: object, finish?: string) => ({ choices: [{ delta, finish_reason: finish }] });
const event = (data: object) => `data: ${JSON.stringify(data)}`;

describe.each(APIS)("a stream over %s", (api) => {
  it("is heard while it is still coming", async () => {
    const heard: string[] = [];
    const { server, ask } = await session(api);
    const firstHeard = expect
      .poll(() => heard)
      .toEqual(["Good "])
      .then(() => {});
    server.script({ chunks: ["Good ", firstHeard, "morning."] });
    const result = await ask({ onText: (text) => heard.push(text) });
    expect(result).toMatchObject({ entry: { text: "Good morning." } });
    expect(heard).toEqual(["Good ", "Good morning."]);
  });

  it.each(["hang up", "end"] as const)(
    "gives nothing of an answer that breaks off (%s)",
    async (breakOff) => {
      const heard: string[] = [];
      const { ask } = await session(api, { text: "First", calls: [read], breakOff }, "Second");
      const result = await ask({ onText: (text) => heard.push(text) });
      expect(result).toMatchObject({ entry: { text: "Second", calls: [] } });
      expect(heard.at(-1)).toBe("Second");
    },
  );

  it.each<Reply>([
    { calls: [read], breakOff: "end" },
    { events: [] },
    { events: ["data: [DONE]\n\n"] },
    { events: ['data: {"choices":[{"del'] },
  ])("reports a silent end after %j", async (reply) => {
    const { ask } = await session(api, reply);
    const message = expect.stringContaining("ended before");
    expect(await ask({}, { pauses: [] })).toMatchObject({ fault: "unreachable", message });
  });

  it.each<Reply>([{ calls: [read], breakOff: "stall" }, { events: [": busy\n\n", never] }])(
    "gives up when it stalls after %j",
    async (reply) => {
      const { ask } = await session(api, reply);
      const fix = expect.stringContaining("model.idleTimeout");
      expect(await ask({}, { idleTimeout: 50 })).toMatchObject({ fault: "unreachable", fix });
    },
  );

  it.each<[string, number, object | string]>([
    ["out_of_quota", 1, { type: "error", code: "insufficient_quota", message: "Pay." }],
    ["too_long", 1, { error: { code: "context_length_exceeded" } }],
    ["too_long", 1, 'error: {"code":400,"message":"exceeds the available context size"}\n\n'],
    ["overloaded", 3, { error: { code: 502, message: "Provider disconnected." } }],
    ["overloaded", 3, { error: { type: "overloaded_error" } }],
    ["bad_response", 1, "data: <html>\n\n"],
  ])("reports %s in mid-stream after %i tries for %j", async (fault, tries, error) => {
    const { server, ask } = await session(api);
    server.respondWith(() => ({ events: [chunk({ content: "So" }), error] }));
    expect(await ask()).toMatchObject({ kind: "failed", fault });
    expect(server.requests).toHaveLength(tries);
  });

  it("is not asked for with stream: false", async () => {
    const { server, ask } = await session(api, { text: "Hi.", calls: [read] });
    const entry = { text: "Hi.", calls: [{ name: "files_read" }] };
    expect(await ask({}, { stream: false })).toMatchObject({ entry });
    expect(JSON.stringify(server.requests[0]?.body)).not.toContain("stream");
  });
});

describe("Chat Completions chunks", () => {
  const named = (name: string | undefined, text: string, rest = {}) => ({
    ...rest,
    function: { name, arguments: text },
  });
  const [A, B] = ['{"p":"a"}', '{"p":"b"}'];
  const more = (text: string, rest = {}) => named(undefined, text, rest);

  it.each<[string, object[]]>([
    ["no index or id", [named("f", A), named("f", B)]],
    ["no index or id, in pieces", [named("f", ""), more(A), named("f", ""), more(B)]],
    ["one index", [named("f", A, { index: 0, id: "1" }), named("f", B, { index: 0, id: "2" })]],
    [
      "one index and id",
      [named("f", A, { index: 0, id: "1" }), named("f", B, { index: 0, id: "1" })],
    ],
    [
      "ids alone, interleaved",
      [
        named("f", "", { id: "1" }),
        named("f", "", { id: "2" }),
        more(A, { id: "1" }),
        more(B, { id: "2" }),
      ],
    ],
    [
      "indexes, interleaved",
      [
        named("f", "", { index: 1 }),
        named("f", "", { index: 2 }),
        more(A, { index: 1 }),
        more(B, { index: 2 }),
      ],
    ],
    [
      "a repeated name",
      [
        ...['{"p":', '"a"}', ""].map((text) => named("f", text, { index: 0 })),
        named("f", B, { index: 1 }),
      ],
    ],
    ["stray metadata", [{}, named("f", A), named("f", B), { index: 7, id: "x", type: "function" }]],
  ])("make two calls from deltas with %s", async (_how, deltas) => {
    const events = [...deltas.map((delta) => chunk({ tool_calls: [delta] })), chunk({}, "stop")];
    const { entryAfter } = await session("chat", { events });
    const { calls } = await entryAfter();
    expect(calls).toMatchObject([A, B].map((text) => ({ name: "f", arguments: text })));
    expect(new Set(calls.map(({ id }) => id)).size).toBe(2);
  });

  it("send every kind of reasoning back, and show none of it", async () => {
    const signed = { google: { thought_signature: "s" } };
    const detail = { type: "reasoning.text", index: 0, format: "f" };
    const sealed = { type: "reasoning.encrypted", index: 1, data: "x" };
    const events = [
      { choices: [], prompt_filter_results: [] },
      chunk({
        reasoning_content: "Le",
        reasoning_details: [{ ...detail, text: "Le", signature: "" }],
      }),
      chunk({ reasoning_content: "t", reasoning_details: [{ ...detail, text: "t" }] }),
      chunk({
        reasoning_content: null,
        reasoning_details: [{ ...detail, signature: "z" }, sealed],
      }),
      chunk({ tool_calls: [named("f", A, { id: "1" })], extra_content: signed }),
      chunk({ tool_calls: [{ extra_content: signed }] }, "stop"),
    ];
    const { server, entryAfter } = await session("chat", { events });
    const entry = await entryAfter();
    expect(entry.text).toBe("");
    await entryAfter([hello, ...answered(entry)]);
    expect(server.requests[1]?.body.messages?.[2]).toEqual({
      role: "assistant",
      content: null,
      reasoning_content: "Let",
      reasoning_details: [{ ...detail, text: "Let", signature: "z" }, sealed],
      extra_content: signed,
      tool_calls: [named("f", A, { id: "1", type: "function", extra_content: signed })],
    });
  });

  it("may come with a BOM, CRLF, comments, and no blank line at the end", async () => {
    const text = `\uFEFF: hi\r\n\r\n${event(chunk({ content: "Hé" }))}\r\n\r\n${event(chunk({}, "stop"))}`;
    const { entryAfter } = await session("chat", { events: [...text] }, { body: text });
    expect([await entryAfter(), await entryAfter()]).toMatchObject([
      { text: "Hé" },
      { text: "Hé" },
    ]);
  });

  it("end at [DONE], though the line stays open", async () => {
    const events = [chunk({ content: "Hi." }, "stop"), "data: [DONE]\n\n", never];
    const { entryAfter } = await session("chat", { events });
    expect(await entryAfter()).toMatchObject({ text: "Hi." });
  });

  it("stay cut off when a stop follows", async () => {
    const events = [chunk({ tool_calls: [named("f", A)] }, "length"), chunk({}, "stop")];
    const { ask } = await session("chat", { events });
    expect(await ask()).toMatchObject({ kind: "cut_off" });
  });

  it("cost an estimate when the server counts nothing", async () => {
    const { ask } = await session("chat", {
      events: [chunk({ content: "x".repeat(400) }, "stop")],
    });
    const transcript = [{ role: "user" as const, text: "x".repeat(4000) }];
    const usage = { inputTokens: 1001, outputTokens: 100 };
    expect(await ask({ system: "", tools: [], transcript })).toMatchObject({ usage });
  });
});

it("does not retry a response that failed for lack of quota", async () => {
  const failed = { type: "response.failed", response: { error: { code: "insufficient_quota" } } };
  const { ask } = await session("responses", { events: [failed] });
  expect(await ask()).toMatchObject({ fault: "out_of_quota" });
});

it("builds a response from its deltas when the last event has no output", async () => {
  const events = [
    { type: "response.output_text.delta", delta: "Looking." },
    { type: "response.output_item.added", item: { type: "function_call", name: "files_read" } },
    ...['{"a"', ":1}"].map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
    { type: "response.completed", response: { output: [] } },
    never,
  ];
  const { entryAfter } = await session("responses", { events });
  const calls = [{ name: "files_read", arguments: '{"a":1}' }];
  expect(await entryAfter()).toMatchObject({ text: "Looking.", calls });
});

it("asks again without earlier reasoning that the server can no longer read", async () => {
  const sealed = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
  const said = {
    type: "message",
    id: "msg_1",
    status: "completed",
    role: "assistant",
    content: [{ type: "output_text", text: "Hi.", annotations: [], logprobs: [] }],
  };
  const events = [{ type: "response.completed", response: { output: [sealed, said] } }];
  const unreadable = { status: 400, code: "invalid_encrypted_content" };
  const { server, entryAfter } = await session("responses", { events }, unreadable, "Again.");
  const transcript = [hello, await entryAfter(), hello];
  expect(await entryAfter(transcript)).toMatchObject({ text: "Again." });
  const holdsIt = server.requests.map(({ body }) => JSON.stringify(body).includes("sealed"));
  expect(holdsIt).toEqual([false, true, false]);
});

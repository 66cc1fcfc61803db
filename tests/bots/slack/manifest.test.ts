import { readdirSync, readFileSync } from "node:fs";
import { WebClient } from "@slack/web-api";
import { expect, test } from "vitest";
import { z } from "zod";
import { slackManifest } from "../../../src/bots/slack/manifest.ts";
import { recordPayload } from "../../support/record.ts";
import { METHOD_SCOPES, SUBSCRIPTIONS } from "../../support/slack/scopes.ts";

const FOLDER = new URL("../../../src/bots/slack/", import.meta.url);
const SOURCES = readdirSync(FOLDER, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts"))
  .map((file) => ({ file, text: readFileSync(new URL(file, FOLDER), "utf8") }));

const Manifest = z.object({
  oauth_config: z.object({ scopes: z.object({ bot: z.array(z.string()) }) }),
  settings: z.object({ event_subscriptions: z.object({ bot_events: z.array(z.string()) }) }),
});

/** Every method of the SDK's client, such as `chat.update`. */
function methodsOf(group: object, path: string[] = []): string[] {
  return Object.entries(group).flatMap(([key, member]) => {
    if (typeof member === "function") return path.length > 0 ? [[...path, key].join(".")] : [];
    const isGroup = member && Object.getPrototypeOf(member) === Object.prototype;
    return isGroup ? methodsOf(member, [...path, key]) : [];
  });
}

function callsIn(source: string): string[] {
  const code = source.replace(/\s+\./g, ".");
  const named = methodsOf(new WebClient()).filter((method) =>
    new RegExp(`(?:client\\.|\\)\\.|[^\\w.\`])${method.replaceAll(".", "\\.")}\\b`).test(code),
  );
  const uploads = ["files.getUploadURLExternal", "files.completeUploadExternal"];
  // These two take a method's name as data, and no scopes are known for them.
  const indirect = code.match(/\b(apiCall|paginate)\b/g) ?? [];
  return [...named, ...(code.includes("filesUploadV2") ? uploads : []), ...indirect];
}

/** The types of event that the exported schemas read, having checked that there is no other. */
async function eventsRead(): Promise<string[]> {
  const types: string[] = [];
  for (const { file, text } of SOURCES.filter(({ text }) => text.includes("event_callback"))) {
    const exported = Object.values(await import(new URL(file, FOLDER).pathname));
    const events = exported.flatMap((one) => (one instanceof z.ZodObject && one.shape.event) || []);
    expect(events, file).toHaveLength(text.split("event_callback").length - 1);
    types.push(...events.flatMap(({ shape }) => shape.type.options ?? shape.type.value));
  }
  return types;
}

test.each([undefined, "https://sayso.example.com"])(
  "the manifest for %s has the scopes and events of all that the source calls and reads, and no more",
  async (publicUrl) => {
    const { oauth_config, settings } = Manifest.parse(slackManifest({ publicUrl }));
    const calls = callsIn(SOURCES.map(({ text }) => text).join("\n"));
    const events = await eventsRead();
    // A new call or event goes into these tables, with what Slack's reference asks for it.
    expect(new Set(calls)).toEqual(new Set(Object.keys(METHOD_SCOPES)));
    expect(new Set(events)).toEqual(new Set(Object.keys(SUBSCRIPTIONS)));

    const subscriptions = events.flatMap((type) => Object.entries(SUBSCRIPTIONS[type] ?? {}));
    const scopes = [
      // Neither the slash command nor a download is a method or an event.
      ...["commands", "files:read"],
      ...calls.flatMap((method) => METHOD_SCOPES[method] ?? []),
      ...subscriptions.flatMap(([, needed]) => needed),
    ];
    expect(new Set(oauth_config.scopes.bot)).toEqual(new Set(scopes));
    expect(new Set(settings.event_subscriptions.bot_events)).toEqual(
      new Set(subscriptions.map(([name]) => name)),
    );
  },
);

test("a new call is noticed, however it is laid out", () => {
  const source = "await client.pins\n  .add(pin); usergroups.list(); client.apiCall(name);";
  expect(callsIn(source).sort()).toEqual(["apiCall", "pins.add", "usergroups.list"]);
});

test("without a public URL, the app uses Socket Mode and names no address", () => {
  const manifest = slackManifest({});
  recordPayload("slack-manifest", "manifest", manifest);
  expect(manifest).toMatchObject({ settings: { socket_mode_enabled: true } });
  expect(JSON.stringify(manifest)).not.toContain("url");
});

test("with a public URL, events, clicks and the command all go to one path", () => {
  const manifest = slackManifest({ publicUrl: "https://sayso.example.com/" });
  recordPayload("slack-manifest", "manifest", manifest);
  const url = "https://sayso.example.com/slack/events";
  expect(manifest).toMatchObject({
    features: { slash_commands: [{ command: "/sayso", url }] },
    settings: {
      socket_mode_enabled: false,
      event_subscriptions: { request_url: url },
      interactivity: { request_url: url },
    },
  });
});

test("the app has a Home tab, hears of changes to users, and gets the ids of those mentioned in a command", () => {
  expect(slackManifest({})).toMatchObject({
    features: { app_home: { home_tab_enabled: true }, slash_commands: [{ should_escape: true }] },
    settings: { event_subscriptions: { bot_events: expect.arrayContaining(["user_change"]) } },
  });
});

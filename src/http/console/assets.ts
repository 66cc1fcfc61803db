import { readdirSync, readFileSync } from "node:fs";
import { extname } from "node:path";
import type { Context } from "hono";
import { sha256 } from "../../domain/json.ts";
import { PACKAGE_ROOT } from "../package-root.ts";

const FOLDER = new URL("assets/console/", PACKAGE_ROOT);

const MEDIA_TYPES: Record<string, string> = {
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

/** Every file of that folder, read once. No request names a path on disk. */
const ASSETS = new Map(
  readdirSync(FOLDER).flatMap((name) => {
    const type = MEDIA_TYPES[extname(name)];
    if (!type) return [];
    const text = readFileSync(new URL(name, FOLDER), "utf8");
    return [[name, { type, text, version: sha256(text).slice(0, 10) }] as const];
  }),
);

export function assetHref(base: string, name: string): string {
  const asset = ASSETS.get(name);
  if (!asset) throw new Error(`There is no file ${name} in assets/console.`);
  return `${base}/assets/${name}?v=${asset.version}`;
}

export function serveAsset(context: Context) {
  const asset = ASSETS.get(context.req.param("name") ?? "");
  if (!asset) return context.notFound();
  // During a deploy, a page from one replica may ask another for a version that it does not have.
  const isCurrent = context.req.query("v") === asset.version;
  return context.body(asset.text, 200, {
    "Content-Type": asset.type,
    "Cache-Control": isCurrent ? "public, max-age=31536000, immutable" : "no-store",
  });
}

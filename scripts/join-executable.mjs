// Node spends most of a start on finding a thousand small modules. So after `tsc`, the executable is
// joined into a few, with the libraries that every command loads. The library entry stays as it is.
import { chmodSync } from "node:fs";
import { build } from "rolldown";

const JOINED = [
  "kysely",
  "zod",
  "pg-boss",
  "hono",
  "diff",
  "yaml",
  "luxon",
  "ajv",
  "ajv-formats",
  "@opentelemetry/api",
  "@marcbachmann/cel-js",
  // The bundler's own helpers, which are installed nowhere.
  "@oxc-project/runtime",
];

const isPackage = (id) => /^[@a-z]/.test(id);
const isJoined = (id) => JOINED.some((name) => id === name || id.startsWith(`${name}/`));

await build({
  input: "dist/cli.js",
  platform: "node",
  external: (id) => isPackage(id) && !isJoined(id),
  // As deep as the modules that find `migrations/` and `package.json` from their own address.
  output: { dir: "dist/bin", entryFileNames: "sayso.js", cleanDir: true },
});
chmodSync("dist/bin/sayso.js", 0o755);

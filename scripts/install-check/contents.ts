import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join } from "node:path";
import { run } from "./install.ts";

const WHOLE_FOLDERS = ["assets", "evals", "migrations"];
const FILES = ["LICENSE", "CHANGELOG.md", "dist/bin/LICENSES.txt", "monitoring/alerts.yml"];
const NEVER_INSTALLED = ["@openai/agents", "rolldown", "typescript", "vitest"];

const IMPORTS = [
  /^(?:import|export) (?:[^"\n]* from )?"([^"]+)";$/gm,
  /\b(?:await import|__require)\("([^"]+)"\)/g,
];
const PACKAGE_NAME = /^(@[^/]+\/)?[a-z][^/]*/;

const list = (folder: string) => readdirSync(folder, { recursive: true, encoding: "utf8" }).sort();

export function checkContents(folder: string): void {
  const root = join(folder, "node_modules", "sayso");
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  for (const name of WHOLE_FOLDERS) assert.deepEqual(list(join(root, name)), list(name));

  const schemas = list("schemas").filter((name) => name.endsWith(".json"));
  const types = [manifest.exports["."].types, manifest.exports["./testing"].types];
  const promised = [...FILES, ...types, ...schemas.map((name) => `schemas/${name}`)];
  const missing = promised.filter((file) => !existsSync(join(root, file)));
  assert.deepEqual(missing, [], `The package lacks ${missing}.`);

  const extra = NEVER_INSTALLED.filter((name) => existsSync(join(folder, "node_modules", name)));
  assert.deepEqual(extra, [], `Installing Sayso also installed ${extra}.`);

  // npm may hoist a package that Sayso never declared, so running it would not show this.
  const declared = { ...manifest.dependencies, ...manifest.peerDependencies };
  const imported = importedPackages(join(root, "dist"));
  assert.ok(imported.includes("pg"), "No import was recognised in dist.");
  const undeclared = imported.filter((name) => !Object.hasOwn(declared, name) && name !== "sayso");
  assert.deepEqual(undeclared, [], `dist imports ${undeclared}, which package.json lacks.`);
}

function importedPackages(dist: string): string[] {
  const names = list(dist)
    .filter((file) => /\.(js|d\.ts)$/.test(file))
    .map((file) => readFileSync(join(dist, file), "utf8"))
    .flatMap((code) => IMPORTS.flatMap((pattern) => [...code.matchAll(pattern)]))
    .map(([, specifier = ""]) => specifier)
    .filter((specifier) => !isBuiltin(specifier))
    .flatMap((specifier) => PACKAGE_NAME.exec(specifier)?.[0] ?? []);
  return [...new Set(names)];
}

const AUTHORS_TEST = `
  import { testAction } from "sayso/testing";
  import greet from "./actions/greet.js";
  const { output } = await testAction(greet).run({ name: "Ada" });
  console.log(output);`;

/** Plain Node loads the drop-in here, so `sayso` is the package's own entry. */
export async function checkLibrary(folder: string): Promise<void> {
  const printed = await run(folder, process.execPath, ["--input-type=module", "-e", AUTHORS_TEST]);
  assert.equal(printed, "Hello, Ada\n");
}

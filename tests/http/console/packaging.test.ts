import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { expect, it } from "vitest";

const ROOT = new URL("../../../", import.meta.url);
const read = (path) => readFileSync(new URL(path, ROOT), "utf8");

it("ships the assets, and no part of the executable imports what a user would not have", () => {
  const { files } = JSON.parse(read("package.json"));
  expect(files).toContain("assets");

  const parts = readdirSync(new URL("dist/bin/", ROOT)).filter((name) => name.endsWith(".js"));
  const imported = parts.flatMap((name) => [
    ...read(`dist/bin/${name}`).matchAll(
      /^import (?:.* from )?"((?:@[^/"]+\/)?[a-z][^/"]*).*";$/gm,
    ),
  ]);
  const packages = imported.map(([, name]) => name).filter((name) => !isBuiltin(name));
  expect(packages).toContain("pg");
  const locked = JSON.parse(read("package-lock.json")).packages;
  const isInstalled = (entry) => entry !== undefined && !entry.dev;
  expect(packages.filter((name) => !isInstalled(locked[`node_modules/${name}`]))).toEqual([]);
});

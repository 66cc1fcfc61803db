import { chownSync, closeSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { getAttr, listAttrs, setAttr } from "fs-native-extensions";
import { describe, expect, it } from "vitest";
import { setUpActions } from "../../support/actions.ts";

const NOBODY = 65534;
const ACL = "system.posix_acl_access";
/** As Linux stores it: the owner and user 1234 may write, and the file's group may not even read. */
const SHARED_WITH_ONE = Buffer.from(
  "02000000 01000600ffffffff 02000600d2040000 04000000ffffffff 10000600ffffffff 20000000ffffffff"
    .split(" ")
    .join(""),
  "hex",
);

async function setUp() {
  const rig = await setUpActions({ workspace: "w" }, { files: { "w/a": "old" } });
  async function using(name, use) {
    const descriptor = openSync(join(rig.folder, "w", name), "r");
    return use(descriptor).finally(() => closeSync(descriptor));
  }
  const edit = async () => {
    const edited = await rig.perform("files.edit", { path: "a", old: "old", new: "new" });
    expect(edited).toMatchObject({ kind: "succeeded" });
  };
  return { ...rig, using, edit };
}

/** No permission stops root, so root would miss a fault that everybody else meets. */
async function asOrdinaryUser(owned, work) {
  if (process.getuid() !== 0) return work();
  for (const path of owned) chownSync(path, NOBODY, 0);
  process.seteuid(NOBODY);
  await work().finally(() => process.seteuid(0));
}

describe.runIf(process.platform === "linux")("a file's ACL", () => {
  it("outlasts an edit", async () => {
    const { folder, using, edit } = await setUp();
    await using("a", (file) => setAttr(file, ACL, SHARED_WITH_ONE));
    await edit();
    expect(await using("a", (file) => getAttr(file, ACL))).toEqual(SHARED_WITH_ONE);
    expect(statSync(join(folder, "w/a")).mode & 0o777).toBe(0o660);
  });

  it("is not taken from its folder by an edit", async () => {
    const { folder, using, edit } = await setUp();
    // It has no `x` bit, so a folder that is made there cannot be entered.
    await using(".", (parent) => setAttr(parent, "system.posix_acl_default", SHARED_WITH_ONE));
    await asOrdinaryUser([folder, join(folder, "w"), join(folder, "w/a")], edit);
    expect(await using("a", listAttrs)).not.toContain(ACL);
  });

  it("keeps a deletion from being undone without it", async () => {
    const { using, propose } = await setUp();
    // With a mask of read, and read for others, the mode is that of any new file.
    const usualMode = Buffer.from(SHARED_WITH_ONE).fill(4, 30, 31).fill(4, 38, 39);
    await using("a", (file) => setAttr(file, ACL, usualMode));
    const deletion = await propose("files.delete", { path: "a" });
    await deletion.run();
    expect((await deletion.undo()).problem).toContain("owner or attributes");
  });
});

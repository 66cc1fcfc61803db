import { constants, type Stats } from "node:fs";
import {
  chmod,
  type FileHandle,
  lstat,
  mkdir,
  open,
  readdir,
  rename,
  rm,
  rmdir,
  writeFile,
} from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { getAttr, listAttrs, removeAttr, setAttr } from "fs-native-extensions";
import {
  type RecoverContext,
  type Recovery,
  type RunContext,
  Stale,
  Uncertain,
} from "../../domain/action.ts";
import { codeOf, messageOf } from "../../domain/errors.ts";
import { newId } from "../../domain/ids.ts";
import { countOf } from "../../domain/text.ts";
import { fingerprintOf, hashOf, isExecutable } from "./content.ts";
import { explainFaults, ignoreMissing, ignoreUnusable } from "./faults.ts";
import { describeWrites, locateAsApproved, type Write, writesOf } from "./step.ts";
import { boundsOf, type Location, locate, type Workspace } from "./workspace.ts";

interface Placed {
  write: Write;
  file: Location;
}

interface Staged extends Placed {
  /** The new content, or where a deleted file goes. */
  slot: string;
  losesMode: boolean;
}

/** Checks every file, stages every file, and only then renames each into place. */
export async function applyWrites(workspace: Workspace, context: RunContext): Promise<string> {
  const { signal } = context;
  const writes = writesOf(context.steps);
  const placed = await confirm(workspace, writes, signal);
  const stagings = new Map<string, Staging>();
  try {
    const staged = await stageAll(placed, stagings, context);
    const lostModes = staged.filter(({ losesMode }) => losesMode).map(({ file }) => file.path);
    // The staging folders exist by now, so whoever sees this checkpoint can also fence them off.
    await context.checkpoint({ lostModes });
    const again = await confirm(workspace, writes, signal);
    if (again.some(({ file }, index) => file.absolute !== placed[index]?.file.absolute)) {
      throw new Stale("The workspace now leads to another folder than in the preview.");
    }
    signal.throwIfAborted();
    await renameAll(staged);
  } finally {
    for (const staging of [...stagings.values()].reverse()) await discardStaging(staging);
  }
  return describeWrites(writes) + (await flush([...stagings.values()]));
}

/** Ends the interrupted attempt for good, then lets the files' content say how far it got. */
export async function recoverWrites(
  workspace: Workspace,
  context: RecoverContext,
): Promise<Recovery> {
  const outcome = await fenceAndCompare(workspace, context).catch(ignoreUnusable);
  // An attempt renames only after its checkpoint, which it can no longer save.
  if (context.checkpoint === undefined) return "absent";
  return outcome ?? "unknown";
}

async function confirm(workspace: Workspace, writes: Write[], signal: AbortSignal) {
  const bounds = await explainFaults(".", () => boundsOf(workspace));
  const placed: Placed[] = [];
  for (const write of writes) {
    placed.push({ write, file: await locateAsApproved(bounds, write, signal) });
  }
  return placed;
}

/** Adds to `stagings`, by parent folder, whatever the caller must discard. */
async function stageAll(placed: Placed[], stagings: Map<string, Staging>, context: RunContext) {
  const staged: Staged[] = [];
  for (const { write, file } of placed) {
    context.signal.throwIfAborted();
    await explainFaults(file.path, async () => {
      const parent = dirname(file.absolute);
      const staging = stagings.get(parent) ?? (await createStaging(parent, context.idempotencyKey));
      stagings.set(parent, staging);
      const slot = join(staging.folder, String(staged.length));
      const { bytes, executable } = write;
      if (bytes) await stageContent(slot, { bytes, executable }, file.absolute);
      const losesMode = !bytes && !(await stageDeletion(slot, file.absolute));
      staged.push({ write, file, slot, losesMode });
    });
  }
  return staged;
}

async function renameAll(staged: Staged[]): Promise<void> {
  for (const [done, { write, file, slot }] of staged.entries()) {
    try {
      await explainFaults(file.path, () =>
        write.bytes ? rename(slot, file.absolute) : rename(file.absolute, slot),
      );
    } catch (error) {
      if (done === 0) throw error;
      const progress = `It stopped after ${done} of ${countOf(staged.length, "file")}.`;
      throw new Uncertain(`${progress} ${messageOf(error)}`);
    }
  }
}

async function fenceAndCompare(workspace: Workspace, context: RecoverContext): Promise<Recovery> {
  const bounds = await boundsOf(workspace);
  const placed: Placed[] = [];
  for (const write of writesOf(context.steps)) {
    placed.push({ write, file: await locate(bounds, write.path) });
  }
  for (const parent of new Set(placed.map(({ file }) => dirname(file.absolute)))) {
    await fenceOff(parent, context.idempotencyKey);
  }
  const outcomes = new Set<Recovery>();
  for (const one of placed) outcomes.add(await outcomeOf(one, context.signal));
  const [outcome = "unknown"] = outcomes;
  return outcomes.size === 1 ? outcome : "unknown";
}

async function outcomeOf({ write, file }: Placed, signal: AbortSignal): Promise<Recovery> {
  if (file.path !== write.path) return "unknown";
  const hash = (await fingerprintOf(file, signal)) ?? null;
  if (hash === (write.bytes && hashOf(write.bytes)) && (await hasMode({ write, file }))) {
    return "happened";
  }
  return hash === write.expected ? "absent" : "unknown";
}

async function hasMode({ write, file }: Placed): Promise<boolean> {
  if (write.bytes === null || write.executable === undefined) return true;
  return isExecutable(await lstat(file.absolute)) === write.executable;
}

/** The change is made by now, so a failure here is a warning and must not read as "not done". */
async function flush(stagings: Staging[]): Promise<string> {
  const entries = stagings.flatMap(({ folder, created }) => [folder, ...created]);
  try {
    for (const parent of new Set(entries.map(dirname))) await syncFolder(parent);
    return "";
  } catch (error) {
    return ` The disk reported ${String(codeOf(error))}, so this may not survive a power cut.`;
  }
}

const RANDOM_LENGTH = 10;
const PERMISSION_BITS = 0o777;
const ALL_MODE_BITS = 0o7777;
const OWNER_BITS = 0o700;
const READ_BITS = 0o444;
const EXECUTE_BITS = 0o111;
const CANNOT_SYNC_FOLDERS: unknown[] = ["EINVAL", "ENOTSUP", "EISDIR", "EPERM", "EACCES"];
const ACL = "system.posix_acl_access";
/** These belong to one content, and the system drops or renews them when that changes. */
const CONTENT_ATTRIBUTES = /^security\.(capability|ima|evm)$|^com\.apple\.decmpfs$/;

/**
 * A folder beside some files, through which one attempt renames them. Whoever removes the folder
 * makes those renames fail, even in a process that is frozen now and wakes later.
 */
interface Staging {
  folder: string;
  /** The parent folders that were missing, innermost first. */
  created: string[];
}

async function createStaging(parent: string, idempotencyKey: string): Promise<Staging> {
  const outermost = await mkdir(parent, { recursive: true });
  const created: string[] = [];
  for (let path = parent; outermost && path.startsWith(outermost); path = dirname(path)) {
    created.push(path);
  }
  const folder = join(parent, prefixFor(idempotencyKey) + newId(RANDOM_LENGTH));
  await mkdir(folder, { mode: OWNER_BITS });
  // The parent's default ACL may shut even the owner out of a new folder.
  const { mode } = await lstat(folder);
  if ((mode & OWNER_BITS) !== OWNER_BITS) await chmod(folder, mode | OWNER_BITS);
  return { folder, created };
}

/** Writes new content to `slot`, with the owner, mode and attributes of the file that it will replace. */
async function stageContent(
  slot: string,
  { bytes, executable }: { bytes: Buffer; executable?: boolean },
  replaces: string,
): Promise<void> {
  const original = await lstat(replaces).catch(ignoreMissing);
  const handle = await open(slot, "wx");
  try {
    await handle.writeFile(bytes);
    if (original) {
      await copyAttributes(replaces, handle);
      await copyAccess(original, handle);
    }
    if (executable !== undefined) await setExecutable(handle, executable);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Readies `slot` for a file that is deleted. Says whether a new file would be like it but for its content. */
async function stageDeletion(slot: string, file: string): Promise<boolean> {
  await writeFile(slot, "", { flag: "wx" });
  const describe = async (path: string) => {
    const { mode, uid, gid } = await lstat(path);
    return { mode, uid, gid, attributes: await attributesOf(path) };
  };
  return isDeepStrictEqual(await describe(slot), await describe(file));
}

/** Also removes the parents that it made, if they are empty. What is left over is only litter. */
async function discardStaging(staging: Staging): Promise<void> {
  await removeFolder(staging.folder).catch(ignoreUnusable);
  for (const folder of staging.created) await rmdir(folder).catch(ignoreUnusable);
}

/** Once this returns, no attempt that has staged under this key can change a file in `parent`. */
async function fenceOff(parent: string, idempotencyKey: string): Promise<void> {
  const prefix = prefixFor(idempotencyKey);
  const names = (await readdir(parent).catch(ignoreMissing)) ?? [];
  for (const name of names) {
    const isOurs = name.slice(0, -RANDOM_LENGTH) === prefix;
    if (isOurs) await removeFolder(join(parent, name));
  }
}

/** Makes a rename in the folder survive a power cut, where the system offers that. */
async function syncFolder(folder: string): Promise<void> {
  let handle: FileHandle | undefined;
  try {
    handle = await open(folder, "r");
    await handle.sync();
  } catch (error) {
    if (!CANNOT_SYNC_FOLDERS.includes(codeOf(error))) throw error;
  } finally {
    await handle?.close();
  }
}

function prefixFor(idempotencyKey: string): string {
  return `.sayso-${encodeURIComponent(idempotencyKey)}-`;
}

function removeFolder(folder: string): Promise<void> {
  // A live attempt may put its file in the folder while it is being emptied.
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

/** A file's extended attributes, among which Linux keeps its ACL. */
async function attributesOf(path: string): Promise<Map<string, Buffer>> {
  const handle = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW);
  try {
    return await attributesIn(handle);
  } finally {
    await handle.close();
  }
}

async function attributesIn({ fd }: FileHandle): Promise<Map<string, Buffer>> {
  const names = await listAttrs(fd).catch((error: unknown) => {
    if (codeOf(error) === "ENOTSUP" || codeOf(error) === "ENOSYS") return [];
    throw error;
  });
  const attributes = new Map<string, Buffer>();
  for (const name of names.filter((one) => !CONTENT_ATTRIBUTES.test(one))) {
    attributes.set(name, (await getAttr(fd, name)) ?? Buffer.alloc(0));
  }
  return attributes;
}

/** It fails rather than change who may use the file. A new file may have its folder's default ACL. */
async function copyAttributes(original: string, handle: FileHandle): Promise<void> {
  const [wanted, present] = [await attributesOf(original), await attributesIn(handle)];
  if (present.has(ACL) && !wanted.has(ACL)) await removeAttr(handle.fd, ACL);
  // The ACL comes last, since it may take away the right to set the others.
  const inOrder = [...wanted].sort(([one], [other]) => Number(one === ACL) - Number(other === ACL));
  for (const [name, value] of inOrder) {
    if (!present.get(name)?.equals(value)) await setAttr(handle.fd, name, value);
  }
}

async function copyAccess({ uid, gid, mode }: Stats, handle: FileHandle): Promise<void> {
  // Only root may give a file away, but anyone may choose among their own groups.
  await handle.chown(-1, gid).catch(ignoreUnusable);
  await handle.chown(uid, -1).catch(ignoreUnusable);
  const now = await handle.stat();
  // Under another owner, a set-id bit would lend out Sayso's own rights.
  const sameOwner = now.uid === uid && now.gid === gid;
  const wanted = mode & (sameOwner ? ALL_MODE_BITS : PERMISSION_BITS);
  if ((now.mode & ALL_MODE_BITS) !== wanted) await handle.chmod(wanted);
}

/** Whoever may read an executable file may run it. */
async function setExecutable(handle: FileHandle, executable: boolean): Promise<void> {
  const mode = (await handle.stat()).mode & ALL_MODE_BITS & ~EXECUTE_BITS;
  await handle.chmod(executable ? mode | ((mode & READ_BITS) >> 2) : mode);
}

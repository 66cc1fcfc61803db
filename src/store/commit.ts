import { CompiledQuery, sql } from "kysely";
import { codeOf } from "../domain/errors.ts";
import { sha256, storableJson } from "../domain/json.ts";
import type { Mask } from "../domain/secrets.ts";
import { lockName } from "./advisory.ts";
import { maskOf } from "./masking.ts";
import { type Document, OPERATIONS, type Operation } from "./operations.ts";
import type { Db } from "./schema.ts";
import type { Answer, Guard, StoreWrite } from "./writes.ts";

/** A guard of a commit no longer holds. Nothing was written, so load and decide again. */
export class Overtaken extends Error {
  readonly guard: Guard["kind"];
  /** The proposal that has one of the resources, if that was the guard. */
  readonly holder: string | null;

  constructor(guard: Guard["kind"], holder: string | null = null) {
    super(`Another transaction came first (${guard}).`);
    this.guard = guard;
    this.holder = holder;
  }
}

/** Raised by the trigger on `authority_guards`. */
const ROLES_CHANGED = "SY002";

/** For the error of a whole transaction, since the roles are checked only as that commits. */
export function asOvertaken(error: unknown): unknown {
  return codeOf(error) === ROLES_CHANGED ? new Overtaken("if roles unchanged") : error;
}

/** A big write takes seconds to encode, so its maker may do that before a transaction begins. */
interface Encoded {
  encoded?: Buffer;
}

const isGuard = (kind: string) => kind.startsWith("if ");

const FAIL_UNLESS_FOUND = `
  if not found then
    answer := json_build_object('kind', 'failed', 'guard', w->>'kind', 'holder', holder);
    return next;
    continue each_commit;
  end if;`;

const CASES = Object.entries(OPERATIONS).map(
  ([kind, { sql }]) => `when '${kind}' then ${sql}${isGuard(kind) ? FAIL_UNLESS_FOUND : ""}`,
);

// Each write is a line: its fields as JSON, and then its documents, each after a tab. A form feed ends a
// commit, which may have no lines. JSON holds none of the three. Plans are made once for each
// connection, and one that was made while a table was small must not scan it once it is big.
const DEFINITION = `(commits bytea, patience text) returns table (nth integer, answer json)
language plpgsql set enable_seqscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
  one_commit text;
  line text;
  documents text[];
  w jsonb;
  holder text;
  is_new boolean;
  first_post outbox;
begin
  if patience is not null then perform set_config('lock_timeout', patience, true); end if;
  nth := -1;
  <<each_commit>>
  foreach one_commit in array string_to_array(convert_from(commits, 'UTF8'), E'\\f') loop
    nth := nth + 1;
    holder := null;
    foreach line in array string_to_array(one_commit, E'\\n') loop
      continue when line = '';
      documents := string_to_array(line, E'\\t');
      w := documents[1]::jsonb;
      case w->>'kind'
      ${CASES.join("\n")}
      end case;
    end loop;
  end loop;
end
$$`;

/** Named for its text, so that a change to it is installed at the next start, with no migration. */
const FUNCTION = `commit_${sha256(DEFINITION).slice(0, 12)}`;
const CALL = `select nth, answer from ${FUNCTION}($1, $2)`;

export async function installCommitFunction(db: Db): Promise<void> {
  const isThere = async (on: Db) =>
    (await sql`select where to_regproc(${FUNCTION}) is not null`.execute(on)).rows.length > 0;
  if (await isThere(db)) return;
  async function install(tx: Db): Promise<void> {
    await lockName(tx, "commit function");
    await tx.executeQuery(CompiledQuery.raw(`create or replace function ${FUNCTION}${DEFINITION}`));
  }
  await (db.isTransaction ? install(db) : db.transaction().execute(install));
}

/**
 * Guards go first, so that one which fails leaves nothing written. They take their locks in the order
 * that every transaction does, so that none deadlock. Other writes have the stage 0.
 */
const STAGES: Record<Guard["kind"], number> & Partial<Record<StoreWrite["kind"], number>> = {
  "if lease held": -6,
  "if project running": -5,
  "if incident unresolved": -4,
  "if proposal unchanged": -3,
  "if message new": -2,
  "if turn not stopped": -2,
  "if post waiting": -2,
  "if resources held": -2,
  // It writes the locks, so no guard may fail after it.
  "if resources free": -1,
  // Its trigger then fires after the one that locks the audit chain.
  "if roles unchanged": 1,
};

const stageOf = ({ kind }: StoreWrite) => STAGES[kind] ?? 0;

/** One write as it is sent. It takes the request's id, and masks the secrets that are known now. */
export function encodeWrite(write: StoreWrite, mask: Mask): Buffer {
  const { fields }: Operation<never> = OPERATIONS[write.kind];
  // The table has each kind's own operation.
  const row = fields(write as never, mask);
  const documents: string[] = [];
  for (const name in row) {
    const value = row[name];
    // SQL counts from one, and the fields themselves come first.
    if (isDocument(value)) row[name] = 1 + documents.push(value.json);
  }
  row.kind = write.kind;
  const line: Buffer[] = [Buffer.from(storableJson(JSON.stringify(row)))];
  for (const json of documents) line.push(TAB, Buffer.from(json));
  return Buffer.concat([...line, END_OF_WRITE]);
}

const isDocument = (value: unknown): value is Document =>
  typeof value === "object" && value !== null && "json" in value;

/** A write at a time, so that a big commit is never whole on the heap. */
export function encodeCommit(writes: readonly (StoreWrite & Encoded)[], mask: Mask): Buffer {
  const lines = writes
    .toSorted((a, b) => stageOf(a) - stageOf(b))
    .map((write) => write.encoded ?? encodeWrite(write, mask));
  return Buffer.concat([...lines, END_OF_COMMIT]);
}

const TAB = Buffer.from("\t");
const END_OF_WRITE = Buffer.from("\n");
const END_OF_COMMIT = Buffer.from("\f");

/**
 * Writes these commits in one statement, in order, and gives the answers to each. With `patience`,
 * the transaction fails if it waits that long for a lock.
 */
export async function sendCommits(db: Db, commits: Buffer[], patience?: string) {
  const call = CompiledQuery.raw(CALL, [Buffer.concat(commits), patience ?? null]);
  const { rows } = await db.executeQuery<{ nth: number; answer: Answer }>(call);
  const answers = commits.map((): Answer[] => []);
  for (const { nth, answer } of rows) answers[nth]?.push(answer);
  return answers;
}

/** Throws if the answers are of a guard that failed. */
export function unlessOvertaken(answers: Answer[]): Answer[] {
  const [first] = answers;
  if (first?.kind === "failed") throw new Overtaken(first.guard, first.holder);
  return answers;
}

/** Writes these now, as part of the handle's transaction if it has one. It wakes no work. */
export async function write(db: Db, writes: readonly StoreWrite[]): Promise<Answer[]> {
  if (writes.length === 0) return [];
  const [answers = []] = await sendCommits(db, [encodeCommit(writes, maskOf(db))]);
  return unlessOvertaken(answers);
}

import { sql } from "kysely";
import { audit } from "./audit.ts";
import { agreeOnText, copySchema, copyTable, type Ends } from "./copy.ts";
import { migrate } from "./migrate.ts";
import type { Db } from "./schema.ts";
import { type Head, verifyAudit } from "./verify-audit.ts";

export interface Moved {
  rows: number;
  /** Of each project's chain in the source. The move's own event follows it in the target. */
  heads: (Head & { project: string })[];
}

/** Throws, with a reason that can follow a colon, unless Sayso can make its tables here. */
export async function requireEmpty(target: Db): Promise<void> {
  const { rows } = await sql<{ encoding: string; mayCreate: boolean; taken: string | null }>`
    select current_setting('server_encoding') as encoding,
      has_database_privilege(current_database(), 'create')
        and coalesce(has_schema_privilege(current_schema(), 'create'), false) as "mayCreate",
      (
        select min(nspname || '.' || relname)
        from pg_class join pg_namespace on pg_namespace.oid = relnamespace
        where nspname in (current_schema(), 'pgboss') and relkind in ('r', 'p', 'v', 'm', 'f')
          -- A provider's extensions may have put views there.
          and not exists (select from pg_depend where objid = pg_class.oid and deptype = 'e')
      ) as taken
  `.execute(target);
  const [found] = rows;
  if (found?.taken)
    throw new Error(
      `it is not empty, since it has ${found.taken}. Create a new database for Sayso`,
    );
  if (found?.encoding !== "UTF8")
    throw new Error(`its encoding is ${found?.encoding}. Create a database with ENCODING 'UTF8'`);
  if (!found.mayCreate)
    throw new Error(
      "this role may not create tables and schemas there. Make it the database's owner",
    );
}

/** Fills an empty database with all of the source, which it does not change. The caller commits. */
export async function moveInto(
  ends: Ends,
  { bossSchema, actor }: { bossSchema: string; actor: string },
): Promise<Moved> {
  const { source, target } = ends;
  await migrate(target);
  await sql.raw(bossSchema).execute(target);
  await sql`set local idle_in_transaction_session_timeout = 0`.execute(target);
  await sql`set local statement_timeout = 0`.execute(target);
  await agreeOnText(source);
  await agreeOnText(target);

  let rows = await copySchema(ends);
  // The rest of pg-boss's tables describe the processes and statistics of one installation.
  for (const table of ["pgboss.queue", "pgboss.job"]) rows += await copyTable(ends, table);

  const heads = await source.selectFrom("audit_heads").selectAll().orderBy("project").execute();
  for (const { project, ...head } of heads) {
    await requireChain(target, project, head);
    const summary = `Moved from the embedded database to Postgres, with the chain intact up to event ${head.seq}`;
    await audit(target, { project, type: "database.moved", actor, payload: { summary, head } });
  }
  return { rows, heads };
}

async function requireChain(target: Db, project: string, head: Head): Promise<void> {
  const verdict = await verifyAudit(target, project);
  if (!verdict.intact) {
    const fault = `the audit log of ${project} is broken at event ${verdict.seq}: ${verdict.fault}`;
    throw new Error(`${fault}. See \`sayso audit verify\``);
  }
  if (verdict.head.seq !== head.seq || verdict.head.hash !== head.hash)
    throw new Error(`the copy of the audit log of ${project} has another head than the original`);
}

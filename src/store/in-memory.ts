import { PGlite, types } from "@electric-sql/pglite";
import { PGliteDialect } from "kysely";
import type { Connection } from "./store.ts";

/** An empty database that writes nothing to disk, and is gone when it is closed. */
export async function connectInMemory(): Promise<Connection> {
  const pglite = await PGlite.create({ parsers: { [types.INT8]: Number } });
  return {
    backend: { kind: "embedded", pglite },
    dialect: new PGliteDialect({ pglite }),
    release() {},
  };
}

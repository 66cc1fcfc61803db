import type { Compilable, CompiledQuery, RawBuilder } from "kysely";
import type { Db } from "./schema.ts";
import { storable } from "./storable-text.ts";

class Slot {
  readonly name: string;
  constructor(name: string) {
    this.name = name;
  }
}

const SLOTS = new Proxy({}, { get: (_given, name) => new Slot(String(name)) });

/**
 * A statement that every cycle runs, built once and not at each use. `build` gets stand-ins for
 * what is given, so it may only use each as a whole parameter. Undefined is sent as null.
 */
export function compiled<Given extends Record<string, unknown>, Row>(
  build: (db: Db, given: Given) => Compilable<Row> | RawBuilder<Row>,
): (db: Db, given: Given) => Promise<Row[]> {
  let query: CompiledQuery<Row> | undefined;
  return async (db, given) => {
    // Nothing reads the stand-ins but the compiler, which only lists them.
    query ??= build(db, SLOTS as Given).compile(db);
    const parameters = query.parameters.map((parameter) =>
      parameter instanceof Slot ? storable(given[parameter.name] ?? null) : parameter,
    );
    return (await db.executeQuery<Row>({ ...query, parameters })).rows;
  };
}

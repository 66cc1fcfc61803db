import { type Dialect, PostgresQueryCompiler } from "kysely";
import { escapeUnstorable } from "../domain/text.ts";

/** The value as a column gives it back. */
function storable<T>(value: T): T {
  // Text stays text, and a list a list.
  if (Array.isArray(value)) return value.map(storable) as T;
  return typeof value === "string" ? (escapeUnstorable(value) as T) : value;
}

class StorableCompiler extends PostgresQueryCompiler {
  protected override addParameter(parameter: unknown): void {
    super.addParameter(storable(parameter));
  }
}

/**
 * Spells out NUL and lone surrogates in every text parameter, so that no input can fail a write.
 * JSON text is untouched, since it has already escaped both.
 */
export function withStorableText(dialect: Dialect): Dialect {
  return {
    createAdapter: () => dialect.createAdapter(),
    createDriver: () => dialect.createDriver(),
    createIntrospector: (db) => dialect.createIntrospector(db),
    createQueryCompiler: () => new StorableCompiler(),
  };
}

/** A form has at most this many fields, and a field this many UTF-16 units, on every platform. */
export const MOST_FIELDS = 5;
export const FIELD_LIMIT = 3000;

export interface Field {
  /** At most 20 ASCII letters, digits and dashes. */
  id: string;
  /** At most 45 characters. */
  label: string;
  /** What it holds when the form opens, which may be nothing. */
  value: string;
  multiline: boolean;
}

/** What the Edit button opens. Any field may be left empty. */
export interface EditForm {
  fields: Field[];
}

/** By field id, exactly as the platform sent them. An empty field is "". */
export type FormValues = Record<string, string>;

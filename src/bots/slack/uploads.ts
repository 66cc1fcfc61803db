import { z } from "zod";
import type { Upload } from "../../domain/message.ts";

const text = z.string().nullish().catch(undefined);

/** Slack leaves out nearly everything of a file that is deleted, hidden or another company's. */
export const Files = z
  .array(z.object({ name: text, title: text, url_private: text, mimetype: text, mode: text }))
  .catch([]);

/** One with no address stays in the list, so that whoever sent it hears that it was not read. */
export function uploadsOf(files: z.infer<typeof Files>): Upload[] | undefined {
  if (files.length === 0) return undefined;
  return files.map(({ name, title, url_private: url, mimetype, mode }) => ({
    name: name || title || "unnamed file",
    // The address of an external file is whatever its sharer gave.
    url: (mode !== "external" && url) || "",
    ...(mimetype ? { mediaType: mimetype } : {}),
  }));
}

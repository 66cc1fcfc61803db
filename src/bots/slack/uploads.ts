import { z } from "zod";
import type { Upload } from "../../domain/message.ts";

const text = z.string().nullish().catch(undefined);

/** Slack leaves out nearly everything of a file that is deleted, hidden or another company's. */
export const Files = z
  .array(z.object({ name: text, title: text, url_private: text, mimetype: text }))
  .catch([]);

/** One with no address stays in the list, so that whoever sent it hears that it was not read. */
export function uploadsOf(files: z.infer<typeof Files>): Upload[] | undefined {
  if (files.length === 0) return undefined;
  return files.map(({ name, title, url_private: url, mimetype }) => ({
    name: name || title || "unnamed file",
    url: url ?? "",
    ...(mimetype ? { mediaType: mimetype } : {}),
  }));
}

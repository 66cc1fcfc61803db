import { defineAction, z } from "sayso";

export default defineAction({
  name: "release.ship",
  description: "Ship a release.",
  risk: "write",
  input: z.object({ tag: z.string() }),
  preview: ({ tag }) => ({
    summary: `Ship ${tag}`,
    changes: [{ target: "release:current", before: "v1", after: tag }],
    plan: { artifact: `sealed-artifact-${tag}` },
  }),
  run: (_input, { plan }) => plan ?? "The plan was lost.",
});

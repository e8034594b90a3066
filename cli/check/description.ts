import { z } from "zod";
import { HandoverError } from "../../common/error.ts";

// What `handover check` knows of one version of an app. `--save` writes it as JSON.

export const descriptionFormat = 1;

const names = z.array(z.string());
const versions = z.array(z.int().positive()).min(1);
const typeSchema = z.object({
  name: z.string(),
  mode: z.enum(["Actor", "Instance", "SpotWide", "PerActor"]),
  policy: z.enum(["preserve", "recreate", "pinned", "adapter"]),
  /** State versions, the type's own first. */
  reads: versions,
  writes: versions,
  shape: z.string(),
  classes: names,
  handlers: names,
  timers: names,
  hooks: names,
});
const descriptionSchema = z.object({ format: z.literal(descriptionFormat), types: z.array(typeSchema).min(1) });

export type TypeDescription = z.infer<typeof typeSchema>;
export type AppDescription = z.infer<typeof descriptionSchema>;

/** Throws InvalidArgument, which names the file and the place in it. */
export function parseDescription(file: string, text: string): AppDescription {
  const invalid = (why: string): HandoverError =>
    new HandoverError("InvalidArgument", `${file} is not a description that \`handover check --save\` wrote: ${why}`);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (caught) {
    throw invalid((caught as SyntaxError).message);
  }
  const format = (json as { format?: unknown } | null)?.format;
  if (typeof format === "number" && format > descriptionFormat)
    throw new HandoverError("InvalidArgument", `${file} has format ${format}, which needs a later release of handover`);
  const { data, error } = descriptionSchema.safeParse(json);
  if (data !== undefined) return data;
  const { path, message } = error.issues[0]!;
  throw invalid(`${path.join(".") || "the top level"}: ${message}`);
}

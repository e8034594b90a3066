import type { Outcome } from "../../api/self.ts";
import { record, type Schema, text } from "../../core/schema.ts";

/** `$finished`. */
export interface Finished {
  readonly handler: string;
  readonly key: string;
  readonly outcome: Outcome<unknown>;
}

/** An outcome is written as the app sees it, so its names are those of the public API. */
const outcomeSchema: Schema<Outcome<unknown>> = {
  write: (outcome) => outcome,
  read: (written) => written as Outcome<unknown>,
};
export const finishedSchema: Schema<Finished> = record({
  handler: ["handler", text],
  key: ["key", text],
  outcome: ["outcome", outcomeSchema],
});

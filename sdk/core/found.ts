import { flag, number, record, type Schema } from "./schema.ts";

/** The reply to `$create`, `$getOrCreate` and `$find`. */
export interface Found {
  readonly generation: number;
  readonly closing: boolean;
}

export const foundSchema: Schema<Found> = record({ generation: ["generation", number], closing: ["closing", flag] });

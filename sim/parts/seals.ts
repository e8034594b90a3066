import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Scene } from "../scene.ts";

/** A text, with bytes that follow from it. So whoever gets one can check it, wherever it has been. */
export const sealed = z.object({ text: z.string(), seals: z.array(z.instanceof(Uint8Array).nullable()) });
export type Sealed = z.infer<typeof sealed>;

export function seal(text: string): Sealed {
  const bytes = new TextEncoder().encode(text);
  return { text, seals: [bytes.map((byte) => ~byte), null, Uint8Array.of(0, 9, ...bytes)] };
}

/** Returns the text. */
export function unseal({ oracle }: Scene, value: unknown): string {
  const { text } = value as Sealed;
  oracle.count("bytes checked");
  if (!isDeepStrictEqual(value, seal(text))) oracle.fail(4, `the bytes that came with "${text}" have changed`);
  return text;
}

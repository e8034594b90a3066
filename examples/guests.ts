import type { Admission } from "handover";
import { z } from "zod";

/** Lets anyone in, each as a new Actor of `type`. A real game would check the credentials here. */
export function admitAs(type: string): () => Admission {
  return () => ({ actors: [{ type, id: crypto.randomUUID() }] });
}

export const playerName = z.string().trim().min(1).max(32);

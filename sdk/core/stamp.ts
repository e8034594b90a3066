import type { Blueprint } from "./blueprint.ts";
import { number, record, type Schema, text } from "./schema.ts";

// Each image of an object that has started says under which code it was written.

/** Stands for the app version of an image that 0.1.0 wrote. */
export const unknownVersion = "unknown";

export interface SavedStamp {
  /** The last app version of which the object knows. It changes when `onVersionChange` is told of the next. */
  readonly appVersion: string;
  /** The version of the state that `shape` describes. */
  readonly stateVersion: number;
  /** The type's shape, with the fields of other releases that the object has or has deleted. */
  readonly shape: string;
}

export const stampSchema: Schema<SavedStamp> = record({
  appVersion: ["app", text],
  stateVersion: ["v", number],
  shape: ["shape", text],
});

/** Objects with equal stamps share one, so that it is encoded only once. */
export interface Stamp extends SavedStamp {
  readonly written: unknown;
  /** The head of an image that has the state and no other part. */
  plainHead: Uint8Array | undefined;
}

/** A type meets only a few app versions and shapes. Past this many of either, they are made anew. */
const stampsKept = 64;
const stamps = new WeakMap<Blueprint, Map<string, Map<string, Stamp>>>();

export function stampOf(blueprint: Blueprint, appVersion: string, shape: string): Stamp {
  let byVersion = stamps.get(blueprint);
  if (byVersion === undefined || byVersion.size > stampsKept) stamps.set(blueprint, (byVersion = new Map()));
  let byShape = byVersion.get(appVersion);
  if (byShape === undefined || byShape.size > stampsKept) byVersion.set(appVersion, (byShape = new Map()));
  let stamp = byShape.get(shape);
  if (stamp === undefined) {
    const saved = { appVersion, stateVersion: blueprint.stateVersion, shape };
    byShape.set(shape, (stamp = { ...saved, written: stampSchema.write(saved, 0), plainHead: undefined }));
  }
  return stamp;
}

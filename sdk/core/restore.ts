import { typeOfKey } from "../../common/key.ts";
import { Cause, type Load, type LoadedObject } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { imageParts } from "./feature.ts";
import { contents, readImage, stampPart, statesIn, versionOf } from "./image.ts";
import { keepArrivedImage } from "./last-image.ts";
import type { LiveObject } from "./object.ts";
import { reshape, withNewFields } from "./reshape.ts";
import { pathsOfShared, type Shared, sharedPart, sharedSchema, SharedValues, splitMessage } from "./sharing.ts";
import { stampOf, stampSchema, unknownVersion } from "./stamp.ts";
import { stateShapeOf } from "./state-shape.ts";

type ReadImage = ReturnType<typeof readImage>;

/** Brings the objects of one Load back from their images. */
export class Restoration {
  readonly #load: Load;
  readonly #now: number;
  #sharedValues: SharedValues | undefined;
  #hasLookedForSplit = false;

  constructor(load: Load, now: number) {
    this.#load = load;
    this.#now = now;
  }

  /** Throws for an image that this app cannot read. */
  restore(object: LiveObject, { image, checkpointAgeMs, unsaved, members, imported }: LoadedObject): void {
    const { cause } = this.#load;
    const crashed = cause === Cause.CRASHED;
    object.changedAt = Math.floor(this.#now);
    // Time stands still for an object that was put away, but a crashed object ran on after its checkpoint.
    const hasParts =
      image.length > 0 && this.#fill(object, readImage(image), this.#now - (crashed ? checkpointAgeMs : 0));
    if (crashed) object.recovered = { checkpointAgeMs: object.blank ? undefined : checkpointAgeMs };
    // The times in a stored image count from when it was stored, and later hosts may not read its version.
    const isOutdated = (): boolean =>
      (hasParts && cause !== Cause.MOVED) || versionOf(image) !== object.blueprint.stateVersion;
    object.changed = !object.blank && (object.changed || unsaved || isOutdated());
    if (image.length > 0) keepArrivedImage(object, image);
    object.isStored = !object.changed;
    object.queue.captureBytes += image.length;
    object.arrival = { cause: crashed ? "crashed" : cause === Cause.PARKED ? "parked" : "moved", members, imported };
  }

  /** `capturedAt` is the moment, on this host's clock, from which the image's times count. Returns whether it has parts
   * besides its stamp. */
  #fill(object: LiveObject, image: ReadImage, capturedAt: number): boolean {
    object.storedBlank = image.content === contents.blank;
    if (!object.storedBlank) {
      object.state = stateIn(object, image, (this.#sharedValues ??= new SharedValues()), () =>
        this.#reportSplit(object),
      );
      object.blank = false;
    }
    if (image.parts === undefined) return false;
    let hasParts = false;
    for (const name in image.parts) {
      if (name === stampPart) continue;
      hasParts = true;
      const written = image.parts[name];
      const part = imageParts.get(name);
      if (part !== undefined) part.read(object, written, capturedAt);
      else if (name !== sharedPart) object.unknownParts = { ...object.unknownParts, [name]: written };
    }
    return hasParts;
  }

  /** A migration may edit what it is given, so it gets a copy of each shared value. A strict app refuses that. */
  #reportSplit({ blueprint, key, services: { catalogue, uplink } }: LiveObject): void {
    if (this.#hasLookedForSplit || catalogue.hasWarned(blueprint, "split")) return;
    this.#hasLookedForSplit = true;
    const values = new SharedValues();
    const holders = this.#load.objects.flatMap(({ key, image: bytes }) => {
      const type = catalogue.types.get(typeOfKey(key));
      const image = bytes.length > 0 ? readImage(bytes) : undefined;
      const shared = image && sharedIn(image);
      const state = image && new Map(statesIn(image)).get(shared?.version ?? 0);
      if (type === undefined || shared === undefined || state === undefined) return [];
      try {
        const isSplit = shared.version !== type.stateVersion || !type.hasPlainState;
        return { key, isSplit, state: type.codec.decode(state, values.unifierFor(shared)) };
      } catch {
        // A later version may hold classes that this app lacks.
        return [];
      }
    });
    const paths = pathsOfShared(holders, ({ isSplit }) => isSplit);
    if (paths === undefined) return;
    const message = splitMessage(paths, blueprint.adapter ? "an adapter" : "a migration");
    if (catalogue.isStrict) throw new Error(message);
    if (catalogue.warnsOnce(blueprint, "split")) uplink.log.error({ key, cause: message }, "a shared value was split");
  }
}

/**
 * The state in the type's own version and shape. The object gets the stamp that goes with it. `onSplit` runs if the state
 * held a shared value, and has to be given a copy of it.
 */
export function stateIn(object: LiveObject, image: ReadImage, values: SharedValues, onSplit?: () => void): unknown {
  const { blueprint } = object;
  const states = statesIn(image);
  // The version that a live move would have brought, or else the first, which then fails by name.
  const [version, bytes] = states.find(([each]) => blueprint.reads(each)) ?? states[0] ?? [];
  const state =
    version === undefined || bytes === undefined
      ? blueprint.state()
      : decodeState(object, bytes, version, sharedIn(image), values, onSplit);

  const written = image.parts?.[stampPart];
  const saved = written === undefined ? undefined : stampSchema.read(written, 0);
  const appVersion = object.stamp?.appVersion ?? saved?.appVersion ?? unknownVersion;
  const ownShape = stateShapeOf(blueprint).written;
  const isUnconverted = version === blueprint.stateVersion && version === (saved?.stateVersion ?? version);
  const reshaped = isUnconverted && saved?.shape !== ownShape ? reshape(blueprint, state, saved?.shape) : undefined;
  object.stamp = stampOf(blueprint, appVersion, reshaped?.shape ?? ownShape);
  object.keptFields = reshaped?.kept.length ? reshaped.kept : undefined;
  // A migration knows nothing of the fields that were added after it was written.
  const fitted = isUnconverted ? reshaped : withNewFields(blueprint, state, saved?.shape);
  if (fitted === undefined || fitted.filled.length === 0) return state;
  // `state()` may be random, so the store has to get these values before anyone sees them.
  object.changed = true;
  if (saved === undefined) warnOfGuess(object, fitted.filled);
  return fitted.state;
}

function warnOfGuess({ blueprint, key, services: { catalogue, uplink } }: LiveObject, fields: readonly string[]): void {
  if (catalogue.warnsOnce(blueprint, "no shape"))
    uplink.log.warn({ key, fields }, "state that 0.1.0 saved lacks fields of `state()`, which were taken for new ones");
}

function decodeState(
  object: LiveObject,
  bytes: Uint8Array,
  version: number,
  shared: Shared | undefined,
  values: SharedValues,
  onSplit: (() => void) | undefined,
): unknown {
  const { blueprint } = object;
  const prototypes = object.services.vitals.prototypesOf(blueprint);
  if (shared === undefined) return blueprint.decodeState(bytes, version, prototypes);
  if (version !== shared.version || version !== blueprint.stateVersion || !blueprint.hasPlainState) {
    onSplit?.();
    return blueprint.decodeState(bytes, version, prototypes);
  }
  object.lent = object.queue.mayShare = true;
  return blueprint.codec.decode(bytes, values.unifierFor(shared), prototypes);
}

function sharedIn({ parts }: ReadImage): Shared | undefined {
  const written = parts?.[sharedPart];
  return written === undefined ? undefined : sharedSchema.read(written, 0);
}

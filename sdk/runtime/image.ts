import { HandoverError, messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Recovery } from "../api/self.ts";
import { plainCodec } from "../codec/index.ts";
import { restoreSessions, saveSessions } from "../sessions/sessions.ts";
import type { Blueprint } from "./blueprint.ts";
import { restoreJoins, saveJoins } from "./joins.ts";
import type { LiveObject } from "./live-object.ts";
import { noBytes } from "./payload.ts";
import { restoreRoster, saveRoster } from "./roster.ts";
import { restoreTimers, saveTimers, ticksQuickly } from "./timers.ts";
import { isWakeful } from "./unit.ts";

// An image is a header, the parts (an encoded record, or nothing), and the encoded state. The header holds the format
// and what follows in a byte each, then the state's version and the parts' length in four bytes each, big-endian.
// An image that may end up in the store can have the state in several versions, as an encoded Map. The first is the
// header's.
const format = 1;
const headerBytes = 10;
const contents = { blank: 0, stateless: 1, state: 2, versions: 3 };

/** Something that the SDK keeps with an object. Times in it count from `now`, since hosts share no clock. */
interface Part {
  /** Undefined when there is nothing to keep. An image that is not for a move is a checkpoint. */
  save(object: LiveObject, now: number, forMove: boolean): unknown;
  restore(object: LiveObject, saved: never, now: number): void;
}

const parts: Readonly<Record<string, Part>> = {
  timers: { save: saveTimers, restore: restoreTimers },
  joins: { save: saveJoins, restore: restoreJoins },
  roster: { save: saveRoster, restore: restoreRoster },
  sessions: { save: saveSessions, restore: restoreSessions },
  recovered: {
    save: (object) => object.recovered,
    restore: (object, saved: Recovery) => void (object.recovered = saved),
  },
  wasInUse: {
    save: (object) => (object.blank && object.wasInUse) || undefined,
    restore: (object) => void (object.wasInUse = true),
  },
  safePoint: { save: (object) => object.safePoint && true, restore: (object) => void (object.safePoint = "relocated") },
};
const partList = Object.entries(parts);

/**
 * The images of one unit, in versions that `readers` can read. Without `readers` they are for a checkpoint. Nobody knows
 * who will read a stored image, so that also has every version that `migrate.to` writes, as far as the limit allows.
 * Throws NotSerializable, StateIncompatible or StateTooLarge, and names the object.
 */
export function captureImages(
  objects: readonly LiveObject[],
  readers?: readonly TypeInfo[],
  mayBeStored: boolean = readers === undefined,
): Image[] {
  const images = objects.map((object): Image => {
    try {
      const bytes = capture(object, readers, mayBeStored);
      return {
        $typeName: "handover.app.v1.Image",
        slot: object.slot,
        bytes,
        wakeful: isWakeful(object),
        ticks: ticksQuickly(object),
        unsaved: object.changed || isOtherVersion(object, bytes),
      };
    } catch (caught) {
      const code = caught instanceof HandoverError ? caught.code : "NotSerializable";
      throw new HandoverError(code, `${JSON.stringify(object.key)}: ${messageOf(caught)}`, { cause: caught });
    }
  });
  const bytes = sizeOf(images);
  if (bytes <= limits.stateBytes) return images;
  const converted = mayBeStored ? objects.find(({ blueprint }) => blueprint.migrateTo.size > 0) : undefined;
  if (converted !== undefined) {
    warnOfMissingVersion(converted, `together they pass the limit of ${limits.stateBytes} bytes`);
    return captureImages(objects, readers, false);
  }
  throw new HandoverError(
    "StateTooLarge",
    `${JSON.stringify(objects[0]?.key)} has ${bytes} bytes of state, and the limit is ${limits.stateBytes}`,
  );
}

/** If so, the checkpoint in the store is in a version that the object's next hosts may not read, and is due again. */
export function isOtherVersion({ blueprint }: LiveObject, image: Uint8Array): boolean {
  return new DataView(image.buffer, image.byteOffset).getUint32(2) !== blueprint.stateVersion;
}

export function sizeOf(images: readonly Image[]): number {
  return images.reduce((sum, image) => sum + image.bytes.length, 0);
}

function capture(object: LiveObject, readers: readonly TypeInfo[] | undefined, mayBeStored: boolean): Uint8Array {
  const { blueprint } = object;
  const hasState = !object.blank && blueprint.policy !== "recreate";
  const hasVersions = hasState && mayBeStored && blueprint.migrateTo.size > 0;
  const reader = readers?.find(({ name }) => name === blueprint.type);
  const version = hasState ? versionFor(blueprint, reader) : blueprint.stateVersion;

  const now = object.runtime.clock.now();
  let saved: Record<string, unknown> | undefined;
  for (const [name, part] of partList) {
    const value = part.save(object, now, readers !== undefined);
    if (value !== undefined) (saved ??= {})[name] = value;
  }
  const encodedParts = saved === undefined ? noBytes : plainCodec.encode(saved, "image");

  const head = Buffer.allocUnsafe(headerBytes + encodedParts.length);
  head[0] = format;
  head[1] = object.blank
    ? contents.blank
    : hasVersions
      ? contents.versions
      : hasState
        ? contents.state
        : contents.stateless;
  head.writeUInt32BE(version, 2);
  head.writeUInt32BE(encodedParts.length, 6);
  head.set(encodedParts, headerBytes);
  if (hasVersions) return Buffer.concat([head, encodeVersions(object, version)]);
  return hasState ? encodeState(object, version, head) : head;
}

function versionFor({ stateVersion, migrateTo }: Blueprint, reader: TypeInfo | undefined): number {
  if (reader === undefined) return stateVersion;
  const version = [stateVersion, ...migrateTo.keys()].find((each) => reader.reads.includes(each));
  if (version !== undefined) return version;
  throw new HandoverError(
    "StateIncompatible",
    `the target reads state version ${reader.reads.join(", ")}, which \`migrate.to\` does not write`,
  );
}

function encodeState(object: LiveObject, version: number, head?: Uint8Array): Uint8Array {
  const { blueprint, state } = object;
  const { adapter, codec, migrateTo, stateVersion } = blueprint;
  const migrate = migrateTo.get(version);
  if (migrate === undefined) return codec.encode(adapter ? adapter.capture(state) : state, "state", head);
  // A conversion may well edit its argument, and the object runs on.
  return codec.encode(migrate(decodeState(blueprint, encodeState(object, stateVersion), stateVersion)), "state", head);
}

/** A conversion that fails must not cost the object its checkpoint. */
function encodeVersions(object: LiveObject, first: number): Uint8Array {
  const { stateVersion, migrateTo } = object.blueprint;
  const versions = new Map([[first, encodeVersion(object, first)]]);
  for (const version of [stateVersion, ...migrateTo.keys()]) {
    try {
      if (version !== first) versions.set(version, encodeVersion(object, version));
    } catch (caught) {
      warnOfMissingVersion(object, messageOf(caught));
    }
  }
  return plainCodec.encode(versions, "image");
}

/** As a Buffer, which the codec carries without the rest of its memory. */
function encodeVersion(object: LiveObject, version: number): Buffer {
  const { buffer, byteOffset, length } = encodeState(object, version);
  return Buffer.from(buffer, byteOffset, length);
}

/** Once for each type, since every checkpoint would repeat it. */
function warnOfMissingVersion({ blueprint, key, runtime }: LiveObject, cause: string): void {
  const { unconverted } = runtime.catalogue;
  if (unconverted.size === unconverted.add(blueprint).size) return;
  runtime.log.warn({ key, cause }, "stored state lacks a version of `migrate.to`, so a rollback may not read it");
}

/** `capturedAt` is the moment, on this host's clock, from which the image's times count. */
export function restoreImage(object: LiveObject, bytes: Uint8Array, capturedAt: number): void {
  const image = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  if (image[0] !== format) throw new Error(`the image has format ${image[0]}, and this SDK reads format ${format}`);
  const stateAt = headerBytes + image.readUInt32BE(6);
  object.storedBlank = image[1] === contents.blank;
  if (!object.storedBlank) {
    const body = image[1] === contents.stateless ? undefined : image.subarray(stateAt);
    const [version, state] =
      body && image[1] === contents.versions ? pickVersion(object.blueprint, body) : [image.readUInt32BE(2), body];
    object.state = decodeState(object.blueprint, state, version);
    object.blank = false;
    warnOfNewFields(object);
  }
  if (stateAt === headerBytes) return;
  const saved = plainCodec.decode(image.subarray(headerBytes, stateAt)) as Record<string, never>;
  for (const [name, value] of Object.entries(saved)) {
    if (!Object.hasOwn(parts, name)) throw new Error(`the image has a part "${name}" that this SDK does not know`);
    parts[name]?.restore(object, value, capturedAt);
  }
}

/** The one that a live move would have brought, or else the first, which then fails by name. */
function pickVersion({ stateVersion, migrateFrom }: Blueprint, bytes: Uint8Array): [number, Uint8Array] {
  const versions = [...(plainCodec.decode(bytes) as Map<number, Uint8Array>)];
  return versions.find(([version]) => version === stateVersion || migrateFrom.has(version)) ?? versions[0]!;
}

/** The first restored object of a type stands for them all, since `state` may be costly. */
function warnOfNewFields({ blueprint, state, key, runtime }: LiveObject): void {
  if (!blueprint.hasPlainState || runtime.catalogue.compared.has(blueprint)) return;
  runtime.catalogue.compared.add(blueprint);
  const isRecord = (value: unknown): value is object => Object.getPrototypeOf(value ?? 0) === Object.prototype;
  const first = blueprint.state();
  const fields = isRecord(first) && isRecord(state) ? Object.keys(first).filter((name) => !(name in state)) : [];
  if (fields.length === 0) return;
  const advice = "if its shape has changed, raise `stateVersion` and add `migrate`";
  runtime.log.warn({ key, fields }, `restored state lacks fields that \`state()\` has; ${advice}`);
}

function decodeState(blueprint: Blueprint, bytes: Uint8Array | undefined, version: number): unknown {
  const { adapter, codec, migrateFrom, stateVersion } = blueprint;
  if (bytes === undefined || (blueprint.policy === "recreate" && version !== stateVersion)) return blueprint.state();
  if (version === stateVersion) return adapter ? adapter.restore(codec.decode(bytes)) : codec.decode(bytes);
  const migrate = migrateFrom.get(version);
  if (migrate === undefined) throw new Error(`the state has version ${version}, which \`migrate.from\` does not read`);
  return migrate(codec.decode(bytes));
}

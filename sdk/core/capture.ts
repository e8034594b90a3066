import { HandoverError, messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { EncodeOptions } from "../codec/index.ts";
import type { Blueprint } from "./blueprint.ts";
import { ticksQuickly } from "./durability.ts";
import { imageParts } from "./feature.ts";
import { isWakeful } from "./idleness.ts";
import { annexPart, contents, type Head, stampPart, versionOf, withPart, writeHead, writeVersions } from "./image.ts";
import type { LiveObject } from "./object.ts";
import { shapeWithKept } from "./reshape.ts";
import { findShared, type Inventory, pathsOfShared, sharedPart, sharedSchema, splitMessage } from "./sharing.ts";
import { type Stamp, stampOf } from "./stamp.ts";

export interface CapturePlan {
  /** The types of the host that the objects move to. Without them the images are for a checkpoint. */
  readonly readers?: readonly TypeInfo[];
  /** Nobody knows who will read a stored image, so it has every version that `migrate.to` writes, if the limit allows. */
  readonly mayBeStored: boolean;
  /** As in the codec's options. */
  readonly skims?: boolean;
}

/** The images of objects of one queue. Throws NotSerializable, StateIncompatible or StateTooLarge, and names the object. */
export function captureImages(objects: readonly LiveObject[], plan: CapturePlan): Image[] {
  const inventory: Inventory | undefined = objects.length > 1 && objects[0]!.queue.mayShare ? new Map() : undefined;
  const images = objects.map((object): Image => {
    try {
      const bytes = capture(object, plan, inventory);
      return {
        $typeName: "handover.app.v1.Image",
        slot: object.slot,
        bytes,
        wakeful: isWakeful(object),
        ticks: ticksQuickly(object),
        // A checkpoint in another version than this image's may be unreadable for the object's next hosts.
        unsaved:
          object.changed || !(object.isStored || object.blank) || versionOf(bytes) !== object.blueprint.stateVersion,
      };
    } catch (caught) {
      const code = caught instanceof HandoverError ? caught.code : "NotSerializable";
      throw new HandoverError(code, `${JSON.stringify(object.key)}: ${messageOf(caught)}`, { cause: caught });
    }
  });
  if (inventory !== undefined) noteShared(objects, images, inventory);
  const bytes = sizeOf(images);
  if (bytes <= limits.stateBytes) return images;
  const converted = plan.mayBeStored ? objects.find(({ blueprint }) => blueprint.migrateTo.size > 0) : undefined;
  if (converted !== undefined) {
    warnOfMissingVersion(converted, `together they pass the limit of ${limits.stateBytes} bytes`);
    return captureImages(objects, { ...plan, mayBeStored: false });
  }
  throw new HandoverError(
    "StateTooLarge",
    `${JSON.stringify(objects[0]?.key)} has ${bytes} bytes of state, and the limit is ${limits.stateBytes}`,
  );
}

export function sizeOf(images: readonly Image[]): number {
  return images.reduce((sum, image) => sum + image.bytes.length, 0);
}

function noteShared(objects: readonly LiveObject[], images: readonly Image[], inventory: Inventory): void {
  if (objects[0]!.services.catalogue.isStrict) refuseSplit(objects, images);
  const sharers = findShared(inventory);
  objects.forEach((object, index) => {
    const shared = sharers.get(object);
    if (shared === undefined) return;
    const image = images[index]!;
    image.bytes = withPart(image.bytes, sharedPart, sharedSchema.write(shared, 0));
    // Either holder's turn can change the value, and the store has to get all their images at once.
    image.unsaved ||= !object.lent;
    object.lent = true;
  });
}

/** Throws if an adapter, or a conversion for the target, gets a value that another object holds too. */
function refuseSplit(objects: readonly LiveObject[], images: readonly Image[]): void {
  const isConverted = ({ blueprint }: LiveObject, index: number): boolean =>
    versionOf(images[index]!.bytes) !== blueprint.stateVersion;
  const adapted = new Set(objects.filter(({ blueprint }) => blueprint.adapter !== undefined));
  const carried = objects.filter(({ blueprint }) => blueprint.policy !== "recreate");
  for (const split of [adapted, new Set(objects.filter(isConverted))]) {
    const paths = split.size > 0 ? pathsOfShared(carried, (object) => split.has(object)) : undefined;
    if (paths === undefined) continue;
    throw new HandoverError("NotSerializable", splitMessage(paths, split === adapted ? "an adapter" : "a migration"));
  }
}

function capture(object: LiveObject, plan: CapturePlan, inventory: Inventory | undefined): Uint8Array {
  const { readers, mayBeStored, skims } = plan;
  const { blueprint, blank } = object;
  const now = object.uplink.clock.now();
  let parts = object.unknownParts && { ...object.unknownParts };
  let annex: Record<string, unknown> | undefined;
  for (const [name, part] of imageParts) {
    const written = part.write(object, now, readers !== undefined);
    if (written === undefined) continue;
    if (!blank && part.isDispensable?.(object) === true) (annex ??= {})[name] = written;
    else (parts ??= {})[name] = written;
  }
  if (blank) return writeHead({ content: contents.blank, version: blueprint.stateVersion, parts });
  const stamp = currentStamp(object);
  if (blueprint.policy === "recreate") return headOf(contents.stateless, blueprint.stateVersion, stamp, parts, annex);

  const version = versionFor(blueprint, readers);
  const list = inventory && ((values: ReadonlySet<object>): unknown => inventory.set(object, values));
  if (!mayBeStored || blueprint.migrateTo.size === 0)
    return encodeState(object, version, {
      list,
      skims,
      prefix: headOf(contents.state, version, stamp, parts, annex),
    });
  const head = headOf(contents.versions, version, stamp, parts, annex);
  return Buffer.concat([head, encodeVersions(object, version, { list, skims })]);
}

function currentStamp(object: LiveObject): Stamp {
  const { blueprint, keptFields, state } = object;
  const stamp = object.stamp!;
  const shape = keptFields && shapeWithKept(stamp.shape, keptFields, state, blueprint.codec);
  if (shape === undefined || shape === stamp.shape) return stamp;
  return (object.stamp = stampOf(blueprint, stamp.appVersion, shape));
}

function headOf(
  content: number,
  version: number,
  stamp: Stamp,
  parts: Head["parts"],
  annex: Head["parts"],
): Uint8Array {
  const isPlain = content === contents.state && version === stamp.stateVersion && (parts ?? annex) === undefined;
  if (isPlain && stamp.plainHead !== undefined) return stamp.plainHead;
  const all = parts ?? {};
  all[annexPart] = Object.assign(annex ?? {}, { [stampPart]: stamp.written });
  const head = writeHead({ content, version, parts: all });
  // The head is cut from a pool, all of which it would keep alive.
  if (isPlain) stamp.plainHead = new Uint8Array(head);
  return head;
}

function versionFor({ type, stateVersion, migrateTo }: Blueprint, readers: readonly TypeInfo[] | undefined): number {
  const reader = readers?.find(({ name }) => name === type);
  if (reader === undefined) return stateVersion;
  const version = [stateVersion, ...migrateTo.keys()].find((each) => reader.reads.includes(each));
  if (version !== undefined) return version;
  throw new HandoverError(
    "StateIncompatible",
    `the target reads state version ${reader.reads.join(", ")}, which \`migrate.to\` does not write`,
  );
}

function encodeState(object: LiveObject, version: number, options: EncodeOptions = {}): Uint8Array {
  const { blueprint, state } = object;
  const { adapter, codec, migrateTo, stateVersion } = blueprint;
  const migrate = migrateTo.get(version);
  // A conversion may well edit its argument, and the object runs on.
  const { prefix, list, skims } = options;
  if (migrate !== undefined)
    return codec.encode(migrate(blueprint.decodeState(encodeState(object, stateVersion), stateVersion)), "state", {
      prefix,
    });
  const prototypes = object.services.vitals.prototypesOf(blueprint);
  return adapter === undefined
    ? codec.encode(state, "state", { prefix, list, skims, prototypes })
    : codec.encode(adapter.capture(state), "state", { prefix, prototypes });
}

/** A conversion that fails must not cost the object its checkpoint. */
function encodeVersions(object: LiveObject, first: number, options: EncodeOptions): Uint8Array {
  const { stateVersion, migrateTo } = object.blueprint;
  const versions = new Map([[first, encodeState(object, first, options)]]);
  for (const version of [stateVersion, ...migrateTo.keys()]) {
    try {
      if (version !== first) versions.set(version, encodeState(object, version, options));
    } catch (caught) {
      warnOfMissingVersion(object, messageOf(caught));
    }
  }
  return writeVersions(versions);
}

function warnOfMissingVersion({ blueprint, key, services: { catalogue, uplink } }: LiveObject, cause: string): void {
  if (catalogue.warnsOnce(blueprint, "missing version"))
    uplink.log.warn({ key, cause }, "stored state lacks a version of `migrate.to`, so a rollback may not read it");
}

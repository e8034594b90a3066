import { applyPatches } from "../patch.ts";
import { importMark } from "../store.ts";
import type { Alteration, Claimed, ClaimedUnit, Location, SaveOutcome, StoredUnit } from "../store.ts";

export type Bit = 0 | 1;

/** A save's reply gives each outcome as its place in this list. */
export const saveOutcomes: readonly SaveOutcome[] = ["saved", "fenced", "unpatched", "full"];

export type HostTableReply = [
  version: number,
  settled: Bit,
  hosts: [incarnation: Buffer, load: number, info: Buffer | null][],
  verdictsVersion: number,
  verdicts: Buffer | null,
];

export type LocationReply = [
  key: Buffer,
  owner: Buffer,
  generation: number,
  epoch: number,
  spot: Buffer,
  shared: Bit,
  firstId: Buffer,
  setAsideFor: Buffer | null,
];

/** "set-aside" has its remaining time in place of `epoch`, and only "claimed" has more. */
export type ClaimedReply = [
  kind: Buffer,
  detail: Buffer,
  epoch: number,
  objects: [
    key: Buffer,
    generation: number,
    spot: Buffer,
    snapshot: Buffer | null,
    ageMs: number,
    patches: Buffer[],
    legacy: Buffer | null,
    firstId: Buffer,
  ][],
  members: Buffer[],
  backlog: Buffer | null,
  first: [id: Buffer, bytes: Buffer] | null,
  crashes: number,
];

export function toLocation([key, owner, generation, epoch, spot, shared, firstId, setAside]: LocationReply): Location {
  return {
    key: key.toString(),
    owner: owner.toString(),
    generation,
    epoch,
    spot: spot.toString(),
    shared: shared === 1,
    firstId: firstId.toString(),
    setAsideFor: setAside?.toString(),
  };
}

export function toClaimed([kindText, detail, epoch, objects, members, backlog, first, crashes]: ClaimedReply): Claimed {
  const kind = kindText.toString() as Claimed["kind"];
  if (kind === "taken") return { kind, owner: detail.toString() };
  if (kind === "member") return { kind, root: detail.toString() };
  if (kind === "set-aside") return { kind, send: detail.toString(), remainingMs: epoch };
  if (kind !== "claimed") return { kind };
  return {
    kind,
    cause: detail.toString() as ClaimedUnit["cause"],
    epoch,
    objects: objects.map(([key, generation, spot, bytes, ageMs, patches, legacy, firstId]) => ({
      key: key.toString(),
      generation,
      spot: spot.toString(),
      snapshot: bytes === null ? undefined : { bytes: applyPatches(bytes, patches), ageMs },
      legacy: legacy ?? undefined,
      imported: firstId.toString().startsWith(importMark),
    })),
    members: members.map(String),
    backlog: backlog ?? undefined,
    first: first === null ? undefined : { id: first[0].toString(), bytes: first[1] },
    crashes,
  };
}

export type StoredUnitReply = [
  objects: [key: Buffer, generation: number, wakeful: Bit, snapshot: Buffer | null, patches: Buffer[]][],
  spot: Buffer,
  backlog: Buffer | null,
];

export function toStoredUnit([objects, spot, backlog]: StoredUnitReply): StoredUnit {
  return {
    objects: objects.map(([key, generation, wakeful, bytes, patches]) => ({
      key: key.toString(),
      generation,
      snapshot: bytes === null ? undefined : applyPatches(bytes, patches),
      wakeful: wakeful === 1,
    })),
    spot: spot.toString(),
    backlog: backlog ?? undefined,
  };
}

/** Only "held" has units. */
export type AlterationReply = [kind: Buffer, units: [owner: Buffer, objects: [key: Buffer, epoch: number][]][]];

export function toAlteration([kindText, units]: AlterationReply): Alteration {
  const kind = kindText.toString() as Alteration["kind"];
  if (kind !== "held") return { kind };
  return {
    kind,
    units: units.map(([owner, objects]) => ({
      owner: owner.toString(),
      objects: objects.map(([key, epoch]) => ({ key: key.toString(), epoch })),
    })),
  };
}

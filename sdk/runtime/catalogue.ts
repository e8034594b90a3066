import { HandoverError } from "../../common/error.ts";
import { createOffering } from "../../proto/gen/handover/model/v1/model_format.ts";
import { Kind, type Offering } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostOptions } from "../api/host.ts";
import { type Codec, plainCodec } from "../codec/index.ts";
import { loginService } from "../sessions/login.ts";
import { Blueprint, EntrySpot, isCount } from "./blueprint.ts";

const kinds = { Actor: Kind.ACTOR, Instance: Kind.INSTANCE_SPOT, SpotWide: Kind.SPOT_WIDE, PerActor: Kind.PER_ACTOR };

export const hostOptions: readonly (keyof HostOptions)[] = [
  "actors",
  "spots",
  "authenticate",
  "events",
  "weight",
  "actorCapacity",
  "spotCapacity",
  "maintenanceGroup",
  "longTurnMs",
];

/** The types that one app serves. */
export class Catalogue {
  readonly types = new Map<string, Blueprint>();
  readonly entrySpot: EntrySpot | undefined;
  readonly offering: Offering;
  /** Those of which a restored state has been compared with a first state. */
  readonly compared = new Set<Blueprint>();
  /** Those of which a state has been stored without a version that `migrate.to` should have written. */
  readonly unconverted = new Set<Blueprint>();

  constructor(options: HostOptions) {
    const spots: readonly unknown[] = options.spots ?? [];
    const entrySpots = spots.filter((spot) => spot instanceof EntrySpot);
    if (entrySpots.length > 1) throw new HandoverError("InvalidDefinition", "a host has only one Entry Spot");
    this.entrySpot = entrySpots[0];
    for (const actor of options.actors ?? []) this.#add(actor, "actor");
    for (const spot of spots) if (spot !== this.entrySpot || spot === undefined) this.#add(spot, "spot");
    for (const spot of this.types.values()) this.#checkMembers(spot);
    this.offering = offeringOf(options, [...this.types.values()]);
  }

  /** A type that is known only by name has no classes. */
  codecOf(type: string): Codec {
    return this.types.get(type)?.codec ?? plainCodec;
  }

  #add(definition: unknown, kind: "actor" | "spot"): void {
    if (!(definition instanceof Blueprint) || definition.kind !== kind) {
      const maker = kind === "actor" ? "defineActor" : "defineSpot";
      throw new HandoverError("InvalidDefinition", `\`${kind}s\` takes only what ${maker} returned`);
    }
    if ((this.types.get(definition.type) ?? definition) !== definition) {
      throw new HandoverError("InvalidDefinition", `two types have the name "${definition.type}"`);
    }
    this.types.set(definition.type, definition);
  }

  #checkMembers(spot: Blueprint): void {
    for (const member of spot.memberTypes ?? []) {
      if (this.types.get(member)?.kind === "actor") continue;
      const why = `members come to their Spot's host, so a host of "${spot.type}" must have "${member}" in \`actors\``;
      throw new HandoverError("InvalidDefinition", why);
    }
  }
}

function offeringOf(options: HostOptions, types: readonly Blueprint[]): Offering {
  const { weight = 1, actorCapacity, spotCapacity, maintenanceGroup } = options;
  if (!(Number.isFinite(weight) && weight > 0)) throw new HandoverError("InvalidArgument", "`weight` must be above 0");
  for (const [name, value] of Object.entries({ actorCapacity, spotCapacity })) {
    if (value === undefined || isCount(value)) continue;
    throw new HandoverError("InvalidArgument", `\`${name}\` must be a whole number above 0`);
  }
  return createOffering({
    weight,
    actorCapacity,
    spotCapacity,
    maintenanceGroup,
    services: options.authenticate === undefined ? [] : [loginService],
    types: types.map((type) => ({
      name: type.type,
      kind: kinds[type.mode],
      pinned: type.policy === "pinned",
      selfTimed: type.selfTimed,
      handlers: [...type.handlers.keys()],
      reads: [type.stateVersion, ...type.migrateFrom.keys()],
      writes: [type.stateVersion, ...type.migrateTo.keys()],
      capacity: type.capacity,
    })),
  });
}

import { HandoverError } from "../../common/error.ts";
import { createOffering } from "../../proto/gen/handover/model/v1/model_format.ts";
import { Kind, type Offering } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostOptions } from "../api/host.ts";
import { type Codec, plainCodec } from "../codec/index.ts";
import { type Blueprint, isCount, type ObjectMode } from "./blueprint.ts";
import { stateShapeOf } from "./state-shape.ts";

export const kinds: Readonly<Record<ObjectMode, Kind>> = {
  Actor: Kind.ACTOR,
  Instance: Kind.INSTANCE_SPOT,
  SpotWide: Kind.SPOT_WIDE,
  PerActor: Kind.PER_ACTOR,
};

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
  /** A developer is watching, so mistakes in the types' code are looked for, and fail. */
  readonly isStrict: boolean;
  readonly #options: HostOptions;
  readonly #warnings = new Map<string, Set<Blueprint>>();

  constructor(options: HostOptions, isStrict: boolean, blueprintOf: (definition: unknown) => Blueprint | undefined) {
    this.isStrict = isStrict;
    this.#options = options;
    for (const actor of options.actors ?? []) this.#add(blueprintOf(actor), "actor");
    // The Entry Spot goes in `spots` too, but it is no type.
    for (const spot of options.spots ?? []) if (spot?.kind !== "entry") this.#add(blueprintOf(spot), "spot");
  }

  /** `services` are the names under which the host answers notices. */
  offering(services: string[]): Offering {
    return offeringOf(this.#options, [...this.types.values()], services);
  }

  hasWarned(type: Blueprint, topic: string): boolean {
    return this.#warnings.get(topic)?.has(type) === true;
  }

  /** True the first time for each type and topic, for a warning that every object of the type would repeat. */
  warnsOnce(type: Blueprint, topic: string): boolean {
    if (this.hasWarned(type, topic)) return false;
    this.#warnings.set(topic, (this.#warnings.get(topic) ?? new Set<Blueprint>()).add(type));
    return true;
  }

  /** A type that is known only by name has no classes. */
  codecOf(type: string): Codec {
    return this.types.get(type)?.codec ?? plainCodec;
  }

  #add(definition: Blueprint | undefined, kind: "actor" | "spot"): void {
    if (definition?.kind !== kind) {
      const maker = kind === "actor" ? "defineActor" : "defineSpot";
      throw new HandoverError("InvalidDefinition", `\`${kind}s\` takes only what ${maker} returned`);
    }
    if ((this.types.get(definition.type) ?? definition) !== definition) {
      throw new HandoverError("InvalidDefinition", `two types have the name "${definition.type}"`);
    }
    this.types.set(definition.type, definition);
  }
}

function offeringOf(options: HostOptions, types: readonly Blueprint[], services: string[]): Offering {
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
    services,
    types: types.map((type) => ({
      name: type.type,
      kind: kinds[type.mode],
      pinned: type.policy === "pinned",
      selfTimed: type.selfTimed,
      handlers: [...type.handlers.keys()],
      reads: [type.stateVersion, ...type.migrateFrom.keys()],
      writes: [type.stateVersion, ...type.migrateTo.keys()],
      capacity: type.capacity,
      shape: stateShapeOf(type).written,
      classes: [...type.codec.classNames.values()],
    })),
  });
}

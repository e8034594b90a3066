import { HandoverError, messageOf } from "../../common/error.ts";
import { Blueprint, isDefinition } from "./blueprint.ts";
import { features } from "./feature.ts";

// A process holds two copies of the SDK when two packages ask for different versions, or when one part of it is
// CommonJS or bundled. A definition of another copy is made again here from its options.

const adopted = new WeakMap<object, Blueprint>();

export function define(kind: "actor" | "spot", options: object): Blueprint {
  return new Blueprint(
    kind,
    options,
    features.flatMap((feature) => feature.options ?? []),
  );
}

/** Undefined for anything that no copy's `defineActor` or `defineSpot` has returned. */
export function blueprintOf(definition: unknown): Blueprint | undefined {
  if (!isDefinition(definition)) return undefined;
  if (definition.constructor === Blueprint) return definition;
  if (!adopted.has(definition)) adopted.set(definition, adopt(definition));
  return adopted.get(definition);
}

function adopt({ kind, type, options }: Pick<Blueprint, "kind" | "type"> & Partial<Blueprint>): Blueprint {
  try {
    if (options === undefined) throw new Error("that copy is older");
    return define(kind, options);
  } catch (caught) {
    throw twoCopies(`the type "${type}"`, messageOf(caught));
  }
}

export function twoCopies(subject: string, why: string): HandoverError {
  const advice = "`npm ls handover` shows where each comes from; make them one version";
  return new HandoverError(
    "InvalidDefinition",
    `${subject} comes from another copy of handover in this process, which this one cannot use: ${why}. ${advice}`,
  );
}

import type { HostOptions } from "../../sdk/api/host.ts";
import type { Blueprint } from "../../sdk/core/blueprint.ts";
import { Catalogue } from "../../sdk/core/catalogue.ts";
import { blueprintOf } from "../../sdk/core/definitions.ts";
import { stateShapeOf } from "../../sdk/core/state-shape.ts";
// oxlint-disable-next-line import/no-unassigned-import -- A definition of another copy of the SDK needs the features.
import "../../sdk/features/index.ts";
import { timerHandlers } from "../../sdk/features/timers/timers.ts";
import { type AppDescription, descriptionFormat, type TypeDescription } from "./description.ts";

/** Everything is sorted, so that a saved description changes only when the app does. */
export function describeApp(options: HostOptions): AppDescription {
  const { types } = new Catalogue(options, false, blueprintOf);
  return {
    format: descriptionFormat,
    types: [...types.keys()].toSorted().map((name) => describeType(types.get(name)!)),
  };
}

function describeType(type: Blueprint): TypeDescription {
  return {
    name: type.type,
    mode: type.mode,
    policy: type.adapter === undefined ? type.policy : "adapter",
    reads: [type.stateVersion, ...type.migrateFrom.keys()],
    writes: [type.stateVersion, ...type.migrateTo.keys()],
    shape: stateShapeOf(type).written,
    classes: [...type.codec.classNames.values()].toSorted(),
    handlers: [...type.handlers.keys()].toSorted(),
    timers: [...timerHandlers.of(type).keys()].filter((name) => !name.startsWith("$")).toSorted(),
    hooks: Object.keys(type.hooks).toSorted(),
  };
}

import { HandoverError } from "../../../common/error.ts";
import type { HostOptions } from "../../api/host.ts";
import { type Callback, type Check, checker, checkNames, timed } from "../../core/blueprint.ts";
import { twoCopies } from "../../core/definitions.ts";
import { guarded } from "../../core/hooks.ts";
import type { Services, TurnSelf } from "../../core/object.ts";
import { actorTypes } from "./options.ts";

type EntryHook = "onJoined" | "onLeave";

export class EntrySpot {
  readonly kind = "entry";
  /** As they were given. Another copy of the SDK makes its own Entry Spot from them. */
  readonly options: Partial<Record<EntryHook, Callback>>;
  readonly #memberTypes: ReadonlySet<string> | undefined;

  constructor(options: object) {
    const check: Check = checker("the Entry Spot");
    checkNames(check, options, ["members", "onJoined", "onLeave"], "an Entry Spot");
    this.options = options;
    this.#memberTypes = actorTypes(check, Reflect.get(options, "members"));
  }

  run(hook: EntryHook, actor: TurnSelf): unknown {
    const callback = this.#memberTypes?.has(actor.type) === false ? undefined : this.options[hook];
    return callback && timed(`${hook} of the Entry Spot`, callback)(actor);
  }
}

const entrySpots = new WeakMap<Services, EntrySpot>();

export function installEntrySpot({ spots = [] }: HostOptions, services: Services): void {
  const [entrySpot, another] = spots.filter((spot) => spot?.kind === "entry") as Partial<EntrySpot>[];
  if (another !== undefined) throw new HandoverError("InvalidDefinition", "a host has only one Entry Spot");
  if (entrySpot === undefined) return;
  if (entrySpot.options === undefined) throw twoCopies("the Entry Spot", "that copy is older");
  entrySpots.set(services, new EntrySpot(entrySpot.options));
}

export function runEntryHook(self: TurnSelf, name: EntryHook): unknown {
  const entrySpot = entrySpots.get(self.object.services);
  if (entrySpot === undefined || self.object.blueprint.kind !== "actor") return undefined;
  return guarded(self, `${name} of the Entry Spot`, () => entrySpot.run(name, self));
}

import { HandoverError } from "../../common/error.ts";
import { idOfKey, typeOfKey } from "../../common/key.ts";
import type { Address } from "../api/calls.ts";
import type { Codec } from "../codec/index.ts";
import type { DefinedEvent } from "../sessions/events.ts";
import { pushToMember } from "../sessions/pushes.ts";
import type { LiveObject } from "./live-object.ts";
import { ObjectRef } from "./ref.ts";
import { countPresent, freeSeats, isPresent, kick } from "./roster.ts";
import { TurnSelf } from "./self.ts";
import { isPromise } from "./turn.ts";

/** A member as its Spot sees it, or a Spot as its member does. */
class Neighbour extends ObjectRef {
  readonly #self: TurnSelf;
  readonly #key: string;

  constructor(self: TurnSelf, key: string, isSpot: boolean) {
    super(self, typeOfKey(key), idOfKey(key), isSpot, undefined);
    this.#self = self;
    this.#key = key;
  }

  get state(): unknown {
    const object = this.#reach();
    object.lent = true;
    return object.state;
  }

  call(name: string, payload?: unknown): unknown {
    const object = this.#reach();
    const { handlers, codec } = object.blueprint;
    const handler = handlers.get(name);
    if (handler === undefined)
      throw new HandoverError("UnknownHandler", `the type "${this.type}" has no handler ${JSON.stringify(name)}`);
    const self = this.#self;
    const result = handler(new TurnSelf(self.turn, object), copy(codec, payload, "payload"));
    if (!isPromise(result)) return copy(codec, result, "reply");
    return self.track(Promise.resolve(result).then((value) => copy(codec, value, "reply")));
  }

  push(event: DefinedEvent, value?: unknown): void {
    pushToMember(this.#self.live, this.#key, event, value);
  }

  kick(reason: string = ""): void {
    kick(this.#self.live, this.#key, "kicked", String(reason));
  }

  #reach(): LiveObject {
    const { unit, runtime } = this.#self.live;
    const object = unit.root.key === this.#key ? unit.root : unit.members?.get(this.#key);
    if (object === undefined)
      throw new HandoverError("NotFound", `${JSON.stringify(this.#key)} does not share this turn's queue`);
    // Whoever can read the state can change it, up to the end of the turn.
    runtime.checkpoints.markChanged(object);
    return object;
  }
}

export function neighbourOf(self: TurnSelf, key: string, isSpot: boolean): ObjectRef {
  return new Neighbour(self, key, isSpot);
}

/** Two objects never share a value, since a move would part them. */
function copy(codec: Codec, value: unknown, name: string): unknown {
  return typeof value === "object" || typeof value === "function" ? codec.decode(codec.encode(value, name)) : value;
}

/** `self.members`. */
export class MemberList {
  readonly #self: TurnSelf;

  constructor(self: TurnSelf) {
    this.#self = self;
  }

  get size(): number {
    return countPresent(this.#self.live);
  }

  get freeSeats(): number {
    return freeSeats(this.#self.live);
  }

  get(member: string | Address): ObjectRef | undefined {
    const spot = this.#self.live;
    const { runtime, blueprint } = spot;
    const keys =
      typeof member === "string"
        ? [...(blueprint.memberTypes ?? runtime.catalogue.types.keys())].map((type) => `${type}/${member}`)
        : [`${member.type}/${member.id}`];
    const key = keys.find((each) => isPresent(spot, each));
    return key === undefined ? undefined : neighbourOf(this.#self, key, false);
  }

  *[Symbol.iterator](): Iterator<ObjectRef> {
    const spot = this.#self.live;
    for (const key of spot.roster?.members.keys() ?? [])
      if (isPresent(spot, key)) yield neighbourOf(this.#self, key, false);
  }
}

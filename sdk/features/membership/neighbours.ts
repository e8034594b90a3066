import { HandoverError } from "../../../common/error.ts";
import { idOfKey, typeOfKey } from "../../../common/key.ts";
import type { Address } from "../../api/calls.ts";
import type { Codec } from "../../codec/index.ts";
import { markChanged } from "../../core/checkpoints.ts";
import { type LiveObject, TurnSelf } from "../../core/object.ts";
import { ObjectRef } from "../../core/ref.ts";
import { isPromise } from "../../core/turn.ts";
import { seating } from "./options.ts";
import { countPresent, isPresent, kickInTurn, presentMembers } from "./roster.ts";
import { freeSeats } from "./seats.ts";

/** A member as its Spot sees it, or a Spot as its member does. */
export class Neighbour extends ObjectRef {
  readonly #self: TurnSelf;
  readonly #key: string;

  constructor(self: TurnSelf, key: string, isSpot: boolean) {
    super(self, typeOfKey(key), idOfKey(key), isSpot, undefined);
    this.#self = self;
    this.#key = key;
  }

  /** The object in whose turn this reference was made. */
  get viewer(): LiveObject {
    return this.#self.live;
  }

  get state(): unknown {
    const object = this.#reach();
    object.lent = object.queue.mayShare = true;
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

  kick(reason: string = ""): void {
    kickInTurn(this.#self.live, this.#key, String(reason));
  }

  #reach(): LiveObject {
    const { queue } = this.#self.live;
    const object = queue.root.key === this.#key ? queue.root : queue.members?.get(this.#key);
    if (object === undefined)
      throw new HandoverError("NotFound", `${JSON.stringify(this.#key)} does not share this turn's queue`);
    // Whoever can read the state can change it, up to the end of the turn.
    markChanged(object);
    return object;
  }
}

/** A call gives the same result whether or not its receiver shares the queue, so its values are copies. */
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
    const { services, blueprint } = spot;
    const keys =
      typeof member === "string"
        ? [...(seating.of(blueprint).memberTypes() ?? services.catalogue.types.keys())].map(
            (type) => `${type}/${member}`,
          )
        : [`${member.type}/${member.id}`];
    const key = keys.find((each) => isPresent(spot, each));
    return key === undefined ? undefined : new Neighbour(this.#self, key, false);
  }

  *[Symbol.iterator](): Iterator<ObjectRef> {
    for (const key of presentMembers(this.#self.live)) yield new Neighbour(this.#self, key, false);
  }
}

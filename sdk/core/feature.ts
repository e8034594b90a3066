import type { SidecarFrame } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { HostOptions } from "../api/host.ts";
import type { CloseReason } from "../api/self.ts";
import type { TypeOptions } from "./blueprint.ts";
import type { CallSource } from "./call-source.ts";
import { type Arrival, type LiveObject, type ObjectTurn, type Services, TurnSelf } from "./object.ts";
import type { Schema } from "./schema.ts";

/** Runs in a turn like any handler. It decodes its own payload, and fails with an SdkFailure. */
export type SystemHandler = (self: TurnSelf, payload: Uint8Array) => unknown;

/** Something that objects can do beyond holding state and taking turns. The core knows a feature only by this. */
export interface Feature {
  /** The options that it adds to definitions. */
  readonly options?: TypeOptions<unknown>;
  /** The getters and methods that it adds to `self`. */
  readonly self?: object & ThisType<TurnSelf>;
  /** The handlers that it adds to every object. */
  readonly handlers?: Readonly<Record<`$${string}`, SystemHandler>>;
  /** The handlers that an object calls again once it has moved. The test kit moves nothing after these. */
  readonly repeatedAfterMove?: readonly string[];
  /** Its parts of an object's image, by their written names. */
  readonly parts?: Readonly<Record<string, ImagePart>>;
  /** Runs once for each app, before it connects. */
  install?(app: StartingApp): Installation;

  /** The object has started, and its hooks for that have run. A promise is awaited. */
  started?(self: TurnSelf): unknown;
  /** A hook of its start threw, so the object is blank again. */
  startUndone?(object: LiveObject): void;
  /** The object came from another host or from the store, and is about to take its first turn here. */
  arrived?(object: LiveObject, arrival: Arrival): void;
  /** A turn has ended and no other has begun. If it had to be undone at once, it has been. */
  turnEnded?(turn: ObjectTurn): void;
  /** The queue of `root` is between turns, and is frozen once all that it has said has got out. It may be told often. */
  stopping?(root: LiveObject): void;
  /** A member is no longer in the queue of `root`. */
  leftQueue?(root: LiveObject, member: LiveObject): void;
  /** The object has asked for its own destruction. */
  doomed?(object: LiveObject): void;
  /** The turn in which it asked has been undone. */
  spared?(object: LiveObject): void;
  /** The object is to be destroyed, and cannot be yet because some feature `holdsOpen`. */
  closing?(object: LiveObject): void;
  /** The object's last turn, before `onClose`. A promise is awaited. */
  destroying?(self: TurnSelf): unknown;
  /** The object's last turn, after `onClose`. */
  destroyed?(object: LiveObject): void;
  /** The object is no longer in this app. There is no reason after a destruction. */
  forgotten?(object: LiveObject, reason: CloseReason | undefined): void;

  /** The object has work that needs no caller, so it is started again at once if it is parked or its host dies. */
  isWakeful?(object: LiveObject): boolean;
  /** The object is treated as wakeful, although it has no work. So an image that has not changed is not written again. */
  needsHost?(object: LiveObject): boolean;
  /** The object must not be parked for being idle, although it is not wakeful. */
  staysInMemory?(object: LiveObject): boolean;
  /** A player would notice a pause of the object. */
  ticksQuickly?(object: LiveObject): boolean;
  /** The object cannot be destroyed yet. The feature calls `retire` once it can. */
  holdsOpen?(object: LiveObject): boolean;
  isClosing?(object: LiveObject): boolean;
}

export interface StartingApp {
  readonly options: HostOptions;
  readonly services: Services;
  /** Makes calls from outside any object. */
  readonly fleet: CallSource;
  readonly objectIn: (slot: number) => LiveObject | undefined;
}

/** A feature's share of one app. */
export interface Installation {
  /** The names under which the host offers to answer notices. */
  readonly offers?: readonly string[];
  /** The services that it provides together with other hosts. The sidecar names those hosts in `Providers`. */
  readonly shares?: readonly string[];
  /** Gets each frame from the sidecar that the core has no use for. */
  receive?(body: SidecarFrame["body"]): void;
  linkLost?(): void;
}

/** Something that goes into an object's image beside its state. `imagePart` makes one. */
export interface ImagePart {
  /** Undefined when there is nothing to keep. An image that is not for a move is a checkpoint. */
  write(object: LiveObject, now: number, forMove: boolean): unknown;
  read(object: LiveObject, written: unknown, now: number): void;
  /** Whether an SDK that does not know the part may run the object without it. */
  readonly isDispensable: ((object: LiveObject) => boolean) | undefined;
}

export function imagePart<Saved>(
  schema: Schema<Saved>,
  save: (object: LiveObject, now: number, forMove: boolean) => Saved | undefined,
  restore: (object: LiveObject, saved: Saved) => void,
  { isDispensable }: Partial<Pick<ImagePart, "isDispensable">> = {},
): ImagePart {
  return {
    isDispensable,
    write(object, now, forMove) {
      const saved = save(object, now, forMove);
      return saved === undefined ? undefined : schema.write(saved, now);
    },
    read: (object, written, now) => restore(object, schema.read(written, now)),
  };
}

let attachmentCount = 0;

/** The place on every object where one feature keeps one thing. */
export class Attachment<Value> {
  readonly #index = attachmentCount++;

  get({ attachments }: LiveObject): Value | undefined {
    return attachments?.[this.#index] as Value | undefined;
  }

  set(object: LiveObject, value: Value): Value {
    (object.attachments ??= Array.from({ length: attachmentCount }))[this.#index] = value;
    return value;
  }

  clear({ attachments }: LiveObject): void {
    if (attachments !== undefined) attachments[this.#index] = undefined;
  }
}

const plugged: Feature[] = [];
const handlersByName = new Map<string, SystemHandler>();
const partsByName = new Map<string, ImagePart>();

/** In the order in which they hear of things. */
export const features: readonly Feature[] = plugged;
export const systemHandlers: ReadonlyMap<string, SystemHandler> = handlersByName;
export const imageParts: ReadonlyMap<string, ImagePart> = partsByName;

/** Gives a feature to every object of every app in this process. It must come before the first definition. */
export function plugIn(feature: Feature): void {
  plugged.push(feature);
  addAll(handlersByName, feature.handlers);
  addAll(partsByName, feature.parts);
  extend(TurnSelf, feature.self ?? {});
}

/** Adds getters and methods to a class. */
export function extend<Instance extends object>(
  { prototype }: { readonly prototype: Instance },
  members: object & ThisType<Instance>,
): void {
  for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(members))) {
    if (name in prototype) throw new Error(`two features have the member ${name}`);
    Object.defineProperty(prototype, name, { ...descriptor, enumerable: false });
  }
}

function addAll<Entry>(table: Map<string, Entry>, entries: Readonly<Record<string, Entry>> = {}): void {
  for (const [name, entry] of Object.entries(entries)) {
    if (table.has(name)) throw new Error(`two features have the name ${name}`);
    table.set(name, entry);
  }
}

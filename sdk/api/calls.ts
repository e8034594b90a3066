import type { AnyActor, AnySpot, AnyUserSpot, ArgsOf, Definition, HandlersOf } from "./definition.ts";
import type { ListedRoom, RoomQuery } from "./matchmaking.ts";

/** The type and id that name an object. */
export interface Address {
  readonly type: string;
  readonly id: string;
}

export interface CallOptions {
  /** The deadline, which survives a move. 30 s unless given. */
  readonly timeoutMs?: number;
  /** Stops the waiting. A message that has been accepted still runs. */
  readonly signal?: AbortSignal;
}

export interface RefOptions {
  /** Calls then start nothing, and fail as StaleGeneration once the id has been destroyed and made again. */
  readonly generation?: number;
}

/** The one value that a function takes after its first parameters, as a list that is empty if it may be left out. */
export type Given<Rest extends readonly unknown[], Then extends readonly unknown[] = []> = Rest extends readonly []
  ? [payload?: undefined, ...Partial<Then>]
  : undefined extends Rest[0]
    ? [payload?: Rest[0], ...Partial<Then>]
    : [payload: Rest[0], ...Partial<Then>];

type AfterSelf<Handler> = Handler extends (self: never, ...rest: infer Rest) => unknown ? Rest : never;
type Returned<Handler> = Handler extends (...all: never) => infer Result ? Result : never;

export type HandlerName<Of extends Definition> = keyof HandlersOf<Of> & string;
export type PayloadOf<Of extends Definition, Name extends HandlerName<Of>> = AfterSelf<HandlersOf<Of>[Name]>;
export type ResultOf<Of extends Definition, Name extends HandlerName<Of>> = Returned<HandlersOf<Of>[Name]>;

/** An object, wherever it is. Making a reference costs nothing and checks nothing. */
export interface Ref<Of extends Definition = Definition> extends Address {
  /** Set if the reference is pinned, as those from `create`, `getOrCreate` and `find` are. */
  readonly generation: number | undefined;
  /** Resolves with what the handler returned. */
  request<Name extends HandlerName<Of>>(
    handler: Name,
    ...rest: Given<PayloadOf<Of, Name>, [options: CallOptions]>
  ): Promise<Awaited<ResultOf<Of, Name>>>;
  /** Resolves once the message is accepted. Calls keep their order unawaited, and a failure is also logged. */
  send<Name extends HandlerName<Of>>(
    handler: Name,
    ...rest: Given<PayloadOf<Of, Name>, [options: CallOptions]>
  ): Promise<void>;
  /** Resolves once `onCreate` has run and the object is saved. Fails as AlreadyExists, Refused or FleetFull. */
  create(...rest: Given<[ArgsOf<Of>], [options: CallOptions]>): Promise<this>;
  /** Like `create`, but an object that exists is returned and `args` are ignored. */
  getOrCreate(...rest: Given<[ArgsOf<Of>], [options: CallOptions]>): Promise<this>;
  /** Never creates. */
  find(options?: CallOptions): Promise<this | undefined>;
  /** Runs after the messages that are queued. A Spot first sends its members away. */
  destroy(options?: CallOptions): Promise<void>;
}

export interface ReserveOptions extends CallOptions {
  /** How long the seats wait for their Actors. 15 s unless given. */
  readonly holdMs?: number;
}

export interface SpotRef<Of extends AnySpot = AnySpot> extends Ref<Of> {
  /** Keeps a seat for each of a party, or fails as SpotFull and keeps none. `onJoin` still decides on each. */
  reserve(party: readonly Address[], options?: ReserveOptions): Promise<void>;
}

export type RefTo<Of extends Definition> = Of extends AnySpot ? SpotRef<Of> : Ref<Of>;

export interface ListOptions {
  /** From the previous page. */
  readonly cursor?: string;
  /** 100 unless given, and at most 1,000. */
  readonly limit?: number;
}

export interface Listed extends Address {
  readonly generation: number;
  /** Undefined while the object is parked or its host is dead. */
  readonly hostId: string | undefined;
  /** The User Spot that it is a member of. */
  readonly spot: Address | undefined;
}

export interface Page {
  readonly objects: readonly Listed[];
  /** Undefined on the last page. */
  readonly cursor: string | undefined;
}

/** The way to every object of the fleet. Given a type's name in place of its definition, calls are untyped. */
export interface Directory {
  actor<Of extends AnyActor = AnyActor>(type: Of | string, id: string, options?: RefOptions): Ref<Of>;
  spot<Of extends AnySpot = AnySpot>(type: Of | string, id: string, options?: RefOptions): SpotRef<Of>;
  /** Creates an object with a generated id. */
  create<Of extends Definition>(type: Of, ...rest: Given<[ArgsOf<Of>], [options: CallOptions]>): Promise<RefTo<Of>>;
  /** One page of a type's objects, ordered by id. */
  list(type: Definition | string, options?: ListOptions): Promise<Page>;
  /** The listed rooms of a type that meet a filter. It is a moment behind the rooms themselves. */
  listRooms<Of extends AnyUserSpot = AnyUserSpot>(
    type: Of | string,
    options?: NoInfer<RoomQuery<Of>> & { readonly timeoutMs?: number },
  ): Promise<ListedRoom<Of>[]>;
}

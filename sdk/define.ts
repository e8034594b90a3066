import type {
  ActorDefinition,
  AnyActor,
  EntrySpotDefinition,
  Policy,
  SpotDefinition,
  SpotMode,
  StateAdapter,
} from "./api/definition.ts";
import type { ClientDoors, Door, Listing, MatchmakingOptions } from "./api/matchmaking.ts";
import type {
  ActorHooks,
  CarriableState,
  EntrySpotOptions,
  Handlers,
  ObjectOptions,
  SpotOptions,
  TimerPayloads,
} from "./api/options.ts";
import type { ActorSelf, SpotSelf } from "./api/self.ts";
import type { Gate, MatchingGates, RoomAccess, SessionOptions } from "./api/sessions.ts";
import type { SyncableViews, View, ViewOptions } from "./api/views.ts";
import type { Class, Registered, StoredClass } from "./codec/index.ts";
import { define } from "./core/definitions.ts";
// oxlint-disable-next-line import/no-unassigned-import -- It plugs the features in.
import "./features/index.ts";
import { EntrySpot } from "./features/membership/entry-spot.ts";

type None = Record<never, never>;

/** Defines a type of Actor. Throws InvalidDefinition for options that contradict each other. */
export function defineActor<
  const Type extends string,
  State,
  Local = undefined,
  Name extends string = never,
  Declared = None,
  Own extends Handlers<ActorSelf<State, Local, TimerPayloads<Name, Declared>>> = None,
  Args = undefined,
  Chosen extends Policy<State> = "preserve",
  Classes extends Registered = never,
  Open extends Record<string, Gate> = None,
>(
  options: ObjectOptions<
    ActorSelf<State, Local, TimerPayloads<Name, Declared>>,
    Type,
    State,
    Local,
    Name,
    Declared,
    Own,
    Args,
    Chosen,
    Classes
  > &
    SessionOptions<ActorSelf<State, Local, TimerPayloads<Name, Declared>>, Open> &
    NoInfer<MatchingGates<Own, Open>> &
    ActorHooks<ActorSelf<State, Local, TimerPayloads<Name, Declared>>> & {
      readonly handlers?: Handlers<ActorSelf<State, Local, TimerPayloads<Name, Declared>>>;
    } & NoInfer<CarriableState<State, Chosen, Classes>>,
): ActorDefinition<Type, { state: State; handlers: Own; args: Args; join: never; gates: Open }>;
export function defineActor(options: object): object {
  return define("actor", options);
}

/** Defines a type of User Spot or Instance Spot. Throws InvalidDefinition for options that contradict each other. */
export function defineSpot<
  const Type extends string,
  State,
  Mode extends SpotMode = "SpotWide",
  Of extends AnyActor = AnyActor,
  Local = undefined,
  Name extends string = never,
  Declared = None,
  Own extends Handlers<SpotSelf<State, Local, TimerPayloads<Name, Declared>, Of, Mode>> = None,
  Args = undefined,
  Request = undefined,
  Reply = undefined,
  Chosen extends Policy<State> = "preserve",
  Classes extends Registered = never,
  Open extends Record<string, Gate> = None,
  Shared extends object = None,
  Private extends object | undefined = None,
  Shown extends Listing = None,
  RequestInput = undefined,
  ArgsInput = undefined,
>(
  options: ObjectOptions<
    SpotSelf<State, Local, TimerPayloads<Name, Declared>, Of, Mode>,
    Type,
    State,
    Local,
    Name,
    Declared,
    Own,
    Args,
    Chosen,
    Classes
  > &
    RoomAccess<Open, ClientDoors<Door<RequestInput, Request>, Door<ArgsInput, Args>>> &
    MatchmakingOptions<NoInfer<State>, Shown> &
    NoInfer<MatchingGates<Own, Open>> &
    ViewOptions<State, Of, Shared, Private> &
    NoInfer<SyncableViews<Shared | Private>> &
    SpotOptions<SpotSelf<State, Local, TimerPayloads<Name, Declared>, Of, Mode>, Mode, Of, Request, Reply> & {
      readonly handlers?: Handlers<SpotSelf<State, Local, TimerPayloads<Name, Declared>, Of, Mode>>;
    } & NoInfer<CarriableState<State, Chosen, Classes>>,
): SpotDefinition<
  Type,
  Mode,
  {
    state: State;
    handlers: Own;
    args: Args;
    join: { request: Request; reply: Awaited<Reply> };
    gates: Open;
    view: View<Shared, Private>;
    listing: Shown;
    doors: { request: RequestInput; args: ArgsInput };
  }
>;
export function defineSpot(options: object): object {
  return define("spot", options);
}

/** Defines the callbacks of a host's Entry Spot. It goes in `spots`, with the others. */
export function defineEntrySpot<Of extends AnyActor = AnyActor>(options: EntrySpotOptions<Of>): EntrySpotDefinition {
  return new EntrySpot(options);
}

/**
 * The policy `preserve`, for state that the codec cannot carry as it is. `capture` returns bytes or anything else that
 * the codec carries. Both are synchronous, and may be called again for the same move.
 */
export function preserveStateWith<State, Saved>(adapter: {
  capture(state: State): Saved;
  restore(saved: Saved): State;
}): StateAdapter<State> {
  return adapter;
}

/**
 * For a type's `classes`. The class is stored under `name`, whatever a bundler or a rename makes of its own. With
 * `encode` and `decode`, an instance is stored as what `encode` returns, which is anything that the codec carries.
 */
export function defineClass<Of extends Class, Saved = never>(
  of: Of,
  options: { readonly name: string } & (
    | { encode(instance: Of["prototype"]): Saved; decode(saved: Saved): Of["prototype"] }
    | { encode?: never; decode?: never }
  ),
): StoredClass<Of["prototype"]> {
  return { ...options, class: of, prototype: of.prototype as object };
}

export { type ErrorCode, HandoverError } from "../common/error.ts";
export type { Log } from "../common/log.ts";
export type { Address, CallOptions, Directory, Listed, Page, Ref, SpotRef } from "./api/calls.ts";
export type {
  ActorDefinition,
  AnyActor,
  AnySpot,
  Durability,
  EntrySpotDefinition,
  SpotDefinition,
  StateOf,
  ViewOf,
} from "./api/definition.ts";
export type { Fleet, Host, HostOptions, HostState, HostStatus, HostSummary, Relocation, Shutdown } from "./api/host.ts";
export type { ListedRoom, RoomQuery } from "./api/matchmaking.ts";
export type {
  ActorSelf,
  CloseReason,
  Joined,
  LeaveReason,
  Left,
  Member,
  Members,
  Outcome,
  Recovery,
  Self,
  SpotSelf,
  Undelivered,
} from "./api/self.ts";
export type { Admission, Authenticate, ClientEvent, LoginRequest, Session, SessionEnd } from "./api/sessions.ts";
export { payload, type Tick, type TimerOptions, type Timers } from "./api/timers.ts";
export { defineActor, defineClass, defineEntrySpot, defineSpot, preserveStateWith } from "./define.ts";
export { refuse } from "./refuse.ts";
export { defineEvents, latest } from "./features/sessions/events.ts";
export { select } from "./features/views/select.ts";
export { type ApiOptions, connect, type ConnectOptions, serve } from "./serve.ts";

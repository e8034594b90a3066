import type { CloseReason } from "../api/self.ts";
import { resumeSessions } from "../sessions/sessions.ts";
import { announceEnd } from "../sessions/streams.ts";
import { hasCode, ignore } from "./calls.ts";
import { announceDestruction, giveSeatBack, resumeJoins } from "./joins.ts";
import type { LiveObject } from "./live-object.ts";
import { asVerdict, decodeFor, verdict } from "./message.ts";
import { closeDoors, hasMembers, reconcile } from "./roster.ts";
import type { TurnSelf } from "./self.ts";
import { clearAllTimers } from "./timers.ts";
import { andThen, guarded, isPromise, runHook, Turn } from "./turn.ts";
import { Unit } from "./unit.ts";

export interface Arrival {
  readonly cause: "moved" | "parked" | "crashed";
  /** A User Spot's members by the store's word, unless it moved. */
  readonly members: readonly string[];
}

/** The reply to `$create`, `$getOrCreate` and `$find`. */
export interface Found {
  readonly generation: number;
  readonly closing: boolean;
}

export function runEntryHook(self: TurnSelf, name: "onJoined" | "onLeave"): unknown {
  const { entrySpot } = self.runtime.catalogue;
  if (entrySpot === undefined || self.object.blueprint.kind !== "actor") return undefined;
  return guarded(self, `${name} of the Entry Spot`, () => entrySpot.run(name, self));
}

/** Brings a blank object to life. If a hook throws, it is blank again. */
function start(self: TurnSelf, creation?: { args: unknown }): unknown {
  const { object } = self;
  const { hooks } = object.blueprint;
  const undo = (caught: unknown): never => {
    object.blank = true;
    object.changed = false;
    object.state = object.local = object.joins = object.safePoint = undefined;
    clearAllTimers(object);
    object.unit.watchIdleness();
    // Otherwise a crash would bring it back, or what the hook saved, as if it had started.
    const mayLookStarted = self.turn.saved || !(object.storedBlank || object.wasInUse);
    if (mayLookStarted && !self.turn.retires && !object.gone) self.runtime.checkpoints.noteBlank(object);
    throw caught;
  };
  const started = (): unknown => {
    object.unit.watchIdleness();
    return andThen(object.recovered && tellRecovery(self), () => object.spot === "" && runEntryHook(self, "onJoined"));
  };
  try {
    object.state = object.blueprint.firstState();
    object.blank = false;
    const starting = andThen(creation && hooks.onCreate?.(self, creation.args), () => hooks.onStart?.(self));
    return isPromise(starting) ? starting.then(started, undo) : started();
  } catch (caught) {
    return undo(caught);
  }
}

export function requireLive(object: LiveObject): void {
  if (object.blank) throw verdict("NotFound", object, "does not exist");
}

export function startByMessage(self: TurnSelf): unknown {
  if (self.object.blueprint.takesMembers) requireLive(self.object);
  if (!self.object.storedBlank) return start(self);
  // While the store says that it never started, a crash would end it unseen. The next checkpoint reports a failure.
  return andThen(start(self), () => self.runtime.checkpoints.save(self.object).catch(ignore));
}

export async function create(self: TurnSelf, payload: Uint8Array): Promise<Found> {
  const { object, turn } = self;
  if (!object.blank) throw verdict("AlreadyExists", object, "exists already");
  // One that is waiting to start again after a crash existed before this call, and has yet to be told.
  turn.retires = !object.wasInUse;
  const { hooks, takesMembers } = object.blueprint;
  if (hooks.onCreate !== undefined && !takesMembers) self.runtime.checkpoints.noteBlank(object);
  await start(self, { args: decodeFor(object, payload) });
  await self.save().catch((caught: unknown) => Promise.reject(asVerdict(caught)));
  turn.retires = false;
  return find(self);
}

export function getOrCreate(self: TurnSelf, payload: Uint8Array): Found | Promise<Found> {
  if (self.object.roster?.closing) throw verdict("SpotClosing", self.object, "is being destroyed");
  return self.object.blank ? create(self, payload) : find(self);
}

export function find({ object }: TurnSelf): Found {
  requireLive(object);
  return { generation: object.generation, closing: object.roster?.closing === true };
}

export async function destroy(self: TurnSelf): Promise<void> {
  const { object, turn } = self;
  if (hasMembers(object)) {
    closeDoors(object);
    throw verdict("SpotClosing", object, "is sending its members away");
  }
  turn.retires = true;
  requireLive(object);
  giveSeatBack(object);
  await (object.spot === "" ? runEntryHook(self, "onLeave") : announceDestruction(self));
  await runHook(self, "onClose", "destroyed");
  announceEnd(object);
}

/** Ends an object that nobody created after all. */
export function expire({ object, turn }: TurnSelf): void {
  turn.retires = object.blank && !hasMembers(object);
}

function tellRecovery(self: TurnSelf): unknown {
  const { key, blueprint, recovered } = self.object;
  if (blueprint.hooks.onRecover === undefined)
    self.runtime.log.warn({ key, ...recovered }, "recovered from a crash, and has no onRecover hook");
  return runHook(self, "onRecover", recovered);
}

/** Queues what an object has to do on being opened for the first time on this host. */
export function welcome(object: LiveObject): void {
  const { arrival, unit, blueprint } = object;
  if (arrival === undefined) return;
  const { cause, members } = arrival;
  object.arrival = undefined;
  for (const timer of object.timers?.values() ?? []) timer.arm();

  if (object.blank) {
    // It may have been in use, so it must not expire unseen. A User Spot is saved before anyone can use it.
    const wasInUse = blueprint.takesMembers ? members.length > 0 : !unit.awaitsFirst && !object.storedBlank;
    if (cause !== "crashed" || !(wasInUse || object.wasInUse)) return;
    object.wasInUse = true;
    unit.addChore({ object, name: "onStart", perform: (self) => start(self) });
  } else if (cause === "crashed") {
    unit.addChore({ object, name: "onRecover", perform: tellRecovery });
  } else if (blueprint.hooks.onArrive !== undefined) {
    unit.addChore({ object, name: "onArrive", perform: (self) => runHook(self, "onArrive", { cause }) });
  }
  resumeSessions(object, cause === "crashed");
  if (blueprint.takesMembers) reconcile(object, cause, members);
  if (object.joins !== undefined) resumeJoins(object, cause === "crashed");
}

/** Runs the close hook of a copy that this host has given up, after any turn that it is still in. */
export function closeCopy(object: LiveObject, reason: CloseReason): void {
  const { onClose } = object.blueprint.hooks;
  if (onClose === undefined || object.blank || object.arrival !== undefined) return;
  const { runtime, unit, key } = object;
  const finish = ({ failed, error }: Turn): void => {
    // A hook that serves every reason may try a call, which this copy is right to refuse.
    if (failed && !hasCode(error, "Closed"))
      runtime.log.error({ key, handler: "onClose", err: error }, "a handler threw");
  };
  const close = (): void => {
    const work = { object, name: "onClose", perform: (self: TurnSelf) => onClose(self, reason), finish };
    const turn = new Turn(new Unit(runtime, object), work, runtime.clock.now());
    turn.begin();
    if (turn.ended) return;
    const ended = new Promise<void>((resolve) => turn.afterwards(resolve));
    runtime.closing.add(ended);
    void ended.then(() => runtime.closing.delete(ended));
  };
  if (unit.turn === undefined) close();
  else unit.turn.afterwards(close);
}

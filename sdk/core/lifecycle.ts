import type { Recovery } from "../api/self.ts";
import { ignore } from "../link/calls.ts";
import { ifUndone } from "./checkpoints.ts";
import { durabilityOf } from "./durability.ts";
import { Attachment, type Feature, features, imagePart } from "./feature.ts";
import { foundSchema } from "./found.ts";
import { addChore, runHook } from "./hooks.ts";
import { watchIdleness } from "./idleness.ts";
import { type LiveObject, TurnSelf } from "./object.ts";
import { flag, number, optional, record, text } from "./schema.ts";
import { stampOf, unknownVersion } from "./stamp.ts";
import { stateShapeOf } from "./state-shape.ts";
import { retire } from "./system-calls.ts";
import { andThen, isPromise } from "./turn.ts";
import { asSdkFailure, decodeFor, requireLive, sdkFailure } from "./sdk-failure.ts";

type Interrupted = NonNullable<Recovery["interrupted"]>;

const interruptedSchema = record<Interrupted>({ handler: ["handler", text], messageId: ["messageId", text] });
/** The message that was in mid-turn when the image was captured, until `onRecover` has been told of it. */
const interruptions = new Attachment<Interrupted>();
/** The object has asked for its destruction. It asks again if a crash takes that message. */
const doomed = new Attachment<true>();

function doom(object: LiveObject): void {
  doomed.set(object, true);
  for (const feature of features) feature.doomed?.(object);
}

function spare(object: LiveObject): void {
  doomed.clear(object);
  for (const feature of features) feature.spared?.(object);
}

function runningMessage(object: LiveObject): Interrupted | undefined {
  const { turn } = object.queue;
  if (turn?.work.object !== object || turn.handler === undefined || object.blank) return undefined;
  return { handler: turn.handler, messageId: new TurnSelf(turn, object).messageId };
}

/** How objects begin and end. It plugs in like a feature, ahead of the others. */
export const lifecycle: Feature = {
  handlers: { $create: create, $getOrCreate: getOrCreate, $find: find, $destroy: destroy, $expire: expire },
  self: {
    destroy(): void {
      const { live, turn } = this;
      if (doomed.get(live) === undefined) ifUndone(live, () => spare(live));
      doom(live);
      turn.startsMore = true;
      turn.afterwards(() => doomed.get(live) && retire(live));
    },
  },
  arrived(object, { cause }) {
    if (cause !== "crashed" || !doomed.get(object)) return;
    doom(object);
    retire(object);
  },
  isWakeful: (object) => doomed.get(object) === true,
  parts: {
    recovered: imagePart(
      record<Recovery>({
        checkpointAgeMs: ["checkpointAgeMs", optional(number)],
        interrupted: ["interrupted", optional(interruptedSchema)],
      }),
      (object) => object.recovered,
      (object, { checkpointAgeMs, interrupted }) =>
        (object.recovered = { checkpointAgeMs, ...(interrupted && { interrupted }) }),
    ),
    started: imagePart(
      interruptedSchema,
      (object) => runningMessage(object) ?? interruptions.get(object),
      (object, saved) => interruptions.set(object, saved),
      {
        isDispensable: () => true,
      },
    ),
    doomed: imagePart(
      flag,
      (object) => doomed.get(object),
      (object) => doomed.set(object, true),
    ),
    wasInUse: imagePart(
      flag,
      (object) => (object.blank && object.wasInUse) || undefined,
      (object) => (object.wasInUse = true),
    ),
  },
};

/** Tells the features one after the other, and waits for each that returns a promise. */
function tellFeatures(event: "started" | "destroying", self: TurnSelf): unknown {
  return features.reduce<unknown>((earlier, feature) => andThen(earlier, () => feature[event]?.(self)), undefined);
}

/** Makes an object blank again. */
export function unstart(object: LiveObject): void {
  object.blank = true;
  object.changed = object.isStarting = false;
  object.state = object.local = object.safePoint = object.stamp = object.keptFields = undefined;
  for (const feature of features) feature.startUndone?.(object);
  watchIdleness(object.queue);
}

function firstState({ blueprint, queue, services: { vitals } }: LiveObject): unknown {
  const tally = vitals.countRun(blueprint, "state");
  try {
    return blueprint.firstState();
  } catch (caught) {
    vitals.countError(queue, tally, caught);
    throw caught;
  }
}

/** Brings a blank object to life. If a hook throws, it is blank again. */
function start(self: TurnSelf, creation?: { args: unknown }): unknown {
  const { object } = self;
  const { onCreate, onStart } = object.blueprint.hooks;
  const undo = (caught: unknown): never => {
    unstart(object);
    // Otherwise a crash would bring the object back, or what the hook saved, as if it had started.
    const mayLookStarted = self.turn.saved || !(object.storedBlank || object.wasInUse);
    if (mayLookStarted && !self.turn.retires && !object.gone) object.services.gate.noteBlank(object);
    throw caught;
  };
  const started = (): unknown => {
    object.isStarting = false;
    watchIdleness(object.queue);
    return andThen(object.recovered && tellRecovery(self), () => tellFeatures("started", self));
  };
  try {
    object.state = firstState(object);
    object.stamp = stampOf(object.blueprint, appVersionOf(object), stateShapeOf(object.blueprint).written);
    object.blank = false;
    object.isStarting = true;
    const starting = andThen(creation && onCreate?.(self, creation.args), () => onStart?.(self));
    return isPromise(starting) ? starting.then(started, undo) : started();
  } catch (caught) {
    return undo(caught);
  }
}

export function startByMessage(
  self: TurnSelf,
  saveStart: () => Promise<void> = () => self.object.services.gate.save(self.object),
): unknown {
  const { object } = self;
  if (object.blueprint.takesMembers) requireLive(object);
  if (!object.storedBlank) return start(self);
  // While the store says that the object never started, a crash would end it unseen. The next checkpoint reports a failure.
  return andThen(start(self), () => saveStart().catch(ignore));
}

async function create(self: TurnSelf, payload: Uint8Array): Promise<unknown> {
  const { object, turn } = self;
  if (!object.blank) throw sdkFailure("AlreadyExists", object, "exists already");
  // An object that is waiting to start again after a crash existed before this call, so a failure must not end it.
  turn.retires = !object.wasInUse;
  const { hooks, takesMembers } = object.blueprint;
  if (hooks.onCreate !== undefined && !takesMembers && !object.storedBlank) object.services.gate.noteBlank(object);
  await start(self, { args: decodeFor(object, payload) });
  await self.save().catch((caught: unknown) => Promise.reject(asSdkFailure(caught)));
  turn.retires = false;
  return find(self);
}

function isClosing(object: LiveObject): boolean {
  return features.some((feature) => feature.isClosing?.(object));
}

function isHeldOpen(object: LiveObject): boolean {
  return features.some((feature) => feature.holdsOpen?.(object));
}

function getOrCreate(self: TurnSelf, payload: Uint8Array): unknown {
  if (isClosing(self.object)) throw sdkFailure("SpotClosing", self.object, "is being destroyed");
  return self.object.blank ? create(self, payload) : find(self);
}

function find({ object }: TurnSelf): unknown {
  requireLive(object);
  return foundSchema.write({ generation: object.generation, closing: isClosing(object) }, 0);
}

async function destroy(self: TurnSelf): Promise<void> {
  const { object, turn } = self;
  if (isHeldOpen(object)) {
    for (const feature of features) feature.closing?.(object);
    throw sdkFailure("SpotClosing", object, "is sending its members away");
  }
  turn.retires = true;
  requireLive(object);
  await tellFeatures("destroying", self);
  await runHook(self, "onClose", "destroyed");
  for (const feature of features) feature.destroyed?.(object);
}

/** Ends an object that nobody created after all. */
function expire({ object, turn }: TurnSelf): void {
  turn.retires = object.blank && !isHeldOpen(object);
}

function tellRecovery(self: TurnSelf): unknown {
  const { key, blueprint, recovered, uplink, queue, services } = self.object;
  interruptions.clear(self.object);
  const hasLostNothing = durabilityOf(queue) === "confirmed" && recovered?.interrupted === undefined;
  if (
    blueprint.hooks.onRecover === undefined &&
    !hasLostNothing &&
    services.catalogue.warnsOnce(blueprint, "no onRecover")
  )
    uplink.log.warn({ key, ...recovered }, "recovered from a crash, and has no onRecover hook");
  return runHook(self, "onRecover", recovered);
}

/** Queues what an object has to do on being opened for the first time on this host. */
export function welcome(object: LiveObject): void {
  const { arrival, queue, blueprint } = object;
  if (arrival === undefined) return;
  const { cause, members } = arrival;
  object.arrival = undefined;
  const interrupted = interruptions.get(object);
  if (cause !== "crashed") interruptions.clear(object);
  if (interrupted !== undefined && object.recovered !== undefined)
    object.recovered = { ...object.recovered, interrupted };
  if (object.blank) {
    // An object that may have been in use must not expire unseen. A User Spot is saved before anyone can use it.
    const wasInUse = blueprint.takesMembers ? members.length > 0 : !queue.awaitsFirst && !object.storedBlank;
    if (cause !== "crashed" || !(wasInUse || object.wasInUse)) return;
    object.wasInUse = true;
    addChore(object, "onStart", (self) => start(self));
  } else if (cause === "crashed") {
    addChore(object, "onRecover", tellRecovery);
  } else {
    tellArrival(object, cause);
  }
  tellVersionChange(object);
  for (const feature of features) feature.arrived?.(object, arrival);
}

export function tellArrival(object: LiveObject, cause: "moved" | "parked"): void {
  if (object.blueprint.hooks.onArrive !== undefined)
    addChore(object, "onArrive", (self) => runHook(self, "onArrive", { cause }));
}

function tellVersionChange(object: LiveObject): void {
  const from = object.stamp?.appVersion;
  const to = appVersionOf(object);
  if (from === undefined || from === to) return;
  if (object.blueprint.hooks.onVersionChange === undefined) return noteAppVersion(object, to);
  addChore(object, "onVersionChange", (self) => {
    // The stamp is saved with what the hook does, so a crash takes back both or neither.
    ifUndone(object, () => noteAppVersion(object, from));
    noteAppVersion(object, to);
    return runHook(self, "onVersionChange", { from });
  });
}

function appVersionOf({ uplink }: LiveObject): string {
  return uplink.link.welcome?.appVersion ?? unknownVersion;
}

function noteAppVersion(object: LiveObject, appVersion: string): void {
  const { blueprint, stamp } = object;
  if (stamp !== undefined && stamp.appVersion !== appVersion)
    object.stamp = stampOf(blueprint, appVersion, stamp.shape);
}

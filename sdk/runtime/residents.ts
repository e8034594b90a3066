import { failure, messageOf } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import {
  Cause,
  type Drop,
  DropReason,
  type Load,
  type LoadedObject,
  type Open,
} from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { CloseReason } from "../api/self.ts";
import { unplugSessions } from "../sessions/sessions.ts";
import { isOtherVersion, restoreImage } from "./image.ts";
import { closeCopy, welcome } from "./lifecycle.ts";
import { LiveObject } from "./live-object.ts";
import { noticeDeparture } from "./roster.ts";
import type { Runtime } from "./runtime.ts";
import { clearAllTimers } from "./timers.ts";
import { Unit } from "./unit.ts";

const tracedMs = 60_000;

const closeReasons = new Map<DropReason, CloseReason>([
  [DropReason.MOVED, "moved"],
  [DropReason.PARKED, "parked"],
]);

/** The objects of the current incarnation, and the frames that bring and take them. */
export class Residents {
  readonly #runtime: Runtime;
  readonly #objects = new Map<number, LiveObject>();
  #leasedUntil = -Infinity;
  #awaitingLease = new Set<Unit>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get count(): number {
    return this.#objects.size;
  }

  all(): Iterable<LiveObject> {
    return this.#objects.values();
  }

  object(slot: number): LiveObject | undefined {
    return this.#objects.get(slot);
  }

  unit(slot: number): Unit | undefined {
    const unit = this.#objects.get(slot)?.unit;
    return unit?.root.slot === slot ? unit : undefined;
  }

  /** Whether a turn may start. If not, the unit is woken when one may. */
  isLeased(unit: Unit, now: number): boolean {
    if (now <= this.#leasedUntil) return true;
    this.#awaitingLease.add(unit);
    return false;
  }

  extendLease(untilMs: number): void {
    this.#leasedUntil = untilMs;
    const waiting = this.#awaitingLease;
    this.#awaitingLease = new Set();
    for (const unit of waiting) unit.pump();
  }

  load(frame: Load): void {
    const { link, clock, log } = this.#runtime;
    const now = clock.now();
    const slot = frame.objects[0]?.slot ?? 0;
    let unit: Unit | undefined;
    for (const loaded of frame.objects) {
      try {
        const object = this.#restore(loaded, frame.cause, unit, now);
        if (unit === undefined) unit = object.unit;
        else (unit.members ??= new Map()).set(object.key, object);
        this.#objects.set(object.slot, object);
      } catch (caught) {
        if (unit !== undefined) this.forget(unit.root);
        log.error({ key: loaded.key, err: caught }, "this host cannot restore an object");
        const why = failure("StateIncompatible", `${JSON.stringify(loaded.key)}: ${messageOf(caught)}`);
        return link.send({ case: "loaded", value: { unit: slot, failure: why } });
      }
    }
    if (unit === undefined) return;
    if (frame.traced) unit.tracedUntil = now + tracedMs;
    unit.awaitsFirst = frame.awaitsFirst;
    if (frame.cause === Cause.NEW) return;
    const blank = unit.root.blank && frame.objects[0]?.members.length === 0;
    link.send({ case: "loaded", value: { unit: slot, blank } });
  }

  open(frame: Open): void {
    const root = this.#objects.get(frame.unit);
    if (root === undefined) return;
    const unit = root.unit.root === root ? root.unit : new Unit(this.#runtime, root);
    const left: Unit[] = [];
    const opened: LiveObject[] = [];
    for (const { slot, epoch, spot } of frame.objects) {
      const object = this.#objects.get(slot);
      if (object === undefined) continue;
      object.epoch = epoch;
      object.spot = spot;
      opened.push(object);
      if (object.unit === unit) continue;
      left.push(object.unit);
      this.#takeOut(object, unit);
      object.unit = unit;
      if (object !== root) (unit.members ??= new Map()).set(object.key, object);
    }
    // A Spot's hooks may call its members, so theirs come first.
    for (const object of opened) if (object !== root) welcome(object);
    if (opened.includes(root)) {
      welcome(root);
      unit.start();
    }
    for (const object of opened) if (object.changed) this.#runtime.checkpoints.schedule(object);
    unit.pump();
    for (const other of left) other.pump();
  }

  drop({ slot, reason }: Drop): void {
    const object = this.#objects.get(slot);
    if (object === undefined) return;
    this.forget(object, closeReasons.get(reason) ?? "lost");
    object.unit.pump();
  }

  /** A root takes its unit with it. With a reason, each object that has run here gets its close hook. */
  forget(object: LiveObject, reason?: CloseReason): void {
    const { unit } = object;
    for (const each of unit.root === object ? unit.objects : [object]) {
      this.#objects.delete(each.slot);
      each.gone = true;
      clearAllTimers(each);
      unplugSessions(each, reason === "parked");
      if (reason !== undefined) closeCopy(each, reason);
    }
    if (unit.root === object) this.#awaitingLease.delete(unit);
    this.#takeOut(object);
  }

  discardAll(): void {
    this.#leasedUntil = -Infinity;
    for (const object of this.#objects.values()) if (object.unit.root === object) this.forget(object, "lost");
  }

  #takeOut(object: LiveObject, next?: Unit): void {
    const { unit } = object;
    unit.release(object, next);
    if (unit.root !== object) noticeDeparture(unit.root, object.key);
  }

  #restore(loaded: LoadedObject, cause: Cause, unit: Unit | undefined, now: number): LiveObject {
    const blueprint = this.#runtime.catalogue.types.get(typeOfKey(loaded.key));
    if (blueprint === undefined) throw new Error("this host does not serve its type");
    const object = new LiveObject(this.#runtime, blueprint, loaded, unit);
    if (cause === Cause.NEW) return object;
    const hasImage = loaded.image.length > 0;
    // Time stands still for an object that was put away, but a crashed one ran on after its checkpoint.
    if (hasImage) restoreImage(object, loaded.image, cause === Cause.CRASHED ? now - loaded.checkpointAgeMs : now);
    if (cause === Cause.CRASHED)
      object.recovered = { checkpointAgeMs: object.blank ? undefined : loaded.checkpointAgeMs };
    const hasStaleTimes = cause !== Cause.MOVED && object.timers !== undefined;
    object.changed = !object.blank && (loaded.unsaved || hasStaleTimes || isOtherVersion(object, loaded.image));
    object.changedAt = Math.floor(now);
    object.arrival = {
      cause: cause === Cause.CRASHED ? "crashed" : cause === Cause.PARKED ? "parked" : "moved",
      members: loaded.members,
    };
    return object;
  }
}

import { failure, messageOf } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { Cause, type Drop, DropReason, type Load, type Open } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { CloseReason } from "../api/self.ts";
import { markChanged } from "./checkpoints.ts";
import { inherit } from "./delivery.ts";
import { features } from "./feature.ts";
import type { Gate } from "./gate.ts";
import { watchIdleness } from "./idleness.ts";
import { welcome } from "./lifecycle.ts";
import { LiveObject, type ObjectQueue, type Services } from "./object.ts";
import { TurnQueue } from "./queue.ts";
import { Restoration } from "./restore.ts";
import type { TurnScheduler } from "./scheduler.ts";
import { stopSharing } from "./sharing.ts";

const closeReasons = new Map<DropReason, CloseReason>([
  [DropReason.MOVED, "moved"],
  [DropReason.PARKED, "parked"],
]);

/** The objects of the current incarnation by slot, and the frames that bring and take them. */
export class ObjectTable {
  readonly #services: Services;
  readonly #scheduler: TurnScheduler;
  readonly #gate: Pick<Gate, "beforeEnd" | "discard">;
  readonly #objects = new Map<number, LiveObject>();

  constructor(services: Services, scheduler: TurnScheduler, gate: Pick<Gate, "beforeEnd" | "discard">) {
    this.#services = services;
    this.#scheduler = scheduler;
    this.#gate = gate;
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

  queue(slot: number): ObjectQueue | undefined {
    const queue = this.#objects.get(slot)?.queue;
    return queue?.root.slot === slot ? queue : undefined;
  }

  load(frame: Load): void {
    const { uplink, catalogue } = this.#services;
    const now = uplink.clock.now();
    const slot = frame.objects[0]?.slot ?? 0;
    const restoration = frame.cause === Cause.NEW ? undefined : new Restoration(frame, now);
    let queue: ObjectQueue | undefined;
    for (const loaded of frame.objects) {
      try {
        const blueprint = catalogue.types.get(typeOfKey(loaded.key));
        if (blueprint === undefined) throw new Error("this host does not serve its type");
        const object = new LiveObject(this.#services, blueprint, loaded, queue ?? this.#scheduler);
        inherit(object, loaded.legacy);
        restoration?.restore(object, loaded);
        if (queue === undefined) queue = object.queue;
        else (queue.members ??= new Map()).set(object.key, object);
        this.#objects.set(object.slot, object);
      } catch (caught) {
        if (queue !== undefined) this.forget(queue.root);
        uplink.log.error({ key: loaded.key, err: caught }, "this host cannot restore an object");
        const why = failure("StateIncompatible", `${JSON.stringify(loaded.key)}: ${messageOf(caught)}`);
        return uplink.link.send({ case: "loaded", value: { unit: slot, failure: why } });
      }
    }
    if (queue === undefined) return;
    if (frame.tracedMs > 0) this.#scheduler.witness.watch(queue, frame.tracedMs);
    queue.awaitsFirst = frame.awaitsFirst;
    queue.root.storedBlank ||= frame.unstarted;
    if (frame.cause === Cause.NEW) return;
    const blank = queue.root.blank && frame.objects[0]?.members.length === 0;
    uplink.link.send({ case: "loaded", value: { unit: slot, blank } });
  }

  open(frame: Open): void {
    const root = this.#objects.get(frame.unit);
    if (root === undefined) return;
    const queue = root.queue.root === root ? root.queue : new TurnQueue(this.#scheduler, root);
    const left: ObjectQueue[] = [];
    const opened: LiveObject[] = [];
    for (const { slot, epoch, spot } of frame.objects) {
      const object = this.#objects.get(slot);
      if (object === undefined) continue;
      object.epoch = epoch;
      object.spot = spot;
      opened.push(object);
      if (object.queue === queue) continue;
      left.push(object.queue);
      this.#giveOwnState(object);
      this.#takeOut(object, queue);
      object.queue = queue;
      if (object !== root) (queue.members ??= new Map()).set(object.key, object);
    }
    queue.durability = undefined;
    for (const object of opened) if (object.changed) markChanged(object);
    // A Spot's hooks may call its members, so the members' hooks come first.
    for (const object of opened) if (object !== root) welcome(object);
    if (opened.includes(root)) {
      welcome(root);
      queue.start(root.uplink.clock.now());
      watchIdleness(queue);
    }
    queue.pump();
    for (const other of left) other.pump();
  }

  drop({ slot, reason }: Drop): void {
    const object = this.#objects.get(slot);
    if (object === undefined) return;
    if (object.queue.root === object) this.#gate.discard(object.queue);
    this.forget(object, closeReasons.get(reason) ?? "lost");
    object.queue.pump();
  }

  /** Forgets an object whose last turn has ended. What that turn said still goes through the gate. */
  retire(object: LiveObject): void {
    this.#gate.beforeEnd(object);
    this.forget(object);
  }

  /** A root takes its queue with it. With a reason, each object that has run here gets its close hook. */
  forget(object: LiveObject, reason?: CloseReason): void {
    const { queue } = object;
    for (const each of queue.root === object ? queue.objects : [object]) {
      this.#objects.delete(each.slot);
      each.gone = true;
      for (const feature of features) feature.forgotten?.(each, reason);
      if (reason !== undefined) this.#scheduler.closeCopy(each, reason);
    }
    this.#takeOut(object);
  }

  forgetAll(reason?: CloseReason): void {
    for (const object of this.#objects.values()) if (object.queue.root === object) this.forget(object, reason);
  }

  #giveOwnState(member: LiveObject): void {
    const { state } = member;
    if (stopSharing(member)) this.#scheduler.renewLocal(member, state);
  }

  #takeOut(object: LiveObject, next?: ObjectQueue): void {
    const { queue } = object;
    queue.release(object, next);
    if (queue.root === object) this.#scheduler.endQueue(queue);
    else for (const feature of features) feature.leftQueue?.(queue.root, object);
  }
}

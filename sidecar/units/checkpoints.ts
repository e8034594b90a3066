import { type Failure, failure } from "../../common/error.ts";
import type { Checkpoint, Done, Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import { batchItems } from "../batcher.ts";
import type { Observer } from "../environment.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import type { Patch, SaveOutcome, Snapshot } from "../store/store.ts";
import { Patcher } from "./patcher.ts";
import type { Residents } from "./residents.ts";
import type { Resident, Unit } from "./unit.ts";

type Waiting = Pick<Checkpoint, "id" | "dones">;

/** Objects of one unit that are to be written together, and the Checkpoint frames that wait for it. */
interface Group {
  readonly unit: Unit;
  objects: readonly Resident[];
  /** Oldest first. */
  frames: Waiting[];
  sinceMs: number;
  /** How long the group was last put off, or 0 if the store has not refused it. */
  pauseMs: number;
}

/** One object's part in a store call. */
interface Write extends Snapshot {
  readonly slot: number;
  readonly image: Image;
  patch: Patch | undefined;
}

/** The groups of one store call, and what is written for each. */
interface Batch {
  readonly groups: Group[];
  readonly writes: Write[][];
}

const batchBytes = 2 ** 20;
/** Comparing this many bytes for a patch takes about as long as sending one. */
const comparedPerSent = 16;
/** The pause before a refused group is tried again starts at `leastMs`, and doubles up to `mostMs`. */
const pauses = { fenced: { leastMs: 1, mostMs: 100 }, full: { leastMs: 500, mostMs: 4_000 } } as const;
const hasLeft = failure("OutcomeUnknown", "the object left this host before it was saved");

interface CheckpointsNeeds {
  readonly scheduler: Scheduler;
  readonly observer: Observer | undefined;
  readonly app: AppChannel;
  readonly session: StoreSession;
  readonly residents: Residents;
  onDone(done: Done): void;
}

/**
 * Writes checkpoints, one store call at a time, so that an older image never lands on a newer one. A unit has at most
 * one group waiting, so a later checkpoint of the unit is never stored without an earlier one that was refused.
 */
export class CheckpointWriter implements Flushable {
  flushIsDue = false;
  /** The age of the oldest change that the app has not captured, as it last reported. */
  uncapturedMs = 0;
  /** A turn waits for each of these groups, so they go first. */
  private readonly awaited = new Map<Unit, Group>();
  private readonly periodic = new Map<Unit, Group>();
  /** Groups that the store refused. Each waits for its pause to end, or for the unit's next checkpoint. */
  private readonly putOff = new Map<Unit, Group>();
  /** While a store call is under way: when the oldest of its images came. */
  private writingSinceMs: number | undefined;
  private readonly patcher: Patcher;
  private readonly needs: CheckpointsNeeds;

  constructor(needs: CheckpointsNeeds) {
    this.needs = needs;
    this.patcher = new Patcher(needs);
  }

  onCheckpoint({ id, images, dones }: Checkpoint): void {
    const { residents, scheduler } = this.needs;
    const objects: Resident[] = [];
    for (const image of images) {
      const object = residents.inSlot(image.slot);
      if (object === undefined) continue;
      object.unsavedImage = image;
      residents.learnFrom(object, image);
      objects.push(object);
    }
    const frames = id === 0 ? [] : [{ id, dones }];
    const unit = objects[0]?.unit;
    if (unit === undefined) this.answer(frames, images.length === 0 ? undefined : hasLeft);
    else this.enqueue({ unit, objects, frames, sinceMs: scheduler.now(), pauseMs: 0 });
  }

  /** The longest that a change has been waiting, in the app or here. A store call takes the oldest first. */
  ageMs(): number {
    const nowMs = this.needs.scheduler.now();
    let oldestMs = this.writingSinceMs ?? nowMs;
    for (const { sinceMs } of this.putOff.values()) oldestMs = Math.min(oldestMs, sinceMs);
    return Math.max(this.uncapturedMs, nowMs - oldestMs);
  }

  flush(): void {
    if (this.writingSinceMs === undefined && this.awaited.size + this.periodic.size > 0) void this.write();
  }

  private enqueue(group: Group): void {
    const { unit } = group;
    const waiting = this.awaited.get(unit) ?? this.periodic.get(unit) ?? this.putOff.get(unit);
    if (waiting !== undefined) {
      this.putOff.delete(unit);
      absorb(waiting, group);
      if (waiting.frames.length > 0) this.periodic.delete(unit);
    }
    const merged = waiting ?? group;
    (merged.frames.length > 0 ? this.awaited : this.periodic).set(unit, merged);
    this.needs.scheduler.requestFlush(this);
  }

  private takeBatch(nowMs: number, era: string): Batch {
    const batch: Batch = { groups: [], writes: [] };
    // Each queue gets its share of every call, so neither can starve the other.
    for (const queue of [this.awaited, this.periodic]) {
      let bytes = 0;
      let count = 0;
      for (const group of queue.values()) {
        if (count++ === batchItems || bytes >= batchBytes) break;
        queue.delete(group.unit);
        const writes: Write[] = [];
        for (const object of group.objects) {
          const { key, epoch, slot, unsavedImage: image } = object;
          if (image === undefined || !this.needs.residents.holds(object)) continue;
          const stable = nowMs >= object.unit.stableAtMs;
          const patch = this.patcher.patchFor(object, image.bytes, era);
          writes.push({ key, epoch, bytes: image.bytes, patch, wakeful: image.wakeful, stable, slot, image });
          bytes += patch === undefined ? image.bytes.length : patch.bytes.length + image.bytes.length / comparedPerSent;
        }
        batch.groups.push(group);
        batch.writes.push(writes);
      }
    }
    return batch;
  }

  private async write(): Promise<void> {
    const { session, scheduler, observer } = this.needs;
    let oldestMs = scheduler.now();
    let { era } = session;
    // A repeat of the call writes the same images, since a newer one may belong with objects that are not in the batch.
    const { groups, writes } = this.takeBatch(oldestMs, era);
    for (const { sinceMs } of groups) oldestMs = Math.min(oldestMs, sinceMs);
    this.writingSinceMs = oldestMs;
    const outcomes = await session.run((store, caller) => {
      if (caller.era !== era) for (const write of writes.flat()) write.patch = undefined;
      era = caller.era;
      return store.save(caller, writes);
    });
    let saved = 0;
    groups.forEach((group, index) => {
      const [written, outcome] = [writes[index] as Write[], outcomes[index] as SaveOutcome];
      if (outcome !== "saved") return this.onRefused(group, written, outcome);
      this.onSaved(group, written, era);
      saved += written.length;
    });
    observer?.saved(saved, scheduler.now() - oldestMs);
    this.writingSinceMs = undefined;
    scheduler.requestFlush(this);
  }

  private onSaved({ frames, objects }: Group, writes: readonly Write[], era: string): void {
    const { residents } = this.needs;
    for (const { slot, image, patch } of writes) {
      const object = residents.inSlot(slot);
      if (object === undefined) continue;
      if (object.unsavedImage === image) object.unsavedImage = undefined;
      this.patcher.onSaved(object, image.bytes, patch, era);
    }
    const isSaved = writes.length > 0 || objects.some((object) => residents.holds(object));
    this.answer(frames, isSaved ? undefined : hasLeft);
  }

  private onRefused(group: Group, writes: readonly Write[], outcome: Exclude<SaveOutcome, "saved">): void {
    const { session, residents, scheduler } = this.needs;
    const { unit } = group;
    for (const object of group.objects) this.patcher.onRefused(object);
    if (outcome === "unpatched") {
      this.patcher.onDeclined();
      return this.enqueue(group);
    }
    if (outcome === "full") {
      // The turn has run, and its state may yet be stored.
      this.answer(group.frames.splice(0), session.reportFull(`the state of ${unit.root.key} is not saved yet`, true));
    }
    const isOutdated = writes.some(({ slot, epoch }) => residents.inSlot(slot)?.epoch !== epoch);
    if (isOutdated || this.awaited.has(unit) || this.periodic.has(unit)) return this.enqueue(group);
    // A fenced group waits for the answer to the swap that overtook it, which gives a new epoch or takes the unit away.
    const { leastMs, mostMs } = pauses[outcome];
    const paused = { ...group, pauseMs: Math.min(Math.max(leastMs, 2 * group.pauseMs), mostMs) };
    this.putOff.set(unit, paused);
    scheduler.after(paused.pauseMs, () => {
      if (this.putOff.get(unit) === paused && this.putOff.delete(unit)) this.enqueue(paused);
    });
  }

  private answer(frames: readonly Waiting[], failed: Failure | undefined): void {
    for (const { id, dones } of frames) {
      if (failed === undefined) for (const done of dones) this.needs.onDone(done);
      this.needs.app.send({ case: "saved", value: { id, failure: failed } });
    }
  }
}

/** Adds `other`, of the same unit, to `group`. */
function absorb(group: Group, other: Group): void {
  const isSameObject = other.objects.length === 1 && other.objects[0] === group.objects[0];
  if (!isSameObject) group.objects = [...new Set([...group.objects, ...other.objects])];
  // The app numbers its frames in rising order, and a group that comes back from the store has the earlier ones.
  if ((other.frames[0]?.id ?? Infinity) < (group.frames[0]?.id ?? 0)) group.frames = other.frames.concat(group.frames);
  else for (const frame of other.frames) group.frames.push(frame);
  group.sinceMs = Math.min(group.sinceMs, other.sinceMs);
}

import { failure } from "../../common/error.ts";
import type { Checkpoint, Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import { batchItems } from "../batcher.ts";
import type { Observer } from "../environment.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import type { Residents } from "./residents.ts";
import type { Resident, Unit } from "./unit.ts";

/** Objects of one unit that are to be written together, and the Checkpoint frames that wait for it. */
interface Group {
  readonly unit: Unit;
  readonly objects: Set<Resident>;
  readonly ids: number[];
  readonly sinceMs: number;
}

const batchBytes = 2 ** 20;
const retryMs = 100;

interface CheckpointsNeeds {
  readonly scheduler: Scheduler;
  readonly observer: Observer | undefined;
  readonly app: AppChannel;
  readonly session: StoreSession;
  readonly residents: Residents;
}

/** Writes checkpoints, one store call at a time, so that an older image never lands on a newer one. */
export class CheckpointWriter implements Flushable {
  flushIsDue = false;
  /** The age of the oldest change that the app has not captured, as it last reported. */
  uncapturedMs = 0;
  /** A turn waits for each of these groups, so they go first. */
  private readonly awaited = new Map<Unit, Group>();
  private readonly periodic = new Map<Unit, Group>();
  /** While a store call is under way: when the oldest of its images came. */
  private writingSinceMs: number | undefined;
  private readonly needs: CheckpointsNeeds;

  constructor(needs: CheckpointsNeeds) {
    this.needs = needs;
  }

  onCheckpoint({ id, images }: Checkpoint): void {
    const { residents, scheduler } = this.needs;
    const objects = new Set<Resident>();
    for (const image of images) {
      const object = residents.inSlot(image.slot);
      if (object === undefined) continue;
      object.unsavedImage = image;
      residents.learnFrom(object, image);
      objects.add(object);
    }
    const ids = id === 0 ? [] : [id];
    const [first] = objects;
    if (first === undefined) this.confirm(ids, images.length === 0);
    else this.enqueue({ unit: first.unit, objects, ids, sinceMs: scheduler.now() });
  }

  /** The longest that a change has been waiting, in the app or here. A store call takes the oldest first. */
  ageMs(): number {
    const nowMs = this.needs.scheduler.now();
    return Math.max(this.uncapturedMs, nowMs - (this.writingSinceMs ?? nowMs));
  }

  flush(): void {
    if (this.writingSinceMs === undefined && this.awaited.size + this.periodic.size > 0) void this.write();
  }

  private enqueue(group: Group): void {
    const { unit } = group;
    const merged = this.awaited.get(unit) ?? this.periodic.get(unit) ?? group;
    if (merged !== group) {
      for (const object of group.objects) merged.objects.add(object);
      for (const id of group.ids) merged.ids.push(id);
    }
    if (merged.ids.length > 0) this.periodic.delete(unit);
    (merged.ids.length > 0 ? this.awaited : this.periodic).set(unit, merged);
    this.needs.scheduler.requestFlush(this);
  }

  private takeBatch(): Group[] {
    const batch: Group[] = [];
    // Each queue gets its share of every call, so neither can starve the other.
    for (const queue of [this.awaited, this.periodic]) {
      let bytes = 0;
      let count = 0;
      for (const [unit, group] of queue) {
        if (count++ === batchItems || bytes >= batchBytes) break;
        queue.delete(unit);
        batch.push(group);
        for (const { imageBytes } of group.objects) bytes += imageBytes;
      }
    }
    return batch;
  }

  private async write(): Promise<void> {
    const { session, residents, scheduler, observer } = this.needs;
    const groups = this.takeBatch();
    const oldestMs = (this.writingSinceMs = Math.min(...groups.map(({ sinceMs }) => sinceMs)));
    const isHere = (object: Resident): boolean => residents.holds(object);
    let contents: { object: Resident; image: Image }[][] = [];
    const written = await session.run((store, caller) => {
      const nowMs = scheduler.now();
      contents = groups.map(({ objects }) =>
        [...objects].flatMap((object) =>
          object.unsavedImage && isHere(object) ? { object, image: object.unsavedImage } : [],
        ),
      );
      const snapshots = contents.map((group) =>
        group.map(({ object: { key, epoch, unit }, image: { bytes, wakeful } }) => {
          return { key, epoch, bytes, wakeful, stable: nowMs >= unit.stableAtMs };
        }),
      );
      return store.save(caller, snapshots);
    });
    let saved = 0;
    groups.forEach((group, index) => {
      const content = contents[index] ?? [];
      // The epoch changed under the write, through a fence or a join, or the unit has left.
      if (content.length > 0 && written[index] !== true)
        return void scheduler.after(retryMs, () => this.enqueue(group));
      for (const { object, image } of content) if (object.unsavedImage === image) object.unsavedImage = undefined;
      saved += content.length;
      this.confirm(group.ids, content.length > 0 || [...group.objects].some(isHere));
    });
    observer?.saved(saved, scheduler.now() - oldestMs);
    this.writingSinceMs = undefined;
    scheduler.requestFlush(this);
  }

  private confirm(ids: readonly number[], isSaved: boolean): void {
    const failed = isSaved ? undefined : failure("OutcomeUnknown", "the object left this host before it was saved");
    for (const id of ids) this.needs.app.send({ case: "saved", value: { id, failure: failed } });
  }
}

import { hash } from "node:crypto";
import { fromFailure, HandoverError } from "../../common/error.ts";
import type { Image, Saved } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Alarm } from "../link/agenda.ts";
import type { Uplink } from "../link/uplink.ts";
import { captureImages, sizeOf } from "./capture.ts";
import type { LiveObject, ObjectQueue, Saver } from "./object.ts";

/** So much is captured in one turn of the event loop, with every unit counted as at least `unitBytes`. */
const bytesAtOnce = 512 * 2 ** 10;
const unitBytes = 4 * 2 ** 10;

/** The moments in one interval at which checkpoints are taken. Those of one moment share a call to the store. */
const moments = 50;

class CheckpointAlarm extends Alarm {
  readonly #checkpoints: CheckpointSchedule;
  readonly #queue: ObjectQueue;

  constructor(checkpoints: CheckpointSchedule, queue: ObjectQueue) {
    super();
    this.#checkpoints = checkpoints;
    this.#queue = queue;
  }

  ring(): void {
    this.#checkpoints.enqueue(this.#queue);
  }
}

/** Decides when changed objects are captured for the store. */
export class CheckpointSchedule implements Saver {
  readonly #uplink: Uplink;
  readonly #due = new Set<ObjectQueue>();
  readonly #saves = new Map<number, (error?: HandoverError) => void>();
  #lastId = 0;
  #spentBytes = 0;

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
  }

  markChanged(object: LiveObject): void {
    if (object.changed && object.queue.checkpointAlarm?.isSet) return;
    if (object.blank || object.gone) return;
    if (!object.changed) object.changedAt = Math.floor(this.#uplink.clock.now());
    object.changed = true;
    this.schedule(object);
  }

  /** Units are spread over the interval, so objects that change together are not saved together. */
  schedule({ queue, blueprint: { checkpointMs } }: LiveObject): void {
    const { agenda, clock } = this.#uplink;
    // Multiples of the golden ratio fall evenly, however many slots are in use.
    const offsetMs = (Math.floor(((queue.root.slot * 0.618033988749895) % 1) * moments) / moments) * checkpointMs;
    const at = (Math.floor((clock.now() - offsetMs) / checkpointMs + 1e-9) + 1) * checkpointMs + offsetMs;
    agenda.setAtLatest((queue.checkpointAlarm ??= new CheckpointAlarm(this, queue)), at);
  }

  enqueue(queue: ObjectQueue): void {
    if (this.#due.size === 0) this.#uplink.clock.defer(this.#work);
    this.#due.add(queue);
  }

  take(queue: ObjectQueue): void {
    queue.checkpointDue = false;
    if (queue.awaitsFirst) return;
    const { objects } = queue;
    // Lent state is only looked at here, so that turns pay nothing for it.
    const hasRun = objects.some((object) => object.changed);
    const changed = objects.filter((object) => object.changed || (hasRun && object.lent));
    try {
      const images = captureImages(changed);
      this.#spentBytes += sizeOf(images);
      const news = images.filter((image, index) => isNews(changed[index]!, image));
      for (const object of changed) object.changed = false;
      if (news.length === 0) return;
      this.#send(0, news);
    } catch (caught) {
      this.#uplink.log.error({ key: queue.root.key, err: caught }, "this state can be neither saved nor moved");
    }
  }

  noteBlank(object: LiveObject): void {
    object.storedBlank = true;
    object.digest = undefined;
    this.#send(0, captureImages([object]));
  }

  /** The objects still count as changed, since the turn goes on. */
  async save(object: LiveObject): Promise<void> {
    if (object.gone) throw new HandoverError("Closed", `${JSON.stringify(object.key)} is no longer on this host`);
    // The object whose turn it is has no mark until that ends, and may have reached this one through `call`.
    const running = object.queue.turn?.work.object;
    const isDue = (each: LiveObject): boolean => each.changed || each === object || each === running;
    const objects = object.queue.objects.filter((each) => isDue(each) || each.lent);
    const images = captureImages(objects).filter(
      (image, index) => isNews(objects[index]!, image) || isDue(objects[index]!),
    );
    const id = ++this.#lastId;
    this.#send(id, images);
    await new Promise<void>((resolve, reject) => this.#saves.set(id, (error) => (error ? reject(error) : resolve())));
  }

  settle({ id, failure }: Saved): void {
    this.#saves.get(id)?.(failure && fromFailure(failure));
    this.#saves.delete(id);
  }

  /** The store may have lost checkpoints. */
  resave(objects: Iterable<LiveObject>): void {
    for (const object of objects) {
      object.digest = undefined;
      this.markChanged(object);
      if (object.changed) this.enqueue(object.queue);
    }
  }

  linkLost(reason: string): void {
    for (const settle of this.#saves.values())
      settle(new HandoverError("OutcomeUnknown", `the save lost its sidecar: ${reason}`));
    this.#saves.clear();
  }

  #send(id: number, images: Image[]): void {
    this.#uplink.link.send({ case: "checkpoint", value: { id, images } }, sizeOf(images));
  }

  readonly #work = (): void => {
    this.#spentBytes = 0;
    for (const queue of this.#due) {
      if (this.#spentBytes >= bytesAtOnce) return this.#uplink.clock.defer(this.#work);
      this.#due.delete(queue);
      this.#spentBytes += unitBytes;
      queue.checkpointDue = true;
      queue.pump();
    }
  };
}

/**
 * Whether the image differs from the last one that was sent. It then counts as the last one itself. A wakeful object's
 * image always differs, since it holds times that count from its capture.
 */
function isNews(object: LiveObject, image: Image): boolean {
  const previous = object.digest;
  object.digest = image.wakeful ? undefined : hash("sha256", image.bytes, "base64");
  return image.wakeful || object.digest !== previous;
}

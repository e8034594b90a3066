import { hash } from "node:crypto";
import { fromFailure, HandoverError } from "../../common/error.ts";
import type { Image, Saved } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Alarm } from "./agenda.ts";
import { captureImages, sizeOf } from "./image.ts";
import type { LiveObject } from "./live-object.ts";
import type { Runtime } from "./runtime.ts";
import type { Unit } from "./unit.ts";

/** So much is captured in one turn of the event loop, with every unit counted as at least `unitBytes`. */
const bytesAtOnce = 512 * 2 ** 10;
const unitBytes = 4 * 2 ** 10;

/** The moments in one interval at which checkpoints are taken. Those of one moment share a call to the store. */
const moments = 50;

export class CheckpointAlarm extends Alarm {
  readonly #unit: Unit;

  constructor(unit: Unit) {
    super();
    this.#unit = unit;
  }

  ring(): void {
    this.#unit.runtime.checkpoints.enqueue(this.#unit);
  }
}

/** Decides when changed objects are captured for the store. */
export class Checkpoints {
  readonly #runtime: Runtime;
  readonly #due = new Set<Unit>();
  readonly #saves = new Map<number, (error?: HandoverError) => void>();
  #lastId = 0;
  #spentBytes = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  markChanged(object: LiveObject): void {
    if (object.changed && object.unit.checkpoint?.isSet) return;
    if (object.blank || object.gone) return;
    if (!object.changed) object.changedAt = Math.floor(this.#runtime.clock.now());
    object.changed = true;
    this.schedule(object);
  }

  /** Units are spread over the interval, so objects that change together are not saved together. */
  schedule({ unit, blueprint: { checkpointMs } }: LiveObject): void {
    const { agenda, clock } = this.#runtime;
    // Multiples of the golden ratio fall evenly, however many slots are in use.
    const offsetMs = (Math.floor(((unit.root.slot * 0.618033988749895) % 1) * moments) / moments) * checkpointMs;
    const at = (Math.floor((clock.now() - offsetMs) / checkpointMs + 1e-9) + 1) * checkpointMs + offsetMs;
    agenda.setAtLatest((unit.checkpoint ??= new CheckpointAlarm(unit)), at);
  }

  enqueue(unit: Unit): void {
    if (this.#due.size === 0) this.#runtime.clock.defer(this.#work);
    this.#due.add(unit);
  }

  /** Sends the unit's changed objects. It must be between turns. */
  take(unit: Unit): void {
    unit.checkpointDue = false;
    if (unit.awaitsFirst) return;
    const { objects } = unit;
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
      this.#runtime.sharing.run(unit);
    } catch (caught) {
      this.#runtime.log.error({ key: unit.root.key, err: caught }, "this state can be neither saved nor moved");
    }
  }

  /** Notes in the store that the object has not started, so that a crash does not bring it back as if it had. */
  noteBlank(object: LiveObject): void {
    object.storedBlank = true;
    object.digest = undefined;
    this.#send(0, captureImages([object]));
  }

  /** Saves in mid-turn. The objects still count as changed, since the turn goes on. */
  async save(object: LiveObject): Promise<void> {
    if (object.gone) throw new HandoverError("Closed", `${JSON.stringify(object.key)} is no longer on this host`);
    // The object whose turn it is has no mark until that ends, and may have reached this one through `call`.
    const running = object.unit.turn?.work.object;
    const isDue = (each: LiveObject): boolean => each.changed || each === object || each === running;
    const objects = object.unit.objects.filter((each) => isDue(each) || each.lent);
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

  resaveAll(): void {
    for (const object of this.#runtime.residents.all()) {
      object.digest = undefined;
      this.markChanged(object);
      if (object.changed) this.enqueue(object.unit);
    }
  }

  linkLost(reason: string): void {
    for (const settle of this.#saves.values())
      settle(new HandoverError("OutcomeUnknown", `the save lost its sidecar: ${reason}`));
    this.#saves.clear();
  }

  #send(id: number, images: Image[]): void {
    this.#runtime.link.send({ case: "checkpoint", value: { id, images } }, sizeOf(images));
  }

  readonly #work = (): void => {
    this.#spentBytes = 0;
    for (const unit of this.#due) {
      if (this.#spentBytes >= bytesAtOnce) return this.#runtime.clock.defer(this.#work);
      this.#due.delete(unit);
      this.#spentBytes += unitBytes;
      unit.checkpointDue = true;
      unit.pump();
    }
  };
}

/** Whether the image differs from the last that was sent, which it then is. One that holds times always does. */
function isNews(object: LiveObject, image: Image): boolean {
  const previous = object.digest;
  object.digest = image.wakeful ? undefined : hash("sha256", image.bytes, "base64");
  return image.wakeful || object.digest !== previous;
}

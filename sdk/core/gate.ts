import { fromFailure, HandoverError } from "../../common/error.ts";
import type { Image, Saved } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { ActionAlarm } from "../link/agenda.ts";
import type { Held } from "../link/held.ts";
import type { Uplink } from "../link/uplink.ts";
import { captureImages, sizeOf } from "./capture.ts";
import { captureChanges, explain, rollBack, withoutFaults } from "./changes.ts";
import { durabilityOf } from "./durability.ts";
import type { LiveObject, ObjectQueue, ObjectWork, OutputGate } from "./object.ts";

/** A confirmed queue up to this size is captured after every turn. The turns of a larger one share their captures. */
const smallBytes = 4 * 2 ** 10;
/** After a capture that took longer than this, the host takes no other such capture for as long again. */
const largeMs = 1;
/** A real-time queue spends at most one part in this many on captures. */
const realTimeParts = 10;
const tooLarge = { ms: 20, bytes: 2 ** 20 };
/** So much is captured in one turn of the event loop. */
const bytesAtOnce = 512 * 2 ** 10;
const retryMs = { first: 250, longest: 4_000 };
/** A write that has taken this long means that the store is away. */
const stalledMs = 1_000;

/** The images of one or more captures of a queue, and what waits for the store to have them. */
interface Batch {
  readonly passage: Passage;
  readonly images: Map<number, Image>;
  held: Held[];
  sentAt: number;
  isAnswered: boolean;
  failure: HandoverError | undefined;
}

/** All that one queue has at the gate. A queue with nothing there has no passage. */
class Passage {
  readonly queue: ObjectQueue;
  /** The oldest first. Each has been sent, except that the last may be `unsent`. */
  readonly batches: Batch[] = [];
  unsent: Batch | undefined = undefined;
  /** What waits for the next capture. */
  held: Held[] = [];
  wantsCapture: boolean = false;
  /** Why the store refused the last batch. */
  trouble: HandoverError | undefined = undefined;
  retryMs: number = retryMs.first;

  constructor(queue: ObjectQueue) {
    this.queue = queue;
  }

  get lastList(): Held[] | undefined {
    return this.held.length > 0 ? this.held : this.batches.at(-1)?.held;
  }
}

/**
 * Holds back what objects say until the store has the state that produced it. Later turns do not wait, and all that
 * gathers in one turn of the event loop goes to the sidecar together.
 */
export class Gate implements OutputGate {
  readonly #uplink: Uplink;
  readonly #passages = new Map<ObjectQueue, Passage>();
  readonly #due = new Set<Passage>();
  readonly #sent = new Map<number, Batch>();
  /** Passages whose capture has to wait, for the bounded share or for a store that refused. */
  readonly #resting = new Set<Passage>();
  readonly #restEnd = new ActionAlarm(() => this.#endRest());
  /** By type and name, for work that has followed uncaptured turns: whether it has outlasted a turn of the event loop. */
  readonly #waits = new Map<string, boolean>();
  #largeRestsUntil = -Infinity;
  #flushIsDue = false;
  #lastId = 0;

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
  }

  hold(queue: ObjectQueue, held: Held, isUrgent: boolean = true): void {
    if (durabilityOf(queue) === "periodic") return held.release();
    const isUncaptured = queue.turn !== undefined || (queue.isDirty && queue.phase !== "frozen");
    if (!isUncaptured || queue.phase === "gone") return this.follow(queue, held);
    const passage = this.#passageOf(queue);
    passage.held.push(held);
    if (isUrgent || queue.turn === undefined) this.#want(passage);
  }

  follow(queue: ObjectQueue, held: Held): void {
    // `hold` lets all of a periodic queue pass, so nothing of it may wait here and be overtaken.
    const list = durabilityOf(queue) === "periodic" ? undefined : this.#passages.get(queue)?.lastList;
    if (list === undefined) held.release();
    else list.push(held);
  }

  isHolding(queue: ObjectQueue): boolean {
    const passage = this.#passages.get(queue);
    return passage !== undefined && (passage.held.length > 0 || passage.batches.some(({ held }) => held.length > 0));
  }

  isStalled(queue: ObjectQueue): boolean {
    const oldest = this.#passages.get(queue)?.batches[0];
    return oldest !== undefined && this.#uplink.clock.now() - oldest.sentAt >= stalledMs;
  }

  checkpoint(queue: ObjectQueue): void {
    this.#want(this.#passageOf(queue));
  }

  save(object: LiveObject): Promise<void> {
    const { queue } = object;
    return new Promise((resolve, reject) => {
      if (object.gone) throw new HandoverError("Closed", `${JSON.stringify(object.key)} is no longer on this host`);
      const { isStarting } = object;
      object.changed = true;
      object.isStored = object.isStarting = false;
      const passage = this.#passageOf(queue);
      const fail = (error: HandoverError): boolean => (reject(error), true);
      passage.held.push({ release: resolve, giveUp: fail, drop: fail });
      this.#capture(passage);
      object.isStarting = isStarting;
    });
  }

  noteBlank(object: LiveObject): void {
    const [image] = captureImages([object]) as [Image];
    object.storedBlank = true;
    object.rememberImage(image.bytes);
    this.#unsentOf(this.#passageOf(object.queue)).images.set(image.slot, image);
  }

  /**
   * Whether the queue may start a turn now. A large queue whose work waits is captured before each such turn, so it has
   * to rest between turns to keep to its share.
   */
  admitsTurn(queue: ObjectQueue, now: number): boolean {
    if (now >= queue.turnsRestUntil) return true;
    this.#rest(this.#passageOf(queue), queue.turnsRestUntil);
    return false;
  }

  /** Work that may wait must not keep earlier turns from being captured, nor be captured with them half done. */
  beforeTurn(queue: ObjectQueue, work: ObjectWork): void {
    const passage = queue.isDirty ? this.#passages.get(queue) : undefined;
    if (passage?.wantsCapture !== true || (durabilityOf(queue) === "real-time" && this.isStalled(queue))) return;
    const name = nameOf(work);
    const waits = this.#waits.get(name);
    this.#markDue(passage);
    if (waits === false) return;
    if (waits === undefined) this.#waits.set(name, false);
    this.#capture(passage);
    if (waits && queue.captureMs > largeMs) queue.turnsRestUntil = this.#largeRestsUntil;
  }

  afterTurn(queue: ObjectQueue): void {
    const isConfirmed = queue.isDirty && durabilityOf(queue) === "confirmed";
    const passage = isConfirmed ? this.#passageOf(queue) : this.#passages.get(queue);
    if (passage === undefined || !(isConfirmed || passage.held.length > 0)) return;
    if (isConfirmed && queue.captureBytes <= smallBytes) this.#capture(passage);
    else this.#want(passage);
  }

  /** Captures at once what an object's last turn has left, since the object is about to be forgotten. */
  beforeEnd(queue: ObjectQueue): void {
    const passage = this.#passages.get(queue);
    if (passage !== undefined && passage.held.length > 0) this.#capture(passage);
  }

  /**
   * Whether the queue has nothing at the gate, so that it can be frozen. If it has, it is pumped when that changes. With
   * `confirmsAll`, every change has to be confirmed, and not only those that something waits for.
   */
  isClear(queue: ObjectQueue, confirmsAll: boolean): boolean {
    const mustConfirm = confirmsAll && durabilityOf(queue) !== "periodic";
    const passage = mustConfirm && queue.isDirty ? this.#passageOf(queue) : this.#passages.get(queue);
    if (passage === undefined) return true;
    if (passage.trouble === undefined && (passage.held.length > 0 || (mustConfirm && queue.isDirty)))
      this.#capture(passage);
    this.#send(passage);
    if (passage.trouble === undefined || passage.batches.length > 0)
      return mustConfirm ? passage.batches.length === 0 : !this.isHolding(queue);
    // A full store must not keep a host from being emptied, so the images go along with the unit. What they hold goes on
    // waiting here too, since the unit may stay after all.
    const { held } = passage;
    passage.held = held.filter(({ isInImage }) => isInImage === true);
    for (const each of held) if (each.isInImage !== true) each.release();
    return true;
  }

  settle({ id, failure }: Saved): void {
    const answered = this.#sent.get(id);
    if (answered === undefined) return;
    this.#sent.delete(id);
    answered.isAnswered = true;
    answered.failure = failure && fromFailure(failure);
    const { passage } = answered;
    while (passage.batches[0]?.isAnswered === true) {
      const batch = passage.batches.shift()!;
      passage.trouble = batch.failure;
      if (batch.failure === undefined) for (const held of batch.held) held.release();
      else this.#refuse(batch, batch.failure);
    }
    if (passage.queue.freeze !== undefined) passage.queue.pump();
    this.#review(passage);
  }

  /** The queue is no longer this host's, so nothing more of it may get out. */
  discard(queue: ObjectQueue): void {
    const passage = this.#passages.get(queue);
    if (passage === undefined) return;
    this.#passages.delete(queue);
    this.#due.delete(passage);
    this.#resting.delete(passage);
    const error = new HandoverError("OutcomeUnknown", `${JSON.stringify(queue.root.key)} has left this host`);
    passage.unsent = undefined;
    for (const list of [...passage.batches.splice(0).map(({ held }) => held), passage.held.splice(0)])
      for (const held of list) held.drop?.(error);
  }

  discardAll(): void {
    for (const queue of this.#passages.keys()) this.discard(queue);
    this.#sent.clear();
  }

  #passageOf(queue: ObjectQueue): Passage {
    let passage = this.#passages.get(queue);
    if (passage === undefined) this.#passages.set(queue, (passage = new Passage(queue)));
    return passage;
  }

  #unsentOf(passage: Passage): Batch {
    if (passage.unsent === undefined) {
      passage.unsent = {
        passage,
        images: new Map(),
        held: [],
        sentAt: Infinity,
        isAnswered: false,
        failure: undefined,
      };
      passage.batches.push(passage.unsent);
      this.#markDue(passage);
    }
    return passage.unsent;
  }

  #want(passage: Passage): void {
    passage.wantsCapture = true;
    this.#markDue(passage);
  }

  #markDue(passage: Passage): void {
    this.#due.add(passage);
    if (this.#flushIsDue) return;
    this.#flushIsDue = true;
    this.#uplink.clock.defer(this.#flush);
  }

  #review(passage: Passage): void {
    if (passage.batches.length > 0 || this.#resting.has(passage)) return;
    if (passage.wantsCapture) this.#markDue(passage);
    else if (passage.held.length === 0 && this.#passages.get(passage.queue) === passage)
      this.#passages.delete(passage.queue);
  }

  readonly #flush = (): void => {
    const now = this.#uplink.clock.now();
    let bytes = 0;
    for (const passage of this.#due) {
      if (bytes >= bytesAtOnce) break;
      this.#due.delete(passage);
      const { queue } = passage;
      if (queue.turn !== undefined && this.#waits.size > 0 && this.#waits.has(nameOf(queue.turn.work)))
        this.#waits.set(nameOf(queue.turn.work), true);
      if (passage.wantsCapture && this.#mayCapture(passage, now)) {
        this.#capture(passage);
        bytes += queue.captureBytes;
      }
      this.#send(passage);
      if (!passage.wantsCapture) this.#review(passage);
    }
    this.#flushIsDue = this.#due.size > 0;
    if (this.#flushIsDue) this.#uplink.clock.defer(this.#flush);
    this.#uplink.link.flush();
  };

  /** If not, the passage is due again when it may. */
  #mayCapture(passage: Passage, now: number): boolean {
    const { queue, batches, unsent } = passage;
    if (queue.turn !== undefined && passage.held.length === 0) {
      // A checkpoint that nothing waits for is taken between turns, and `afterTurn` comes back to it.
      queue.turn.afterwards(() => this.checkpoint(queue));
      return (passage.wantsCapture = false);
    }
    const isEager = queue.captureBytes <= smallBytes && durabilityOf(queue) !== "real-time";
    if (isEager && passage.trouble === undefined) return true;
    // Any other queue has one write under way at a time, and the next gathers meanwhile.
    if (batches.length > (unsent === undefined ? 0 : 1)) return false;
    const until = Math.max(queue.capturesRestUntil, queue.captureMs > largeMs ? this.#largeRestsUntil : -Infinity);
    // An answer must not wait for the pause after a refusal: it gets an outcome of its own at once.
    const isDue =
      now >= until || (isEager && passage.held.some((held) => held.giveUp !== undefined && !held.isInImage));
    if (!isDue) this.#rest(passage, until);
    return isDue;
  }

  #rest(passage: Passage, until: number): void {
    this.#resting.add(passage);
    this.#uplink.agenda.setAtLatest(this.#restEnd, until);
  }

  #endRest(): void {
    const passages = [...this.#resting];
    this.#resting.clear();
    for (const passage of passages) {
      this.#markDue(passage);
      passage.queue.pump();
    }
  }

  /** Moves what waits for a capture behind that capture's images. */
  #capture(passage: Passage): void {
    const { queue } = passage;
    passage.wantsCapture = false;
    const images = queue.phase === "gone" ? [] : this.#timedCapture(passage);
    if (images === undefined) return;
    if (images.length > 0) {
      const batch = this.#unsentOf(passage);
      for (const image of images) batch.images.set(image.slot, image);
    }
    const { held } = passage;
    const last = passage.batches.at(-1);
    passage.held = [];
    if (last === undefined) for (const each of held) each.release();
    else if (last.held.length === 0) last.held = held;
    else for (const each of held) last.held.push(each);
    if (last === undefined) this.#review(passage);
  }

  #timedCapture(passage: Passage): Image[] | undefined {
    const { queue } = passage;
    const { clock, log } = this.#uplink;
    const isTimed = queue.captureBytes > smallBytes;
    const startedAt = isTimed ? clock.now() : 0;
    const images = this.#captureOrMend(passage);
    queue.captureMs = isTimed ? clock.now() - startedAt : 0;
    if (!isTimed) return images;
    const { root, captureMs, captureBytes } = queue;
    const durability = durabilityOf(queue);
    if (captureMs > largeMs) this.#largeRestsUntil = startedAt + 2 * captureMs;
    if (durability === "real-time") queue.capturesRestUntil = startedAt + realTimeParts * captureMs;
    const isTooLarge = durability !== "periodic" && captureMs >= tooLarge.ms && captureBytes >= tooLarge.bytes;
    if (isTooLarge && root.services.catalogue.warnsOnce(root.blueprint, "too large")) {
      const advice = 'split it, or give its type `durability: "periodic"`';
      log.warn({ key: root.key, bytes: captureBytes, captureMs }, `every answer waits for a large state; ${advice}`);
    }
    return images;
  }

  /** Undefined if the queue cannot be captured as it is now. */
  #captureOrMend(passage: Passage): Image[] | undefined {
    const { queue } = passage;
    const { log } = this.#uplink;
    const { key } = queue.root;
    // The object whose turn it is gets its mark only when the turn ends.
    if (queue.turn !== undefined) queue.turn.work.object.changed = true;
    try {
      return captureChanges(queue);
    } catch (caught) {
      const error = explain(queue.objects, caught);
      try {
        // A turn that is still running may yet put its state in order.
        if (queue.turn !== undefined) return this.#giveUp(passage, error);
        if (durabilityOf(queue) !== "confirmed") {
          const images = withoutFaults(queue.objects, () => captureChanges(queue));
          log.error({ key, err: error }, "this state is saved without the values that cannot be carried");
          return images;
        }
        log.error({ key, err: error }, "a turn left a state that cannot be saved, and has been undone");
        const message = `${error.message}; the turn has been undone`;
        for (const held of passage.held) held.undo?.(new HandoverError(error.code, message, { mayHaveRun: true }));
        rollBack(queue);
        return captureChanges(queue);
      } catch (again) {
        log.error({ key, err: again }, "this state can be neither saved nor moved");
        passage.trouble = error;
        return this.#giveUp(passage, error);
      }
    }
  }

  #giveUp(passage: Passage, error: HandoverError): undefined {
    // An answer must not pass the answers that are ahead of it.
    const ahead = passage.batches.at(-1)?.held;
    passage.held = passage.held.filter((held) => {
      if (held.giveUp?.(error) !== true) return true;
      if (ahead === undefined) held.release();
      else ahead.push(held);
      return false;
    });
    return undefined;
  }

  /** The store has refused a batch. What cannot give up waits for a later one, and its images are captured anew. */
  #refuse({ passage, held, images }: Batch, error: HandoverError): void {
    const { queue } = passage;
    const waiting: Held[] = [];
    for (const each of held) {
      if (each.giveUp?.(error) === true) each.release();
      else waiting.push(each);
    }
    const [next] = passage.batches;
    if (next === undefined) passage.held.unshift(...waiting);
    else {
      next.held.unshift(...waiting);
      next.failure ??= error;
    }
    for (const object of queue.objects) {
      if (!images.has(object.slot)) continue;
      object.isStored = false;
      object.changed = queue.isDirty = true;
    }
    passage.wantsCapture = true;
    queue.capturesRestUntil = this.#uplink.clock.now() + passage.retryMs;
    passage.retryMs = Math.min(2 * passage.retryMs, retryMs.longest);
    this.#markDue(passage);
  }

  #send(passage: Passage): void {
    const batch = passage.unsent;
    if (batch === undefined) return;
    passage.unsent = undefined;
    batch.sentAt = this.#uplink.clock.now();
    const id = ++this.#lastId;
    const images = [...batch.images.values()];
    this.#sent.set(id, batch);
    this.#uplink.link.send({ case: "checkpoint", value: { id, images } }, sizeOf(images));
  }
}

function nameOf({ object, name }: ObjectWork): string {
  return `${object.blueprint.type} ${name}`;
}

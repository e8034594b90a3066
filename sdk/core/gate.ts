import { fromFailure, HandoverError } from "../../common/error.ts";
import type { Image, Saved } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { ActionAlarm } from "../link/agenda.ts";
import type { Held } from "../link/held.ts";
import type { Uplink } from "../link/uplink.ts";
import { CaptureBudget, isSmall } from "./capture-budget.ts";
import { captureImages, sizeOf } from "./capture.ts";
import { withoutFaults } from "./changes.ts";
import { durabilityOf } from "./durability.ts";
import { keepImage } from "./last-image.ts";
import { captureOrMend, undoTurn } from "./mending.ts";
import type { LiveObject, ObjectQueue, ObjectWork, OutputGate } from "./object.ts";
import { type Batch, Passage } from "./passage.ts";

/** So much is captured in one turn of the event loop. */
const bytesAtOnce = 512 * 2 ** 10;
/** A write that has taken this long means that the store is away. */
const stalledMs = 1_000;
/** A rest lasts this much longer than it has to, so that several captures follow each. */
const restSlackMs = 3;
/** How long a unit is captured after every turn, once some turn of it has left a state that cannot be saved. */
const suspicionMs = 10 * 60_000;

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
  /** By the key of a unit's root, until when it is under suspicion. */
  readonly #suspects = new Map<string, number>();
  readonly #budget = new CaptureBudget();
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

  isStalled(queue: ObjectQueue): boolean {
    const oldest = this.#passages.get(queue)?.batches[0];
    return oldest !== undefined && this.#uplink.clock.now() - oldest.sentAt >= stalledMs;
  }

  undoTurn(queue: ObjectQueue, error: HandoverError): boolean {
    if (durabilityOf(queue) !== "confirmed") return false;
    undoTurn(this.#passageOf(queue), error);
    return true;
  }

  checkpoint(queue: ObjectQueue): void {
    const passage = this.#passageOf(queue);
    passage.isOverdue = true;
    this.#want(passage);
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
    const [image] = captureImages([object], { mayBeStored: true }) as [Image];
    object.storedBlank = true;
    keepImage(object, image.bytes);
    const passage = this.#passageOf(object.queue);
    passage.addImage(image);
    this.#markDue(passage);
  }

  /**
   * Whether the queue may start a turn now. A large queue whose work waits is captured before each such turn, so it has
   * to rest between turns to keep to its share.
   */
  admitsTurn(queue: ObjectQueue, now: number): boolean {
    if (now >= queue.turnsRestUntil) return true;
    if (queue.turnsRestUntil < Infinity) this.#rest(this.#passageOf(queue), queue.turnsRestUntil);
    return false;
  }

  /**
   * Work that may wait must not keep earlier turns from being captured, nor be captured with them half done. Returns
   * whether the turn may still take place.
   */
  beforeTurn(queue: ObjectQueue, work: ObjectWork): boolean {
    const passage = queue.isDirty ? this.#passages.get(queue) : undefined;
    if (passage?.wantsCapture !== true || (durabilityOf(queue) === "real-time" && this.isStalled(queue))) return true;
    const name = nameOf(work);
    const waits = this.#waits.get(name);
    this.#markDue(passage);
    if (waits === false) return true;
    if (waits === undefined) this.#waits.set(name, false);
    this.#capture(passage);
    if (waits) this.#restTurns(queue);
    return passage.ruin === undefined;
  }

  afterTurn(queue: ObjectQueue): void {
    const isConfirmed = queue.isDirty && durabilityOf(queue) === "confirmed";
    const passage = isConfirmed ? this.#passageOf(queue) : this.#passages.get(queue);
    if (passage === undefined || !(isConfirmed || passage.held.length > 0)) return;
    if (!isConfirmed || !(isSmall(queue) || this.#isSuspect(queue))) return this.#want(passage);
    this.#capture(passage);
    this.#restTurns(queue);
  }

  /** Finds out at once whether the turn that has just ended has to be undone. */
  check(queue: ObjectQueue): void {
    if (queue.isDirty && durabilityOf(queue) === "confirmed") this.#capture(this.#passageOf(queue));
  }

  /** Captures at once what an object's last turn has left, since the object is about to be forgotten. */
  beforeEnd(object: LiveObject): void {
    const passage = this.#passages.get(object.queue);
    // `onClose` may have freed parts of the state. That is no mistake, and must not undo the object's last sends.
    if (passage !== undefined && passage.held.length > 0) withoutFaults([object], () => this.#capture(passage));
  }

  /**
   * Whether the queue has nothing at the gate, so that it can be frozen. If it has, it is pumped when that changes. With
   * `confirmsAll`, every change has to be confirmed, and not only those that something waits for.
   */
  isClear(queue: ObjectQueue, confirmsAll: boolean): boolean {
    const mustConfirm = confirmsAll && durabilityOf(queue) !== "periodic";
    const passage = mustConfirm && queue.isDirty ? this.#passageOf(queue) : this.#passages.get(queue);
    if (passage === undefined) return true;
    const hasNews = passage.held.length > 0 || (mustConfirm && queue.isDirty);
    if (passage.trouble === undefined ? hasNews : passage.holdsAnswer) this.#capture(passage);
    this.#send(passage);
    if (passage.ruin !== undefined) return false;
    if (passage.trouble === undefined || passage.batches.length > 0)
      return mustConfirm ? passage.batches.length === 0 : !passage.isHolding;
    // A full store must not keep a host from being emptied, so the images go along with the unit. What they hold goes on
    // waiting here too, since the unit may stay after all.
    passage.releaseUnlessInImage();
    return true;
  }

  settle({ id, failure }: Saved): void {
    const answered = this.#sent.get(id);
    if (answered === undefined) return;
    this.#sent.delete(id);
    answered.isAnswered = true;
    answered.failure = failure && fromFailure(failure);
    const { passage } = answered;
    passage.takeAnswers(this.#uplink.clock.now());
    if (passage.trouble !== undefined) this.#markDue(passage);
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
    passage.dropAll(new HandoverError("OutcomeUnknown", `${JSON.stringify(queue.root.key)} has left this host`));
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

  #isSuspect({ root }: ObjectQueue): boolean {
    return this.#suspects.size > 0 && (this.#suspects.get(root.key) ?? -Infinity) > this.#uplink.clock.now();
  }

  #restTurns(queue: ObjectQueue): void {
    queue.turnsRestUntil = Math.max(queue.turnsRestUntil, this.#budget.restsUntil(queue));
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
    if (passage.ruin !== undefined) this.#abandon(passage.queue, passage.ruin);
    else if (passage.wantsCapture) this.#markDue(passage);
    else if (passage.held.length === 0 && this.#passages.get(passage.queue) === passage)
      this.#passages.delete(passage.queue);
  }

  /** Has the sidecar start the unit again, now that all that was confirmed has got out. */
  #abandon({ root: { key, slot } }: ObjectQueue, { message }: HandoverError): void {
    const now = this.#uplink.clock.now();
    for (const [suspect, until] of this.#suspects) if (until <= now) this.#suspects.delete(suspect);
    this.#suspects.set(key, now + suspicionMs);
    this.#uplink.link.send({ case: "abandon", value: { unit: slot, reason: message } });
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
    const isRealTime = durabilityOf(queue) === "real-time";
    const isEager = isSmall(queue) && !isRealTime;
    if (isEager && passage.trouble === undefined) return true;
    // Any other queue has one write under way at a time, and the next gathers meanwhile.
    if (batches.length > (unsent === undefined ? 0 : 1)) return false;
    // How far a real-time queue goes back must not depend on how many answers the others owe.
    const hostRestsUntil = isRealTime && passage.isOverdue ? -Infinity : this.#budget.restsUntil(queue);
    const until = Math.max(queue.capturesRestUntil, hostRestsUntil);
    // An answer must not wait for the pause after a refusal: it gets an outcome of its own at once.
    const isDue = now >= until || (isEager && passage.holdsAnswer);
    if (!isDue) this.#rest(passage, until);
    return isDue;
  }

  #rest(passage: Passage, until: number): void {
    this.#resting.add(passage);
    this.#uplink.agenda.setAtLatest(this.#restEnd, until + restSlackMs);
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
    passage.wantsCapture = passage.isOverdue = false;
    if (passage.ruin !== undefined) return;
    const images = queue.phase === "gone" ? [] : this.#timedCapture(passage);
    if (passage.ruin !== undefined) {
      queue.turnsRestUntil = Infinity;
      return this.#markDue(passage);
    }
    if (images === undefined) return;
    for (const image of images) passage.addImage(image);
    if (images.length > 0) this.#markDue(passage);
    passage.passCaptured();
    if (passage.batches.length === 0) this.#review(passage);
  }

  #timedCapture(passage: Passage): Image[] | undefined {
    if (isSmall(passage.queue)) return captureOrMend(passage);
    const { clock } = this.#uplink;
    const startedAt = clock.now();
    const images = captureOrMend(passage);
    this.#budget.charge(passage.queue, startedAt, clock.now() - startedAt);
    return images;
  }

  #send(passage: Passage): void {
    const batch = passage.unsent;
    if (batch === undefined) return;
    passage.unsent = undefined;
    batch.sentAt = this.#uplink.clock.now();
    const id = ++this.#lastId;
    const images = [...batch.images.values()];
    const dones = batch.delegate();
    const replyBytes = dones.reduce((sum, { payload }) => sum + payload.length, 0);
    this.#sent.set(id, batch);
    this.#uplink.link.send({ case: "checkpoint", value: { id, images, dones } }, sizeOf(images) + replyBytes);
  }
}

function nameOf({ object, name }: ObjectWork): string {
  return `${object.blueprint.type} ${name}`;
}

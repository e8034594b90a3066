import type { HandoverError } from "../../common/error.ts";
import type { Done, Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Held } from "../link/held.ts";
import type { ObjectQueue } from "./object.ts";

/** After a refusal a queue waits for as long as the store has been refusing it, within these bounds. */
const retryMs = { shortest: 250, longest: 4_000 };

/** The images of one or more captures of a queue, and what waits for the store to have them. */
export class Batch {
  readonly passage: Passage;
  readonly images: Map<number, Image> = new Map();
  held: Held[] = [];
  /** The sidecar has the first so many of those, and lets them out itself. */
  delegated: number = 0;
  sentAt: number = Infinity;
  isAnswered: boolean = false;
  failure: HandoverError | undefined = undefined;

  constructor(passage: Passage) {
    this.passage = passage;
  }

  /** Takes the answers that nothing is ahead of. Behind another batch, they could pass answers that the store refuses. */
  delegate(): Done[] {
    const dones: Done[] = [];
    for (const { done } of this.passage.batches[0] === this ? this.held : []) {
      if (done === undefined) break;
      dones.push(done);
    }
    this.delegated = dones.length;
    return dones;
  }
}

/** All that one queue has at the gate, in the order in which it is to get out. A queue with nothing there has no passage. */
export class Passage {
  readonly queue: ObjectQueue;
  /** The oldest first. Each has been sent, except that the last may be `unsent`. */
  readonly batches: Batch[] = [];
  unsent: Batch | undefined = undefined;
  /** What waits for the next capture. */
  held: Held[] = [];
  wantsCapture: boolean = false;
  /** The capture that it wants is a checkpoint whose time has come. */
  isOverdue: boolean = false;
  /** Why the store refused the last batch. */
  trouble: HandoverError | undefined = undefined;
  /** Why the queue has to start again from the store. Nothing in `held` will get out. */
  ruin: HandoverError | undefined = undefined;
  #refusedSince: number | undefined = undefined;

  constructor(queue: ObjectQueue) {
    this.queue = queue;
  }

  /** Where something goes that is to follow all the rest. */
  get lastList(): Held[] | undefined {
    return this.held.length > 0 || this.ruin !== undefined ? this.held : this.batches.at(-1)?.held;
  }

  get isHolding(): boolean {
    return this.held.length > 0 || this.batches.some(({ held }) => held.length > 0);
  }

  /** Something waits for the next capture that no image carries, and that fails if the store refuses it. */
  get holdsAnswer(): boolean {
    return this.held.some((held) => held.giveUp !== undefined && held.isInImage !== true);
  }

  addImage(image: Image): void {
    if (this.unsent === undefined) this.batches.push((this.unsent = new Batch(this)));
    this.unsent.images.set(image.slot, image);
  }

  /** What waited for a capture now waits for the last batch, or goes if there is none. */
  passCaptured(): void {
    const { held } = this;
    const last = this.batches.at(-1);
    this.held = [];
    if (last === undefined) for (const each of held) each.release();
    else if (last.held.length === 0) last.held = held;
    else for (const each of held) last.held.push(each);
  }

  /** Lets go of all that the images do not hold as well, for a queue that takes its images along. */
  releaseUnlessInImage(): void {
    const { held } = this;
    this.held = held.filter(({ isInImage }) => isInImage === true);
    for (const each of held) if (each.isInImage !== true) each.release();
  }

  /** Deals with the batches that have their answers and are not behind one that has none. */
  takeAnswers(now: number): void {
    while (this.batches[0]?.isAnswered === true) {
      const batch = this.batches.shift()!;
      this.trouble = batch.failure;
      if (batch.failure === undefined) {
        this.#refusedSince = undefined;
        for (const held of batch.held.slice(batch.delegated)) held.release();
      } else this.#refuse(batch, batch.failure, now);
    }
  }

  /** The queue cannot be captured for now. */
  giveUp(error: HandoverError): void {
    // An answer must not pass the answers that are ahead of it.
    const ahead = this.batches.at(-1)?.held;
    this.held = this.held.filter((held) => {
      if (held.giveUp?.(error) !== true) return true;
      if (ahead === undefined) held.release();
      else ahead.push(held);
      return false;
    });
  }

  dropAll(error: HandoverError): void {
    this.unsent = undefined;
    for (const list of [...this.batches.splice(0).map(({ held }) => held), this.held.splice(0)])
      for (const held of list) held.drop?.(error);
  }

  /** What cannot give up waits for a later batch, and the images are captured anew. */
  #refuse({ held, images }: Batch, error: HandoverError, now: number): void {
    const { queue } = this;
    const waiting: Held[] = [];
    for (const each of held) {
      if (each.giveUp?.(error) === true) each.release();
      else waiting.push(each);
    }
    const [next] = this.batches;
    if (next === undefined) this.held.unshift(...waiting);
    else {
      next.held.unshift(...waiting);
      next.failure ??= error;
    }
    for (const object of queue.objects) {
      if (!images.has(object.slot)) continue;
      object.isStored = false;
      object.changed = queue.isDirty = true;
    }
    this.wantsCapture = true;
    const refusedForMs = now - (this.#refusedSince ??= now);
    queue.capturesRestUntil = now + Math.min(Math.max(retryMs.shortest, refusedForMs), retryMs.longest);
  }
}

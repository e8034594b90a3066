import { limits } from "../../common/limits.ts";
import type { Scheduler } from "../scheduler.ts";
import { makePatch } from "../store/patch.ts";
import type { Patch } from "../store/store.ts";
import type { Residents } from "./residents.ts";
import type { Resident } from "./unit.ts";

/** What the store holds for an object, as far as this host wrote it. */
interface Stored {
  readonly image: Uint8Array;
  readonly era: string;
  readonly savedAtMs: number;
  /** The patches since the last whole image. */
  readonly patches: number;
  readonly patchBytes: number;
  /** How many writes in a row have been whole. */
  readonly wholeWrites: number;
}

/** How long this host sends whole images after the store has declined a patch. */
const declinedMs = 5_000;
/** An image is forgotten after this long without a write, to make room for those that change. */
const restMs = 10 * 60_000;
const sweepMs = 10_000;

interface PatcherNeeds {
  readonly scheduler: Scheduler;
  readonly residents: Residents;
}

/**
 * Remembers the stored image of each large object, and decides whether its next one goes as a patch. An object that
 * arrives is a new `Resident`, so a new owner starts with a whole image.
 */
export class Patcher {
  private readonly stored = new Map<Resident, Stored>();
  private keptBytes = 0;
  private declinedUntilMs = -Infinity;
  private isSweepDue = false;
  private readonly needs: PatcherNeeds;

  constructor(needs: PatcherNeeds) {
    this.needs = needs;
  }

  /** The patch is good for calls in `era` only, since another era may have lost what it builds on. */
  patchFor(object: Resident, image: Uint8Array, era: string): Patch | undefined {
    const stored = image.length < limits.patchFromBytes ? undefined : this.stored.get(object);
    if (stored?.era !== era || stored.patches === limits.patchesPerImage) return undefined;
    if (this.needs.scheduler.now() < this.declinedUntilMs) return undefined;
    // A state that changes all over each time is compared only now and then.
    if (stored.wholeWrites > 4 && stored.wholeWrites % 8 !== 0) return undefined;
    const bytes = makePatch(stored.image, image);
    if (bytes === undefined || stored.patchBytes + bytes.length > image.length) return undefined;
    return { number: stored.patches + 1, bytes };
  }

  onSaved(object: Resident, image: Uint8Array, patch: Patch | undefined, era: string): void {
    const { scheduler } = this.needs;
    const before = this.forget(object);
    if (image.length < limits.patchFromBytes || this.keptBytes + image.length > limits.patchMemoryBytes) return;
    this.keptBytes += image.length;
    this.stored.set(object, {
      // An image is cut from its batch, and would keep all of that in memory.
      image: image.buffer.byteLength > 1.25 * image.length ? new Uint8Array(image) : image,
      era,
      savedAtMs: scheduler.now(),
      patches: patch?.number ?? 0,
      patchBytes: patch === undefined ? 0 : (before?.patchBytes ?? 0) + patch.bytes.length,
      wholeWrites: patch === undefined ? (before?.wholeWrites ?? 0) + 1 : 0,
    });
    this.sweepLater();
  }

  /** An earlier attempt at the refused write may have landed, so what the store holds is no longer known. */
  onRefused(object: Resident): void {
    this.forget(object);
  }

  onDeclined(): void {
    this.declinedUntilMs = this.needs.scheduler.now() + declinedMs;
  }

  private forget(object: Resident): Stored | undefined {
    const stored = this.stored.get(object);
    if (stored === undefined) return undefined;
    this.stored.delete(object);
    this.keptBytes -= stored.image.length;
    return stored;
  }

  private sweepLater(): void {
    const { scheduler, residents } = this.needs;
    if (this.isSweepDue || this.stored.size === 0) return;
    this.isSweepDue = true;
    scheduler.after(sweepMs, () => {
      this.isSweepDue = false;
      for (const [object, { savedAtMs }] of this.stored) {
        if (!residents.holds(object) || scheduler.now() - savedAtMs > restMs) this.forget(object);
      }
      this.sweepLater();
    });
  }
}

import { durabilityOf } from "./durability.ts";
import type { ObjectQueue } from "./object.ts";

/** Capturing a queue up to this size costs about as much as a turn does, so it is neither timed nor put off. */
const smallBytes = 4 * 2 ** 10;
/** Large captures take at most one part in this many of a host's time. A host with real-time queues has ticks to run. */
const hostParts = { realTime: 4, others: 2 };
/** A real-time queue spends at most one part in this many on captures. */
const realTimeParts = 10;
/** A host that has spent less than its share can make up for this much of it. */
const burstMs = 20;
const tooLarge = { ms: 20, bytes: 2 ** 20 };

export function isSmall({ captureBytes }: ObjectQueue): boolean {
  return captureBytes <= smallBytes;
}

/** Keeps the captures of large queues to a bounded share of the host's time. */
export class CaptureBudget {
  readonly #restsUntil = { realTime: -Infinity, others: -Infinity };

  /** When the host can next afford a capture of the queue. */
  restsUntil(queue: ObjectQueue): number {
    return isSmall(queue) ? -Infinity : this.#restsUntil[classOf(queue)];
  }

  charge(queue: ObjectQueue, startedAt: number, captureMs: number): void {
    const kind = classOf(queue);
    this.#restsUntil[kind] = Math.max(this.#restsUntil[kind], startedAt - burstMs) + hostParts[kind] * captureMs;
    if (kind === "realTime") queue.capturesRestUntil = startedAt + realTimeParts * captureMs;
    const { root, captureBytes } = queue;
    const isTooLarge = captureMs >= tooLarge.ms && captureBytes >= tooLarge.bytes && durabilityOf(queue) !== "periodic";
    if (!isTooLarge || !root.services.catalogue.warnsOnce(root.blueprint, "too large")) return;
    const advice = 'split it, or give its type `durability: "periodic"`';
    root.uplink.log.warn(
      { key: root.key, bytes: captureBytes, captureMs },
      `every answer waits for a large state; ${advice}`,
    );
  }
}

function classOf(queue: ObjectQueue): keyof typeof hostParts {
  return durabilityOf(queue) === "real-time" ? "realTime" : "others";
}

import type { Flushable, Scheduler } from "./scheduler.ts";

/**
 * Hands the items that have gathered to `handle`, a bounded batch at a time, with a bounded number of batches under
 * way.
 */
export class Batcher<Item> implements Flushable {
  flushIsDue = false;
  private readonly waiting: Item[] = [];
  private running = 0;
  private readonly scheduler: Scheduler;
  private readonly handle: (items: Item[]) => Promise<void>;

  constructor(scheduler: Scheduler, handle: (items: Item[]) => Promise<void>) {
    this.scheduler = scheduler;
    this.handle = handle;
  }

  add(item: Item): void {
    this.waiting.push(item);
    this.scheduler.requestFlush(this);
  }

  flush(): void {
    while (this.waiting.length > 0 && this.running < batchesAtOnce) void this.run(this.waiting.splice(0, batchItems));
  }

  private async run(items: Item[]): Promise<void> {
    this.running++;
    await this.handle(items);
    this.running--;
    if (this.waiting.length > 0) this.scheduler.requestFlush(this);
  }
}

// A store call holds Redis for all of the fleet, so each stays within a few milliseconds.
export const batchItems = 256;
const batchesAtOnce = 2;

import { setImmediate, setTimeout } from "node:timers/promises";
import { sleep } from "../../common/clock.ts";
import { HandoverError } from "../../common/error.ts";
import type { Activity } from "../app.ts";
import { FakeClock } from "./fake-clock.ts";

/**
 * The event loop of a test fleet. Time stands still unless something is waiting and nothing else can happen. It then
 * jumps to the next timeout, or goes at about its real speed while app code waits for the world outside.
 */
export class Driver {
  readonly clock: FakeClock = new FakeClock(() => this.#wake());
  readonly #activity: () => Activity;
  #idleWaiters: (() => void)[] = [];
  #waits = 0;
  #hurries = 0;
  #isRunning = false;
  #isStopped = false;

  constructor(activity: () => Activity) {
    this.#activity = activity;
  }

  /** Lets time pass for as long as `promise` needs. */
  async wait<Value>(promise: Promise<Value>): Promise<Value> {
    this.#waits++;
    this.#wake();
    try {
      return await promise;
    } finally {
      this.#waits--;
    }
  }

  async advance(byMs: number): Promise<void> {
    this.#requireRunning();
    this.#hurries++;
    await this.wait(sleep(this.clock, byMs));
    this.#hurries--;
  }

  /** Resolves once nothing more can happen without time passing. */
  idle(): Promise<void> {
    this.#requireRunning();
    this.#wake();
    return new Promise((resolve) => this.#idleWaiters.push(resolve));
  }

  stop(): void {
    this.#isStopped = true;
  }

  #requireRunning(): void {
    if (this.#isStopped) throw new HandoverError("Closed", "the test fleet has been closed");
  }

  #wake(): void {
    if (this.#isRunning) return;
    this.#isRunning = true;
    void this.#run();
  }

  async #run(): Promise<void> {
    for (await setImmediate(); !this.#isStopped; await setImmediate()) {
      if (this.clock.runDue()) continue;
      if (this.#idleWaiters.length > 0) {
        for (const resolve of this.#idleWaiters.splice(0)) resolve();
        continue;
      }
      const { waiting, working } = this.#activity();
      if (this.#waits === 0 && !waiting) break;
      if (this.#hurries > 0 || !working) {
        this.clock.skip();
      } else {
        this.clock.skip(1);
        await setTimeout(1);
      }
    }
    this.#isRunning = false;
  }
}

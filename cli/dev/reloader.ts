import { messageOf } from "../../common/error.ts";
import type { LocalFleet } from "../local-fleet.ts";
import type { AppCommand } from "./app-process.ts";
import type { DebuggerPort } from "./debugger-port.ts";
import { DevHost } from "./host.ts";
import { complain, say } from "./say.ts";
import type { SourceWatcher } from "./watcher.ts";

interface ReloaderNeeds {
  readonly fleet: LocalFleet;
  readonly program: AppCommand;
  readonly timeoutMs: number;
  readonly watcher: Pick<SourceWatcher, "onStartBegun" | "onStartEnded">;
  readonly debuggerPort: DebuggerPort | undefined;
}

const dropHint = "To drop the state instead, restart handover dev.";

/** Brings the fleet to the latest saved code, one reload at a time. */
export class Reloader {
  readonly #needs: ReloaderNeeds;
  /**
   * The hosts that have been accepted, oldest first. There is more than one only when neither can take all the state.
   */
  #hosts: DevHost[] = [];
  readonly #unstopped = new Set<DevHost>();
  /** The host that is starting or taking over. */
  #next: DevHost | undefined;
  #versions = 0;
  #isWanted = false;
  #isClosed = false;
  #work: Promise<void> = Promise.resolve();

  constructor(needs: ReloaderNeeds) {
    this.#needs = needs;
  }

  /** A host that is still starting is dropped, since it may have read half of the save. A move is finished first. */
  reload(): void {
    if (this.#isWanted) return;
    this.#isWanted = true;
    this.#work = this.#work
      .then(() => this.#replace())
      .catch((caught: unknown) => complain(`the reload failed: ${messageOf(caught)}`));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    const stopAll = (): Promise<unknown> => Promise.all([...this.#unstopped].map((host) => host.stop()));
    // Stopping ends a move that is under way, and the work may yet start a host.
    await Promise.all([stopAll(), this.#work]);
    await stopAll();
  }

  readonly #isOutdated = (): boolean => this.#isWanted || this.#isClosed;

  async #replace(): Promise<void> {
    this.#isWanted = false;
    if (this.#isClosed) return;
    const { fleet, program, timeoutMs, watcher } = this.#needs;
    watcher.onStartBegun();
    const next = (this.#next = await DevHost.start(fleet, program, `v${++this.#versions}`));
    this.#unstopped.add(next);
    this.#aimDebugger();
    const failure = await next.failureToServe(timeoutMs, this.#isOutdated);
    watcher.onStartEnded();
    if (failure === undefined) return this.#handOver(next);
    this.#retire(next);
    const wayOut = failure.includes("StateIncompatible") ? ` ${dropHint}` : "";
    if (!this.#isOutdated()) complain(`${next.version} ${failure}. ${this.#whatRuns()}${wayOut}`);
  }

  async #handOver(next: DevHost): Promise<void> {
    const startedAtMs = performance.now();
    let moved = 0;
    for (const host of this.#hosts.toReversed()) {
      const transfer = await host.moveTo(next, this.#needs.timeoutMs, this.#isOutdated);
      if (this.#isClosed) return;
      // The objects of a host that has crashed come back from their checkpoints.
      if (transfer.obstacle !== undefined && !host.app.hasEnded) {
        complain(`${next.version} cannot take over from ${host.version}: ${transfer.obstacle}`);
        return this.#turnBack(next, host);
      }
      moved += transfer.moved;
      if (transfer.pinned > 0) say(`${units(transfer.pinned)} that cannot move will be parked and started again`);
      this.#retire(host);
    }
    await this.#accept(next);
    const elapsedMs = Math.round(performance.now() - startedAtMs);
    say(`${next.version} is serving${moved === 0 ? "" : `: ${units(moved)} moved in ${elapsedMs} ms`}`);
  }

  /** Moves back the objects that have reached `next`. If the old code can no longer read them, both hosts stay. */
  async #turnBack(next: DevHost, previous: DevHost): Promise<void> {
    const { obstacle } = await next.moveTo(previous, this.#needs.timeoutMs, this.#isOutdated);
    if (this.#isClosed) return;
    if (obstacle === undefined || next.app.hasEnded) this.#retire(next);
    else await this.#accept(next);
    complain(next.app.hasEnded ? this.#whatRuns() : `${this.#whatRuns()} ${dropHint}`);
  }

  async #accept(host: DevHost): Promise<void> {
    this.#hosts.push(host);
    this.#next = undefined;
    this.#aimDebugger();
    void host.app.ended.then((how) => {
      if (host.isStopping) return;
      this.#retire(host);
      complain(
        `${host.version} ${how}. Its objects will come back from the store.${this.#next ? "" : ` ${this.#whatRuns()}`}`,
      );
    });
    await host.takeNewObjects();
  }

  #retire(host: DevHost): void {
    this.#hosts = this.#hosts.filter((each) => each !== host);
    if (this.#next === host) this.#next = undefined;
    this.#aimDebugger();
    void host.stop().then(() => this.#unstopped.delete(host));
  }

  #aimDebugger(): void {
    this.#needs.debuggerPort?.leadTo((this.#hosts.at(-1) ?? this.#next)?.app);
  }

  #whatRuns(): string {
    const versions = this.#hosts.map(({ version }) => version);
    if (versions.length === 0) return "Save a file to try again.";
    return `${versions.join(" and ")} ${versions.length === 1 ? "is" : "are"} still running.`;
  }
}

function units(count: number): string {
  return `${count} ${count === 1 ? "unit" : "units"}`;
}

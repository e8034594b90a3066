import { setTimeout as delay } from "node:timers/promises";
import { sleep, systemClock } from "../../common/clock.ts";
import { Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { RunningSidecar } from "../../sidecar/edge/index.ts";
import type { LocalFleet, LocalSidecar } from "../local-fleet.ts";
import { AppProcess, type AppCommand } from "./app-process.ts";
import { complain, say } from "./say.ts";

export interface HandoverResult {
  readonly moved: number;
  /** Pinned units, which go through the store when the host stops. */
  readonly pinned: number;
  /** Why some units that are not pinned have stayed behind. */
  readonly obstacle?: string;
}

const pollMs = 15;
/** How long an app has to stay up after serve() before it is given any state. */
const startUpMs = 200;
const parkingMs = 5_000;
/** An app that has been busy for this long without a break is probably in an endless loop. */
const stuckMs = 3_000;
/** A move may keep an app busy for longer, if its states are large. */
const stuckInMoveMs = 15_000;

/** One version of the app, with its sidecar. The version is also its host id. */
export class DevHost {
  readonly version: string;
  readonly app: AppProcess;
  readonly #fleet: LocalFleet;
  readonly #sidecar: RunningSidecar;
  #stopping: Promise<void> | undefined;
  /** Up to when the sidecar has been told of the breakpoint at which the app stands. */
  #excusedUntilMs: number | undefined;
  #isSaidStuck = false;

  static async start(fleet: LocalFleet, program: AppCommand, version: string): Promise<DevHost> {
    const { sidecar, socket } = await fleet.sidecar(version, version);
    // A departing host is the last choice for new objects until it has proved itself.
    await sidecar.admin.advise({ departing: true });
    return new DevHost(fleet, { sidecar, socket }, program, version);
  }

  private constructor(
    fleet: LocalFleet,
    { sidecar, socket }: Omit<LocalSidecar, "log">,
    program: AppCommand,
    version: string,
  ) {
    this.#fleet = fleet;
    this.#sidecar = sidecar;
    this.app = new AppProcess(program, socket, () => this.#onStall());
    this.version = version;
  }

  get isStopping(): boolean {
    return this.#stopping !== undefined;
  }

  /** Resolves with why the host is not serving, or with undefined once it is. */
  async failureToServe(timeoutMs: number, isOutdated: () => boolean): Promise<string | undefined> {
    let deadlineMs = systemClock.now() + timeoutMs;
    let servingSinceMs = Infinity;
    for (; !this.app.hasEnded; await sleep(systemClock, pollMs)) {
      const nowMs = systemClock.now();
      if (isOutdated()) return "is out of date";
      if (this.#isPaused) deadlineMs = nowMs + timeoutMs;
      const { standing, cause } = this.#sidecar.admin.status().host ?? {};
      if (standing === Standing.REFUSED) return `cannot take over: ${cause?.code}: ${cause?.message}`;
      if (nowMs - servingSinceMs >= startUpMs) return undefined;
      if (this.#sidecar.admin.state() === HostState.SERVING) servingSinceMs = Math.min(servingSinceMs, nowMs);
      else if (nowMs >= deadlineMs) return `did not call serve() within ${timeoutMs / 1_000} s`;
    }
    return `${await this.app.ended} while starting`;
  }

  async takeNewObjects(): Promise<void> {
    await this.#sidecar.admin.advise({ departing: false });
  }

  /** Waits for an app that stands at a breakpoint, and ends one that is stuck. `isOutdated` says that a save is waiting. */
  async moveTo(target: DevHost, timeoutMs: number, isOutdated: () => boolean): Promise<HandoverResult> {
    const both = [this, target];
    const anyPaused = (): DevHost | undefined => both.find((host) => host.#isPaused);
    const beganAtMs = systemClock.now();
    let wasPaused = false;
    const watch = setInterval(() => {
      const paused = anyPaused();
      if (paused !== undefined && !wasPaused) say(`${paused.version} stands at a breakpoint. The reload waits for it`);
      wasPaused ||= paused !== undefined;
      for (const host of both) host.#endIfStuck(isOutdated() ? 0 : systemClock.now() - beganAtMs);
    }, pollMs);
    try {
      for (let movedBefore = 0; ;) {
        while (anyPaused() !== undefined) await sleep(systemClock, pollMs);
        wasPaused = false;
        const result = await this.#move(target, timeoutMs);
        movedBefore += result.moved;
        const isToRepeat = result.obstacle !== undefined && wasPaused && !both.some(({ app }) => app.hasEnded);
        if (!isToRepeat) return { ...result, moved: movedBefore };
      }
    } finally {
      clearInterval(watch);
    }
  }

  get #isPaused(): boolean {
    return this.app.stall?.cause === "breakpoint";
  }

  /** `movingMs` is how long the move has been going on that may be what keeps the app busy. */
  #endIfStuck(movingMs: number): void {
    const { cause, forMs = 0 } = this.app.stall ?? {};
    // A stall is reported once a second.
    const beganInMove = forMs + 1_000 < movingMs;
    if (cause === "busy" && forMs >= (beganInMove ? stuckInMoveMs : stuckMs))
      this.app.kill("was stuck, and has been ended");
  }

  #onStall(): void {
    const { stall } = this.app;
    const nowMs = systemClock.now();
    if (this.#isPaused) this.#sidecar.admin.excusePause(nowMs - (this.#excusedUntilMs ?? nowMs - stall!.forMs));
    this.#excusedUntilMs = this.#isPaused ? nowMs : undefined;
    // While an app loads its dependencies it is rightly busy, and not in its own code.
    const isLoading = stall?.at === undefined && this.#sidecar.admin.state() === HostState.PREPARING;
    const isStuck = stall?.cause === "busy" && stall.forMs >= stuckMs && !isLoading;
    if (isStuck && !this.#isSaidStuck) {
      const where = stall.at === undefined ? "" : ` at ${stall.at}`;
      complain(
        `${this.version} has been busy for ${stall.forMs / 1_000} s${where}. If it is an endless loop, save a fix.`,
      );
    }
    this.#isSaidStuck = isStuck;
  }

  async #move(target: DevHost, timeoutMs: number): Promise<HandoverResult> {
    const { admin } = this.#sidecar;
    const { actors, spots, pinnedUnits: pinned } = admin.status();
    const types = this.#types();
    if (actors + spots > 0 && !target.#types().some((type) => types.includes(type)))
      return { moved: 0, pinned, obstacle: `TargetUnavailable: it has none of the types ${types.join(", ")}` };
    let isHopeless = false;
    // A drain would wait out its time for another host of that version, and none is coming.
    const giveUpIfHopeless = ({ reason }: RelocateResponse): void => {
      if (reason !== "TargetUnavailable" || !target.app.hasEnded) return;
      isHopeless = true;
      void admin.resume();
    };
    const result =
      pinned === 0
        ? await admin.relocate({ targetVersion: target.version, timeoutMs }, giveUpIfHopeless)
        : (await admin.move({ count: actors + spots, targetHost: target.version, timeoutMs })).result!;
    const { outcome, moved, reason, detail } = result;
    // A sidecar notices the end of its app a moment before this process hears of it.
    if (reason === "RuntimeNotReady") await Promise.race([this.app.ended, delay(1_000, undefined, { ref: false })]);
    if (outcome === Outcome.RELOCATED) return { moved, pinned };
    return { moved, pinned, obstacle: isHopeless ? `it ${await target.app.ended}` : `${reason}: ${detail}` };
  }

  /** Parks what is still here, and ends the app. */
  stop(): Promise<void> {
    return (this.#stopping ??= (async () => {
      // A refused app has no objects, and would report its unanswered serve() with a stack trace.
      const isRefused = this.#sidecar.admin.status().host?.standing === Standing.REFUSED;
      if (isRefused || this.#isPaused || (this.app.stall?.forMs ?? 0) >= stuckMs) this.app.kill();
      await this.#sidecar.admin.shutdown({ timeoutMs: parkingMs });
      await this.app.stop();
      await this.#fleet.remove(this.#sidecar);
    })());
  }

  #types(): string[] {
    return this.#sidecar.admin.status().host?.offering?.types.map(({ name }) => name) ?? [];
  }
}

import { sleep, systemClock } from "../../common/clock.ts";
import { Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { RunningSidecar } from "../../sidecar/edge/index.ts";
import type { LocalFleet } from "../local-fleet.ts";
import { AppProcess, type AppCommand } from "./app-process.ts";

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

/** One version of the app, with its sidecar. The version is also its host id. */
export class DevHost {
  readonly version: string;
  readonly app: AppProcess;
  readonly #fleet: LocalFleet;
  readonly #sidecar: RunningSidecar;
  #stopping: Promise<void> | undefined;

  static async start(fleet: LocalFleet, program: AppCommand, version: string): Promise<DevHost> {
    const { sidecar, socket } = await fleet.sidecar(version, version);
    // A departing host is the last choice for new objects until it has proved itself.
    await sidecar.admin.advise({ departing: true });
    return new DevHost(fleet, sidecar, new AppProcess(program, socket), version);
  }

  private constructor(fleet: LocalFleet, sidecar: RunningSidecar, app: AppProcess, version: string) {
    this.#fleet = fleet;
    this.#sidecar = sidecar;
    this.app = app;
    this.version = version;
  }

  get isStopping(): boolean {
    return this.#stopping !== undefined;
  }

  /** Resolves with why the host is not serving, or with undefined once it is. */
  async failureToServe(timeoutMs: number, isOutdated: () => boolean): Promise<string | undefined> {
    const deadlineMs = systemClock.now() + timeoutMs;
    let servingSinceMs = Infinity;
    for (; !this.app.hasEnded; await sleep(systemClock, pollMs)) {
      const nowMs = systemClock.now();
      if (isOutdated()) return "is out of date";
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

  async moveTo(target: DevHost, timeoutMs: number): Promise<HandoverResult> {
    const { admin } = this.#sidecar;
    const { actors, spots, pinnedUnits: pinned } = admin.status();
    const types = this.#types();
    if (actors + spots > 0 && !target.#types().some((type) => types.includes(type)))
      return { moved: 0, pinned, obstacle: `TargetUnavailable: it has none of the types ${types.join(", ")}` };
    let hopeless: string | undefined;
    // A drain would wait out its time for another host of that version, and none is coming.
    const giveUpIfHopeless = ({ reason }: RelocateResponse): void => {
      if (reason !== "TargetUnavailable" || !target.app.hasEnded) return;
      hopeless = "it ended during the move";
      void admin.resume();
    };
    const result =
      pinned === 0
        ? await admin.relocate({ targetVersion: target.version, timeoutMs }, giveUpIfHopeless)
        : (await admin.move({ count: actors + spots, targetHost: target.version, timeoutMs })).result!;
    const { outcome, moved, reason, detail } = result;
    return {
      moved,
      pinned,
      obstacle: outcome === Outcome.RELOCATED ? undefined : (hopeless ?? `${reason}: ${detail}`),
    };
  }

  /** Parks what is still here, and ends the app. */
  stop(): Promise<void> {
    return (this.#stopping ??= (async () => {
      // A refused app has no objects, and would report its unanswered serve() with a stack trace.
      if (this.#sidecar.admin.status().host?.standing === Standing.REFUSED) this.app.kill();
      await this.#sidecar.admin.shutdown({ timeoutMs: parkingMs });
      await this.app.stop();
      await this.#fleet.remove(this.#sidecar);
    })());
  }

  #types(): string[] {
    return this.#sidecar.admin.status().host?.offering?.types.map(({ name }) => name) ?? [];
  }
}

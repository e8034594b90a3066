import { HandoverError } from "../../common/error.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import { createShutdownResponse } from "../../proto/gen/handover/admin/v1/admin_format.ts";
import {
  Mode,
  type RelocateRequest,
  type RelocateResponse,
  type ShutdownResponse,
} from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { Arrivals } from "../move/arrival.ts";
import type { Departures } from "../move/departures.ts";
import type { Lane } from "../routing/lane.ts";
import { hostsFor } from "../routing/placement.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Settings } from "../settings.ts";
import type { Residents } from "../units/residents.ts";
import type { Closing } from "./closing.ts";
import { blocked } from "./progress.ts";
import { type OnProgress, RelocateOperation, type RelocateOrder } from "./relocation.ts";

/** The longest that an empty host waits for its own calls to settle and its peers to acknowledge its last frames. */
const lastWordsMs = 2_000;
/**
 * The longest that an empty host waits, and at most half of its time, for targets to confirm what the store has given
 * them.
 */
const confirmationMs = 10_000;
/**
 * The longest that it then waits for the store to take its farewells. From those, unreachable peers learn what became
 * of their calls.
 */
const farewellMs = 10_000;
/** The most of the grace period that is left for the processes to exit, and at most a tenth of it. */
const exitMs = 2_000;

interface LifecycleNeeds {
  readonly incarnationId: string;
  readonly settings: Settings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  readonly router: Router;
  readonly arrivals: Arrivals;
  readonly departures: Departures;
  /** The app has background work whose outcome is not yet safe. */
  isAppBusy(): boolean;
  /** Resolves once the end of this host will not count as a crash of its release. */
  withdrawFromTrial(): Promise<void>;
  newClosing(): Closing;
  newRelocation(order: RelocateOrder): RelocateOperation;
  /** Ends the incarnation in good order. The store gets up to `waitMs` to take its farewells. */
  stopIncarnation(waitMs: number): Promise<void>;
}

/** Preparing → Serving → Relocating → Relocated → Draining → Stopped, and the operations that lead through it. */
export class Lifecycle {
  /** The running or latest relocation. */
  relocation: RelocateOperation | undefined;
  private closing: { readonly work: Closing; readonly ended: Promise<void> } | undefined;
  private closeByMs = Infinity;
  private shuttingDown: Promise<ShutdownResponse> | undefined;
  private readonly needs: LifecycleNeeds;

  constructor(needs: LifecycleNeeds) {
    this.needs = needs;
  }

  private get state(): HostState {
    return this.needs.profile.state;
  }

  private get isClosing(): boolean {
    return this.needs.profile.isClosing;
  }

  /** A closing host starts an object itself for calls that would otherwise fail, and then parks it again. */
  startsFor(lane: Lane): boolean {
    return this.closing?.work.dependsOn(lane) === true;
  }

  /**
   * Only the hosts that are first in line start objects, and so a terminating host that is the last of its type goes on
   * doing so while it waits for its replacement. A host on trial also starts new objects.
   */
  startsObjects(type: string, asker: MeshLink, isNew: boolean): boolean {
    const { profile, links, directory, incarnationId, residents } = this.needs;
    const { standing } = profile.position;
    if (profile.isHung) return false;
    if (
      this.state === HostState.SERVING &&
      (standing === Standing.UNSPECIFIED || (isNew && standing === Standing.ON_TRIAL))
    )
      return true;
    if (this.closing?.work.isRunning === true && asker === links.toSelf) return true;
    if (
      this.state !== HostState.SERVING &&
      (!profile.isTerminating || this.relocation?.keepsParked(type, asker) === true)
    )
      return false;
    // The host table's entry for this host may be behind.
    const self = { info: profile.info(), types: residents.types };
    const others = [...directory.hosts.values()].filter(({ info }) => info.incarnation !== incarnationId);
    return hostsFor(type, [self, ...others]).includes(self);
  }

  enter(state: HostState): void {
    if (state === this.state) return;
    this.needs.profile.state = state;
    if (state !== HostState.SERVING) this.needs.arrivals.decline();
    this.needs.app.send({ case: "stateChanged", value: { state } });
    void this.needs.lease.publish();
  }

  onHung(isHung: boolean): void {
    this.needs.profile.isHung = isHung;
    if (isHung) this.needs.arrivals.declineSmall();
    void this.needs.lease.publish();
  }

  async relocate(request: RelocateRequest, onProgress?: OnProgress): Promise<RelocateResponse> {
    const relocation = this.relocationFor(request);
    if (!(relocation instanceof RelocateOperation)) return relocation;
    if (onProgress !== undefined) relocation.listeners.add(onProgress);
    return relocation.finished;
  }

  onRelocationEnded(relocation: RelocateOperation, isEmpty: boolean): void {
    if (relocation === this.relocation && !this.isClosing)
      this.enter(isEmpty ? HostState.RELOCATED : HostState.SERVING);
  }

  async resume(): Promise<HostState> {
    if (this.isClosing || this.needs.profile.isTerminating) return this.state;
    const { relocation } = this;
    relocation?.cancel({ reason: "Cancelled", detail: "the host was told to resume" });
    await relocation?.finished;
    if (relocation === this.relocation && !this.isClosing) this.enter(HostState.SERVING);
    await Promise.race([this.needs.lease.publish(), this.needs.scheduler.sleep(lastWordsMs)]);
    return this.state;
  }

  /** Stops admission and parks everything. Returns how many units that has parked. A repeat can bring the deadline forward. */
  async close(deadlineMs: number): Promise<number> {
    this.closeByMs = Math.min(this.closeByMs, deadlineMs);
    if (this.closing === undefined) {
      const work = this.needs.newClosing();
      this.closing = { work, ended: work.run(() => this.closeByMs) };
      this.enter(HostState.DRAINING);
    }
    await this.closing.ended;
    return this.closing.work.parked;
  }

  shutdown(timeoutMs: number): Promise<ShutdownResponse> {
    const deadlineMs = this.needs.scheduler.now() + (timeoutMs || defaultTimeoutMs);
    this.relocation?.cancel({ reason: "ShutdownRequested", detail: "the host is shutting down" });
    const parked = this.close(deadlineMs);
    return (this.shuttingDown ??= this.stop(parked));
  }

  private async stop(parking: Promise<number>): Promise<ShutdownResponse> {
    const { scheduler, residents, router, links, departures } = this.needs;
    let hasWithdrawn = false;
    void this.needs.withdrawFromTrial().then(() => (hasWithdrawn = true));
    const parked = await parking;
    await this.relocation?.finished;
    while (this.needs.isAppBusy() && scheduler.now() < this.closeByMs - lastWordsMs / 2) await scheduler.sleep(5);
    if (this.needs.isAppBusy()) this.needs.log.warn({}, "the host stops before its background work has ended");
    // If the store lost an unconfirmed swap before its target had heard of it, only this host could assert the unit.
    const emptyAtMs = scheduler.now();
    const mayWait = (): boolean =>
      scheduler.now() - emptyAtMs < Math.min(confirmationMs, (this.closeByMs - emptyAtMs) / 2);
    while (departures.unconfirmed.size > 0 && mayWait()) await scheduler.sleep(5);
    const untilMs = Math.min(this.closeByMs, scheduler.now() + lastWordsMs);
    while (scheduler.now() < untilMs && (!hasWithdrawn || !links.areCaughtUp() || router.awaitsLiveHosts(false)))
      await scheduler.sleep(5);
    if (router.calls.size > 0) this.needs.log.warn({ calls: router.calls.size }, "the host stops with unsettled calls");
    const abandoned = residents.units.size;
    const response = createShutdownResponse({ forced: abandoned > 0, parked, abandoned });
    this.needs.profile.state = HostState.STOPPED;
    await this.needs.stopIncarnation(Math.min(farewellMs, this.closeByMs - scheduler.now()));
    return response;
  }

  private relocationFor(request: RelocateRequest): RelocateOperation | RelocateResponse {
    const { scheduler, settings, residents } = this.needs;
    const refuse = (reason: string, detail: string): RelocateResponse =>
      blocked({ reason, detail }, residents.units.size);
    const current = this.relocation;
    const isTermination = request.mode === Mode.TERMINATION;
    const timeoutMs = request.timeoutMs || (isTermination ? settings.gracePeriodMs : defaultTimeoutMs);
    const deadlineMs = scheduler.now() + timeoutMs - (isTermination ? Math.min(exitMs, timeoutMs / 10) : 0);
    const version = isTermination ? undefined : versionOf(request, settings.appVersion);
    if (current?.isTermination === true) {
      if (isTermination) {
        current.deadlineMs = Math.min(current.deadlineMs, deadlineMs);
        current.isDeadlineKnown ||= request.timeoutMs > 0;
      }
      if (this.isClosing) void this.close(current.deadlineMs);
      return current;
    }
    if (this.isClosing) return refuse("ShutdownRequested", "the host is shutting down");
    if (current !== undefined && current.result === undefined) {
      if (isTermination)
        current.cancel({ reason: "ShutdownRequested", detail: "the host is terminating, and that empties it" });
      else if (current.version === version) return current;
      else return refuse("OperationInProgress", `a relocation to version ${current.version} is running`);
    }
    this.relocation = this.needs.newRelocation({ request, version, deadlineMs });
    if (isTermination) {
      this.needs.profile.isTerminating = true;
      // Only now does the host's record say that it is departing, which is news even if its state is not.
      if (this.state === HostState.RELOCATING) void this.needs.lease.publish();
      else this.enter(HostState.RELOCATING);
    }
    return this.relocation;
  }
}

function versionOf({ mode, targetVersion }: RelocateRequest, ownVersion: string): string {
  if (mode === Mode.ROLLING_UPDATE && targetVersion === "") {
    throw new HandoverError("InvalidArgument", "a RollingUpdate needs a target version");
  }
  if (mode === Mode.PLANNED_MAINTENANCE && targetVersion !== "" && targetVersion !== ownVersion) {
    throw new HandoverError(
      "InvalidArgument",
      "PlannedMaintenance keeps the app version, so it takes no target version",
    );
  }
  return targetVersion === "" ? ownVersion : targetVersion;
}

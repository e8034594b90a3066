import { typeOfKey } from "../../common/key.ts";
import type { Log } from "../../common/log.ts";
import {
  Mode,
  Outcome,
  type RelocateRequest,
  type RelocateResponse,
} from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Problem } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Observer } from "../environment.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { problem } from "../health/problem.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { MeshLinks } from "../mesh/links.ts";
import { isLatest, subjectOf, withRemoved } from "../releases/verdicts.ts";
import type { PendingCall } from "../routing/lane.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Settings } from "../settings.ts";
import { isRequest } from "../units/admission.ts";
import type { Residents } from "../units/residents.ts";
import { type Drain, type DrainPlan, pinnedObstacle, pollDelayMs, typesOf } from "./drain.ts";
import { namesOf, type Obstacle, Progress } from "./progress.ts";
import { type OperatorAdvice, chooseTargets, type TargetRule, terminationRule, typesLeftOut } from "./targets.ts";

export type OnProgress = (progress: RelocateResponse) => void;

const reportMs = 100;
/** Only the store can settle a wave that was cut over. An answer at the deadline waits this long for it. */
const settleMs = 1_000;
/** The longest that a terminating host waits for its replacement, and at most half of its time. */
const replacementMs = 45_000;
/**
 * How long it waits if the operator has not called. Without the operator no replacement can start, and the grace period
 * may be shorter than the host thinks.
 */
const operatorMs = 5_000;
/** The most of the grace period that is kept for parking, and at most half of it. */
const parkingMs = 15_000;
/** How long a terminating host keeps trying hosts that are there but refuse or do not answer. */
const refusalsMs = 5_000;

/** Reasons that can pass without anybody doing anything. */
export const isPassing = ({ reason }: Obstacle): boolean => reason === "TargetUnavailable";

export interface RelocateOrder {
  readonly request: RelocateRequest;
  /** Undefined in a termination, which takes hosts of any version. */
  readonly version: string | undefined;
  readonly deadlineMs: number;
}

/** What a relocation asks of the host's lifecycle. */
interface RelocationOwner {
  enter(state: HostState): void;
  close(deadlineMs: number): Promise<number>;
  onRelocationEnded(relocation: RelocateOperation, isEmpty: boolean): void;
}

interface RelocationNeeds {
  readonly incarnationId: string;
  readonly settings: Settings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly observer: Observer | undefined;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  advice(): OperatorAdvice;
  readonly lifecycle: RelocationOwner;
  newDrain(plan: DrainPlan): Drain;
}

/** One Relocate operation, from its check to its outcome. */
export class RelocateOperation {
  readonly finished: Promise<RelocateResponse>;
  result: RelocateResponse | undefined;
  deadlineMs: number;
  /** The caller has named the deadline. Otherwise the deadline is only the pod's usual grace period. */
  isDeadlineKnown: boolean;
  readonly isTermination: boolean;
  /** Undefined in a termination, which takes hosts of any version. */
  readonly version: string | undefined;
  readonly listeners = new Set<OnProgress>();
  readonly excludedHosts: Set<string>;
  private readonly progress: Progress;
  private readonly startedAtMs: number;
  private drain: Drain | undefined;
  private isNoting = false;
  private cancellation: Obstacle | undefined;
  private readonly needs: RelocationNeeds;

  constructor(needs: RelocationNeeds, { request, version, deadlineMs }: RelocateOrder) {
    this.needs = needs;
    this.isTermination = request.mode === Mode.TERMINATION;
    this.isDeadlineKnown = request.timeoutMs > 0;
    this.version = version;
    this.deadlineMs = deadlineMs;
    this.excludedHosts = new Set(request.excludedHosts);
    this.startedAtMs = needs.scheduler.now();
    this.progress = new Progress(this.startedAtMs);
    this.finished = this.run();
  }

  cancel(obstacle: Obstacle): void {
    this.cancellation ??= obstacle;
    this.drain?.cancel(obstacle);
  }

  report(): RelocateResponse {
    return this.result ?? this.figures(Outcome.UNSPECIFIED, this.progress.waitingFor);
  }

  /**
   * Once the host has parked a room of a type it starts no more of them, since each would begin a round and keep the
   * host waiting again. The exception is for a turn here that waits for such a room, and could otherwise never reach
   * its own safe point.
   */
  keepsParked(type: string, asker: MeshLink): boolean {
    const { links, residents } = this.needs;
    const parked = this.progress.parkedKeys.get(type);
    if (parked === undefined) return false;
    if (asker !== links.toSelf) return true;
    const awaitsRoom = ({ stage, call }: PendingCall): boolean =>
      isRequest(call) && stage === "held" && (parked.has(call.key) || typeOfKey(call.key) === type);
    for (const unit of residents.units)
      if (unit.objects().some(({ outbound }) => [...(outbound ?? [])].some(awaitsRoom))) return false;
    return true;
  }

  private async run(): Promise<RelocateResponse> {
    const { lifecycle, log, observer } = this.needs;
    void this.reportRegularly();
    const obstacle = this.isTermination ? await this.terminate() : await this.relocate();
    const result = (this.result = this.figures(obstacle === undefined ? Outcome.RELOCATED : Outcome.BLOCKED, obstacle));
    const { moved, parked, remaining, elapsedMs } = result;
    log.info(
      { ...obstacle, moved, parked, remaining, elapsedMs },
      obstacle ? "the relocation is blocked" : "the host is empty",
    );
    observer?.drained(obstacle?.reason ?? "Relocated", elapsedMs);
    lifecycle.onRelocationEnded(this, obstacle === undefined);
    return result;
  }

  private async relocate(): Promise<Obstacle | undefined> {
    const { scheduler, lifecycle } = this.needs;
    const rule = { version: this.version, excludedHosts: this.excludedHosts };
    for (;;) {
      const obstacle = (this.progress.waitingFor = await this.check(rule));
      if (this.cancellation !== undefined) return this.cancellation;
      if (obstacle === undefined) break;
      if (!(isPassing(obstacle) || obstacle.reason === "StoreUnavailable") || scheduler.now() >= this.deadlineMs)
        return obstacle;
      await scheduler.sleep(Math.min(pollDelayMs(this.needs.residents.units.size), this.deadlineMs - scheduler.now()));
    }
    lifecycle.enter(HostState.RELOCATING);
    return this.runDrain({
      rule: () => rule,
      waitsFor: isPassing,
      parksAtSafePoint: false,
      deadlineMs: () => this.deadlineMs,
    });
  }

  /** What would keep the host from being emptied, found out before anything has changed. */
  private async check(rule: TargetRule): Promise<Obstacle | undefined> {
    const { residents, directory, lease, session } = this.needs;
    const limitMs = Math.min(settleMs, this.deadlineMs - this.needs.scheduler.now());
    const isFresh = await this.within(directory.refresh(), limitMs);
    await this.within(this.noteRemovedTypes(rule), limitMs);
    if (residents.units.size === 0) return undefined;
    const hosts = [...directory.hosts.values()];
    const checked = new Set<string>();
    let found: Obstacle | undefined;
    for (const unit of residents.units) {
      if (unit.isPinned) return pinnedObstacle(unit);
      const types = typesOf(unit);
      if (checked.size === checked.add(types.map(({ name }) => name).join()).size) continue;
      const choice = chooseTargets(this.needs.profile.info(), types, hosts, rule);
      if ("reason" in choice && !types.some(({ name }) => directory.isRemoved(name))) found ??= choice;
    }
    // A read that the deadline cut short says nothing about the store.
    if (!isFresh && limitMs < settleMs && this.progress.waitingFor) return this.progress.waitingFor;
    if (isFresh && directory.settled && lease.storeIsReachable()) return found;
    return { reason: "StoreUnavailable", detail: session.trouble ?? "the store is recovering or does not answer" };
  }

  private async terminate(): Promise<Obstacle | undefined> {
    const { scheduler, lifecycle, directory, residents, incarnationId, session, settings } = this.needs;
    const allowedMs = (): number => this.deadlineMs - this.startedAtMs;
    const mayWait = (): boolean =>
      scheduler.now() - this.startedAtMs <
      Math.min(this.isDeadlineKnown ? replacementMs : operatorMs, allowedMs() * 0.4);
    const rule = (): TargetRule => {
      const hosts = directory.registered.flatMap((each) => directory.hosts.get(each) ?? []);
      const self = directory.hosts.get(incarnationId);
      if (self !== undefined) self.load = residents.size;
      return {
        ...(self && terminationRule(self, hosts, directory.book.verdicts, this.needs.advice(), mayWait())),
        excludedHosts: this.excludedHosts,
      };
    };
    let refusedSinceMs: number | undefined;
    const waitsFor = (obstacle: Obstacle): boolean => {
      void this.noteRemovedTypes(rule());
      if (obstacle.reason === "RelocationDisabled" || rule().awaitingShare !== undefined) return true;
      if (!isPassing(obstacle) || !directory.hasServingPeer()) return false;
      return scheduler.now() - (refusedSinceMs ??= scheduler.now()) < Math.min(refusalsMs, allowedMs() / 4);
    };
    // The preStop hook can outrun the operator's advice, and units that left now might have to move again.
    const adviceByMs = this.startedAtMs + Math.min(operatorMs, allowedMs() / 10);
    const awaitsAdvice = (): boolean => !this.isDeadlineKnown && residents.size > 0 && scheduler.now() < adviceByMs;
    while (settings.hasOperator === true && awaitsAdvice() && this.cancellation === undefined) await scheduler.sleep(5);
    await this.within(directory.refresh(), settleMs);
    const deadlineMs = (): number => this.deadlineMs - Math.min(parkingMs, allowedMs() / 2);
    const obstacle = this.cancellation ?? (await this.runDrain({ rule, waitsFor, parksAtSafePoint: true, deadlineMs }));
    void this.noteRemovedTypes(rule());
    this.progress.unwakeable = obstacle === undefined ? undefined : this.unwakeable();
    this.progress.waitingFor = undefined;
    this.progress.parked += await lifecycle.close(this.deadlineMs);
    if (residents.isEmpty) return undefined;
    const detail = `neither moved nor parked: ${namesOf([...residents.units])}`;
    if (session.trouble !== undefined) return { reason: "StoreUnavailable", detail: `${detail}: ${session.trouble}` };
    return { reason: scheduler.now() >= this.deadlineMs ? "DeadlineExceeded" : "RelocationFailed", detail };
  }

  /** Only this host knows that a release replaces its own, and so that the types which that lacks are gone for good. */
  private async noteRemovedTypes(rule: TargetRule): Promise<void> {
    const { profile, directory } = this.needs;
    // With nobody to say which release is wanted, a release replaces only those before it.
    const isGuess = rule.version === undefined && this.needs.advice().wantedVersion === "";
    if (isGuess && isLatest(directory.book.verdicts, subjectOf(profile.info()))) return;
    const types = typesLeftOut(profile.info(), [...directory.hosts.values()], rule);
    if (this.isNoting || types.every((type) => directory.isRemoved(type))) return;
    this.isNoting = true;
    await directory.book.change((verdicts) => withRemoved(verdicts, types));
    this.isNoting = false;
  }

  /** The units that are about to be parked although the hosts that serve their types cannot read them. */
  private unwakeable(): Problem | undefined {
    const causes = [...this.needs.residents.units].flatMap((unit) => {
      const cause = this.drain?.whyUnreadable(unit);
      return cause === undefined ? [] : `no host can wake ${unit.root.key}: ${cause}`;
    });
    return causes[0] === undefined ? undefined : problem("Unreadable", causes.length, causes[0]);
  }

  private async runDrain(plan: Omit<DrainPlan, "progress">): Promise<Obstacle | undefined> {
    this.drain = this.needs.newDrain({ ...plan, progress: this.progress });
    return awaitDrain(this.needs.scheduler, this.drain, plan.deadlineMs, () => this.cancellation);
  }

  private within(work: Promise<void>, limitMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const cancel = this.needs.scheduler.after(limitMs, () => resolve(false));
      void work.then(cancel).then(() => resolve(true));
    });
  }

  private async reportRegularly(): Promise<void> {
    for (await this.needs.scheduler.sleep(0); this.result === undefined; await this.needs.scheduler.sleep(reportMs)) {
      if (this.listeners.size === 0) continue;
      const report = this.report();
      for (const listener of this.listeners) listener(report);
    }
  }

  private figures(outcome: Outcome, obstacle: Obstacle | undefined): RelocateResponse {
    return this.progress.report(this.needs.scheduler.now(), this.needs.residents.units.size, outcome, obstacle);
  }
}

/** A drain's end, or an answer soon after its deadline or cancellation if a wave is stuck on the store. */
export function awaitDrain(
  scheduler: Scheduler,
  drain: Drain,
  deadlineMs: () => number,
  cancellation: () => Obstacle | undefined,
): Promise<Obstacle | undefined> {
  return new Promise((resolve) => {
    let cancel: () => void;
    const watch = (wasOver: boolean): void => {
      const isOver = cancellation() !== undefined || scheduler.now() >= deadlineMs();
      if (wasOver)
        resolve(cancellation() ?? { reason: "StoreUnavailable", detail: "a move is waiting for the store's word" });
      else cancel = scheduler.after(isOver ? settleMs : reportMs, () => watch(isOver));
    };
    watch(false);
    void drain.ended.then((obstacle) => {
      cancel();
      resolve(obstacle);
    });
  });
}

import type { Cancel, Random } from "../../common/clock.ts";
import { readsUnconverted } from "../../common/compatibility.ts";
import type { Failure } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { releaseOf } from "../../common/standing.ts";
import { Capture } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { Departure, MoveOutcome } from "../move/departure.ts";
import type { Departures } from "../move/departures.ts";
import { leastLoaded, weightOf } from "../routing/placement.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import { isFree } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Parker } from "../units/parking.ts";
import type { Residents } from "../units/residents.ts";
import type { Token, TokenListener, Unit } from "../units/unit.ts";
import { namesOf, type Obstacle, type Progress } from "./progress.ts";
import { type OfferedWave, Rebuffs } from "./rebuffs.ts";
import { type Choice, chooseTargets, type TargetRule } from "./targets.ts";
import { Throttle } from "./throttle.ts";

export interface DrainPlan {
  /** The units to move. Without this, the drain moves everything on the host, including units that arrive later. */
  readonly units?: readonly Unit[];
  rule(): TargetRule;
  /** Asked while only units that cannot move now are left. False ends the drain. */
  waitsFor(obstacle: Obstacle): boolean;
  /** A self-timed unit with nowhere to go is parked at its safe point. */
  readonly parksAtSafePoint: boolean;
  /** Units stop at once, even in mid-turn or short of a safe point. */
  readonly hurries?: boolean;
  readonly motive?: Motive;
  readonly deadlineMs: () => number;
  readonly progress: Progress;
}

interface Setback {
  failures: number;
  notBeforeMs: number;
  obstacle: Obstacle;
  /** Releases that could not restore the unit. */
  readonly unreadableBy: Set<string>;
}

const waveUnits = 512;
const tickMs = 25;
const failuresTolerated = 3;

interface DrainNeeds {
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly random: Random;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  readonly lives: Lives;
  readonly parker: Parker;
  readonly departures: Departures;
}

/** Moves units off this host in waves, while the rest keep serving. */
export class Drain implements Flushable {
  flushIsDue = false;
  /** Resolves once no wave is left, with what stood in the way if any unit stays. */
  readonly ended: Promise<Obstacle | undefined>;
  private resolve: (obstacle: Obstacle | undefined) => void = () => {};
  private queue: Unit[] = [];
  private readonly waves = new Set<Departure>();
  /** The units that this drain holds outside any wave. Each has been asked to stop. */
  private readonly held = new Map<Unit, Token>();
  /** The held units that have stopped. */
  private stopped: Unit[] = [];
  private readonly setbacks = new Map<Unit, Setback>();
  private readonly rebuffs = new Rebuffs();
  /** Valid for one flush. */
  private readonly choices = new Map<string, Choice>();
  private ending: { obstacle: Obstacle | undefined } | undefined;
  private cancelTick: Cancel | undefined;
  private cancelRest: Cancel | undefined;
  private readonly throttle: Throttle;
  private readonly needs: DrainNeeds;
  private readonly plan: DrainPlan;

  constructor(needs: DrainNeeds, plan: DrainPlan) {
    this.needs = needs;
    this.plan = plan;
    this.throttle = new Throttle({ scheduler: needs.scheduler, residents: needs.residents });
    this.ended = new Promise((resolve) => (this.resolve = resolve));
    this.tick();
  }

  /** Lets every unit that has not been cut over run on. */
  cancel(obstacle: Obstacle | undefined): void {
    this.ending ??= { obstacle };
    this.cancelTick?.();
    this.cancelRest?.();
    for (const wave of Array.from(this.waves)) wave.handle({ kind: "cancelled" });
    for (const unit of this.held.keys()) this.giveBack(unit);
    this.stopped = [];
    if (this.waves.size === 0) this.resolve(this.ending.obstacle);
  }

  /** Why the hosts that serve the unit's types cannot read it, if that is what keeps it here. */
  whyUnreadable(unit: Unit): string | undefined {
    const choice = this.choose(unit);
    return "reason" in choice && choice.reason === "StateIncompatible" ? choice.detail : undefined;
  }

  flush(): void {
    if (this.ending !== undefined) return this.cancel(undefined);
    const { lease, directory, scheduler } = this.needs;
    this.choices.clear();
    // A unit that froze now would wait for the store.
    const storeIsUsable = lease.isValid() && lease.storeIsReachable() && directory.settled;
    // Stopped units go first and at once, since they are paused and a running turn may be waiting for one of them.
    const stopped = this.stopped.splice(0).reverse();
    while (storeIsUsable && stopped.length > 0) this.startWave(stopped);
    for (const unit of stopped) this.giveBack(unit);
    while (storeIsUsable && this.throttle.admits(this.queue.at(-1))) this.startWave(this.queue);
    const { restMs } = this.throttle;
    this.cancelRest?.();
    if (restMs > 0) this.cancelRest = scheduler.after(Math.ceil(restMs), () => scheduler.requestFlush(this));
    if (this.waves.size === 0 && restMs === 0) this.review(storeIsUsable);
    else this.plan.progress.waitingFor = undefined;
  }

  private tick(): void {
    const { scheduler, directory } = this.needs;
    if (scheduler.now() >= this.plan.deadlineMs()) {
      const late = { reason: "DeadlineExceeded", detail: `not moved by the deadline: ${namesOf(this.remaining())}` };
      return this.cancel(this.plan.progress.waitingFor ?? late);
    }
    if (this.queue.length === 0) this.queue = this.throttle.inOrder(this.remaining()).reverse();
    // Each tick of a drain that is stuck looks at every unit, so a large drain ticks less often.
    const delayMs = this.plan.progress.waitingFor === undefined ? tickMs : pollDelayMs(this.queue.length);
    this.cancelTick = scheduler.after(Math.min(delayMs, this.plan.deadlineMs() - scheduler.now()), () => this.tick());
    if (this.plan.progress.waitingFor !== undefined) void directory.refreshIfStale();
    scheduler.requestFlush(this);
  }

  private remaining(): Unit[] {
    return this.plan.units?.filter(({ isGone }) => !isGone) ?? [...this.needs.residents.units];
  }

  /** With no wave under way: ends the drain, or notes what it waits for. */
  private review(storeIsUsable: boolean): void {
    const { residents, session } = this.needs;
    const { progress } = this.plan;
    const remaining = this.remaining();
    if (this.plan.units === undefined ? residents.isEmpty : remaining.length === 0) return this.cancel(undefined);
    if (!storeIsUsable) {
      progress.waitingFor = {
        reason: "StoreUnavailable",
        detail: session.trouble ?? "the store is recovering or does not answer",
      };
      return;
    }
    const obstacles = remaining.map((unit) => this.obstacleOf(unit));
    const known = obstacles.filter((obstacle) => obstacle !== undefined);
    const awaited = known.find((obstacle) => this.plan.waitsFor(obstacle));
    progress.waitingFor = awaited ?? known[0];
    if (known.length > 0 && known.length === obstacles.length && awaited === undefined) this.cancel(known[0]);
  }

  /** Undefined for a unit that may yet move as things are. */
  private obstacleOf(unit: Unit): Obstacle | undefined {
    if (unit.isPinned) return pinnedObstacle(unit);
    if (unit.life.holder !== undefined || this.isLeftover(unit)) return undefined;
    const choice = this.choose(unit);
    if ("reason" in choice) return choice;
    const setback = this.setbacks.get(unit);
    return setback !== undefined && setback.failures >= failuresTolerated ? setback.obstacle : undefined;
  }

  private choose(unit: Unit): Choice {
    const types = typesOf(unit);
    const setback = this.setbacks.get(unit);
    const unreadableBy = setback?.unreadableBy ?? [];
    const signature = `${types.map(({ name }) => name).join()} ${[...unreadableBy].join()}`;
    let choice = this.choices.get(signature);
    if (choice === undefined) this.choices.set(signature, (choice = this.chooseAfresh(types, setback)));
    return choice;
  }

  private chooseAfresh(types: readonly TypeInfo[], setback: Setback | undefined): Choice {
    const { directory, scheduler, links } = this.needs;
    const among = (hosts: readonly HostView[]): Choice =>
      chooseTargets(this.needs.profile.info(), types, hosts, this.plan.rule());
    const all = [...directory.hosts.values()];
    const reading = all.filter(({ info }) => setback?.unreadableBy.has(releaseOf(info)) !== true);
    const shunOf = ({ info }: HostView): Failure | undefined =>
      this.rebuffs.causeOfShun(info.incarnation, types, scheduler.now());
    const choice = among(
      reading.filter((view) => shunOf(view) === undefined && !links.isTroubled(view.info.incarnation)),
    );
    if ("hosts" in choice) return choice;
    const unshunned = among(reading);
    if ("hosts" in unshunned) {
      const [view] = unshunned.hosts as [HostView];
      return {
        reason: "TargetUnavailable",
        detail: `${view.info.hostId}: ${shunOf(view)?.message ?? "it cannot be reached"}`,
      };
    }
    return setback !== undefined && "hosts" in among(all)
      ? { reason: "StateIncompatible", detail: setback.obstacle.detail }
      : unshunned;
  }

  /** Takes units from the end of `pool`, as many as make one wave. */
  private startWave(pool: Unit[]): void {
    const { scheduler, random, links, lives, departures } = this.needs;
    const nowMs = scheduler.now();
    const { awaitingShare = Infinity } = this.plan.rule();
    const tokens: Token[] = [];
    let target: HostView | undefined;
    let size = 0;
    for (let unit = pool.at(-1); unit !== undefined && tokens.length < this.waveLimit(target); unit = pool.at(-1)) {
      const hasStopped = unit.life.phase === "stopped" && pool !== this.queue;
      const setback = this.setbacks.get(unit);
      const isDue = hasStopped || (isFree(unit.life) && !unit.isPinned && (setback?.notBeforeMs ?? 0) <= nowMs);
      const choice = isDue ? this.choose(unit) : undefined;
      const chosen = choice !== undefined && "hosts" in choice ? choice.hosts : [];
      const hosts = hasStopped ? chosen.filter((host) => readsImagesOf(unit, host)) : chosen;
      const isHurried = this.plan.hurries === true && hosts.length > 0;
      if (isDue && !hasStopped && (isHurried || this.isLeftover(unit))) this.askToStop(unit, hosts[0], Capture.NOW);
      else if (hosts.length > 0 && (hasStopped || !unit.root.type.selfTimed)) {
        const largest = this.throttle.largestWaveWith(unit);
        const grown = size + this.throttle.sizeOf(unit);
        const isFull = target !== undefined && target.load / weightOf(target.info) >= awaitingShare;
        if (target !== undefined && (isFull || !hosts.includes(target) || grown > largest)) break;
        size = grown;
        target ??= leastLoaded(hosts, random) as HostView;
        target.load += 1 + (unit.members?.size ?? 0);
        tokens.push(this.tokenFor(unit));
      } else if (hasStopped) this.onStranded(unit);
      else if (isDue && unit.root.type.selfTimed && (hosts.length > 0 || this.parks(unit)))
        this.askToStop(unit, hosts[0], Capture.UNSPECIFIED);
      pool.pop();
    }
    if (target === undefined) return;
    const { info } = target;
    const link = links.to(info.incarnation);
    if (link === undefined) return tokens.forEach((token) => lives.release(token));
    const units = tokens.map(({ unit }) => unit);
    const offered = { size: units.length, offeredAtMs: nowMs };
    let pauseMs = 0;
    const wave: Departure = departures.start({
      link,
      tokens,
      readers: readersFor(units, target),
      motive: this.plan.motive,
      loadCeiling: this.plan.rule().awaitingShare,
      onOutcome: (unit, outcome) => {
        if (outcome.kind === "moved") pauseMs = Math.max(pauseMs, outcome.pauseMs);
        this.onOutcome(unit, outcome, target, wave.id, offered);
      },
      onEnded: () => {
        this.waves.delete(wave);
        this.throttle.onEnded(units, size, pauseMs, { units: this.queue.length, deadlineMs: this.plan.deadlineMs() });
        scheduler.requestFlush(this);
      },
    });
    this.waves.add(wave);
    this.throttle.onStarted(size);
    this.choices.clear();
  }

  /** Smaller waves when few units are left, so that they spread over the targets. */
  private waveLimit(target: HostView | undefined): number {
    if (target === undefined) return 1;
    const shares = Math.min(this.needs.directory.hosts.size, 8);
    const share = Math.ceil(this.needs.residents.units.size / shares);
    return Math.min(waveUnits, share, this.rebuffs.largestWave(target.info.incarnation));
  }

  /** A unit that has nowhere to go since a release has removed one of its types. It is parked, and holds up no other. */
  private isLeftover(unit: Unit): boolean {
    const { directory } = this.needs;
    if (this.plan.units !== undefined || directory.book.verdicts.removedTypes.length === 0) return false;
    return typesOf(unit).some(({ name }) => directory.isRemoved(name)) && "reason" in this.choose(unit);
  }

  private parks(unit: Unit): boolean {
    const choice = this.choose(unit);
    return this.plan.parksAtSafePoint && unit.root.type.selfTimed && "reason" in choice && !this.plan.waitsFor(choice);
  }

  /** For a unit that stops outside any wave: at its safe point or, with `Capture.NOW`, at once. */
  private askToStop(unit: Unit, likelyTarget: HostView | undefined, capture: Capture): void {
    const { lives, scheduler } = this.needs;
    const token = lives.take(unit, "move", this.onStopped);
    if (token === undefined) return;
    this.held.set(unit, token);
    const readers = likelyTarget && readersFor([unit], likelyTarget);
    const remainingMs = (): number => (this.plan.hurries === true ? 1 : this.plan.deadlineMs() - scheduler.now());
    lives.stop(token, { capture, readers, remainingMs, yieldsToLeaves: capture !== Capture.NOW });
  }

  /** Takes back a unit that has dropped out of its wave, and waits for it to stop. */
  private awaitStop(lagging: Token): void {
    const token = this.needs.lives.pass(lagging, this.onStopped);
    if (token === undefined) return;
    this.held.set(token.unit, token);
    if (token.unit.life.phase === "running") this.giveBack(token.unit);
  }

  private readonly onStopped: TokenListener = (failed, { unit }) => {
    if (failed === undefined) this.stopped.push(unit);
    else {
      this.giveBack(unit);
      this.onFailure(unit, failed);
    }
    this.needs.scheduler.requestFlush(this);
  };

  private onStranded(unit: Unit): void {
    if (!(this.parks(unit) || this.isLeftover(unit)) || !unit.isQuiet) return this.giveBack(unit);
    this.plan.progress.noteParking(unit);
    this.needs.parker.park(this.tokenFor(unit), () => this.plan.progress.parked++);
  }

  /** The token with which a unit that has stopped, or is free, is handed to a wave or to the parker. */
  private tokenFor(unit: Unit): Token {
    const token = this.held.get(unit) ?? this.needs.lives.take(unit, "move");
    if (token === undefined) throw new Error(`${unit.root.key} is neither free nor held by this drain`);
    this.held.delete(unit);
    return token;
  }

  private onOutcome(unit: Unit, outcome: MoveOutcome, target: HostView, move: string, offered: OfferedWave): void {
    const { scheduler, directory } = this.needs;
    if (outcome.kind === "moved") {
      this.setbacks.delete(unit);
      this.rebuffs.noteTaken(target.info.incarnation, offered);
      return this.plan.progress.countMove(target.info.hostId, outcome.pauseMs);
    }
    if (outcome.kind === "lagged") return this.awaitStop(outcome.token);
    if (!outcome.ofTarget) return this.onFailure(unit, outcome.failure, target, move);
    this.rebuffs.note(target.info.incarnation, outcome.failure, typesOf(unit), offered, scheduler.now());
    void directory.refreshIfStale();
  }

  private onFailure(unit: Unit, { code, message }: Failure, target?: HostView, move?: string): void {
    if (unit.isGone || code === "Aborted") return;
    const obstacle = { reason: "RelocationFailed", detail: `${unit.root.key}: ${message}` };
    const setback = this.setbacks.get(unit) ?? { failures: 0, notBeforeMs: 0, obstacle, unreadableBy: new Set() };
    this.setbacks.set(unit, setback);
    setback.obstacle = obstacle;
    if (code === "StateIncompatible" && target !== undefined) setback.unreadableBy.add(releaseOf(target.info));
    else if (code !== "Busy") setback.failures++;
    setback.notBeforeMs = this.needs.scheduler.now() + tickMs * 4 ** Math.min(setback.failures, 4);
    if (code !== "Busy") this.needs.log.warn({ key: unit.root.key, move, code, cause: message }, "a unit did not move");
  }

  private giveBack(unit: Unit): void {
    const token = this.held.get(unit);
    this.held.delete(unit);
    if (token !== undefined) this.needs.lives.release(token);
  }
}

export function pollDelayMs(units: number): number {
  return tickMs + units / 100;
}

export function typesOf(unit: Unit): TypeInfo[] {
  return unit.members === undefined ? [unit.root.type] : [...new Set(unit.objects().map(({ type }) => type))];
}

export function pinnedObstacle(unit: Unit): Obstacle {
  return { reason: "RelocationDisabled", detail: `${unit.objects().find(({ type }) => type.pinned)?.key} is pinned` };
}

/** A unit that has stopped was captured for the target of that moment. A self-timed one has every version that it writes. */
function readsImagesOf(unit: Unit, host: HostView): boolean {
  if (unit.root.type.selfTimed) return true;
  const readers = unit.life.stop?.request.readers;
  return typesOf(unit).every((type) => {
    const intended = readers?.find(({ name }) => name === type.name);
    const writes = intended === undefined ? type.writes : type.writes.filter((each) => intended.reads.includes(each));
    const reader = host.types.get(type.name);
    return reader !== undefined && readsUnconverted(reader, { ...type, writes });
  });
}

function readersFor(units: readonly Unit[], target: HostView): TypeInfo[] {
  return [...new Set(units.flatMap(typesOf))].flatMap((type) => {
    const reader = target.types.get(type.name);
    return reader === undefined || readsUnconverted(reader, type) ? [] : reader;
  });
}

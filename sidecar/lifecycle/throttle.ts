import { waveBytes } from "../move/departure.ts";
import type { Scheduler } from "../scheduler.ts";
import { isFrozen } from "../units/life.ts";
import type { Residents } from "../units/residents.ts";
import type { Unit } from "../units/unit.ts";
import { objectBytes, Pace } from "./pace.ts";

const wavesAtOnce = 3;
/** To keep pauses short, a drain may take up to this long, and at most a third of the time that is left. */
const leisureMs = 5_000;
/** The size assumed for an object before any of its type has been captured. It keeps the first waves small. */
const unknownBytes = 64 * 2 ** 10;

interface ThrottleNeeds {
  readonly scheduler: Scheduler;
  readonly residents: Residents;
}

/** Decides in what order a drain's units go, and how many of them at once. */
export class Throttle {
  private readonly quiet = new Pace("quiet");
  private readonly ticking = new Pace("ticking");
  private waves = 0;
  private sizeInFlight = 0;
  private restsUntilMs = -Infinity;
  private readonly startedAtMs: number;
  private readonly needs: ThrottleNeeds;

  constructor(needs: ThrottleNeeds) {
    this.needs = needs;
    this.startedAtMs = needs.scheduler.now();
  }

  /** Quiet units go first, so that the target's code is compiled by the time that the ticking units come. */
  inOrder(units: readonly Unit[]): Unit[] {
    return [this.quiet, this.ticking].flatMap((pace) => units.filter((unit) => this.paceOf(unit) === pace));
  }

  /** How long it is until the next wave may start. */
  get restMs(): number {
    return Math.max(0, this.restsUntilMs - this.needs.scheduler.now());
  }

  admits(next: Unit | undefined): boolean {
    if (next === undefined || this.waves >= wavesAtOnce || this.restMs > 0) return false;
    return this.waves === 0 || this.sizeInFlight + this.sizeOf(next) <= this.paceOf(next).window;
  }

  /** A unit that has stopped is paused already, and gains nothing from a small wave. */
  largestWaveWith(unit: Unit): number {
    return isFrozen(unit.life) ? waveBytes : this.paceOf(unit).window / wavesAtOnce;
  }

  sizeOf(unit: Unit): number {
    const { typicalBytes } = this.needs.residents;
    let size = unit.mailboxBytes;
    for (const { imageBytes, type } of unit.objects()) {
      size += objectBytes + (imageBytes || Math.min(typicalBytes.get(type) ?? unknownBytes, waveBytes));
    }
    return size;
  }

  onStarted(size: number): void {
    this.waves++;
    this.sizeInFlight += size;
  }

  /** `pauseMs` is 0 if nothing moved. */
  onEnded(units: readonly Unit[], size: number, pauseMs: number, left: { units: number; deadlineMs: number }): void {
    this.waves--;
    this.sizeInFlight -= size;
    if (pauseMs === 0) return;
    const nowMs = this.needs.scheduler.now();
    const leisureLeftMs = Math.max(this.startedAtMs + leisureMs - nowMs, leisureMs / 10);
    const allowedMs = Math.min(leisureLeftMs, (left.deadlineMs - nowMs) / 3);
    const pace = this.paceOf(units.at(-1) as Unit);
    pace.learn({ size, pauseMs }, { size: (size / units.length) * left.units, allowedMs });
    if (left.units > 0) this.restsUntilMs = nowMs + pace.restMs;
  }

  private paceOf(unit: Unit): Pace {
    return this.needs.residents.mayTick(unit) ? this.ticking : this.quiet;
  }
}

import { type Failure, failure } from "../../common/error.ts";

/**
 * The source's side of moving one wave of units, as a function from state and event to state and effects. Units are
 * numbers. Every unit of a wave gets exactly one of the effects "stay", "lag", "hand-over" and "abandon".
 */
export type Wave =
  | { readonly phase: "offering"; readonly units: readonly number[] }
  | { readonly phase: "freezing"; readonly units: readonly number[]; readonly stopped: readonly number[] }
  | { readonly phase: "sending"; readonly units: readonly number[] }
  | { readonly phase: "cut-over"; readonly units: readonly number[] }
  | { readonly phase: "fencing"; readonly units: readonly number[]; readonly target: KnownOfTarget }
  | { readonly phase: "doubting"; readonly units: readonly number[] }
  | { readonly phase: "done" };

/**
 * What the source knows of the target: nothing yet, that it never opened the units, or that it has ended without
 * saying.
 */
type KnownOfTarget = "silent" | "declined" | "ended";

export type WaveEvent =
  | { readonly kind: "accepted" }
  /** The `units` have stopped, and the units in `failures` could not. */
  | { readonly kind: "stopped"; readonly units: readonly number[]; readonly failures: ReadonlyMap<number, Failure> }
  /** The wave waits no longer for units that are still in a turn. */
  | { readonly kind: "lingered" }
  /** These units turned out not to be fit to go when the cargo was packed. */
  | { readonly kind: "left-behind"; readonly units: readonly number[] }
  | { readonly kind: "restored"; readonly failures: ReadonlyMap<number, Failure> }
  | { readonly kind: "swapped"; readonly lost: readonly number[] }
  /** The target will not swap: it refused the offer, or gave the wave up. */
  | { readonly kind: "declined"; readonly failure: Failure }
  | { readonly kind: "silence" }
  | { readonly kind: "target-ended" }
  | { readonly kind: "cancelled" }
  /** `sameEra`: the store has lost no write since the cutover. */
  | { readonly kind: "fenced"; readonly won: readonly number[]; readonly sameEra: boolean };

export type WaveEffect =
  | { readonly kind: "freeze" | "send-cargo" | "fence"; readonly units: readonly number[] }
  | { readonly kind: "send-cutover" | "send-abort" }
  /** The units go on running here. */
  | { readonly kind: "stay"; readonly units: readonly number[]; readonly failure: Failure }
  /** The units drop out of the wave, and are still asked to stop. */
  | { readonly kind: "lag"; readonly units: readonly number[] }
  | { readonly kind: "hand-over"; readonly units: readonly number[] }
  /** Neither host can vouch for the source's copy of these units, so the source gives it up. */
  | { readonly kind: "abandon"; readonly units: readonly number[] };

export interface Step {
  readonly wave: Wave;
  readonly effects: readonly WaveEffect[];
}

type In<Phase> = Extract<Wave, { phase: Phase }>;

const done: Wave = { phase: "done" };
const abort: WaveEffect = { kind: "send-abort" };
const unreachable = failure("TargetUnavailable", "the target stopped answering");
/** The target fell silent after the cutover. The wave then also waited for the store, however long that took. */
export const takenBack: Failure = failure("TargetUnavailable", "the target did not answer the cutover");
const notSwapped = failure("RelocationFailed", "the target did not take over the ownership");

export function stepWave(wave: Wave, event: WaveEvent): Step {
  const { wave: next, effects } = stepPhase(wave, event) ?? { wave, effects: [] };
  return { wave: next, effects: effects.filter((effect) => !("units" in effect) || effect.units.length > 0) };
}

function stepPhase(wave: Wave, event: WaveEvent): Step | undefined {
  switch (wave.phase) {
    case "offering":
      if (event.kind !== "accepted") return giveUp(wave.units, event);
      return {
        wave: { phase: "freezing", units: wave.units, stopped: [] },
        effects: [{ kind: "freeze", units: wave.units }],
      };
    case "freezing":
      return stepFreezing(wave, event) ?? giveUp(wave.units, event);
    case "sending":
      if (event.kind === "left-behind") {
        const stay: WaveEffect = {
          kind: "stay",
          units: event.units,
          failure: failure("Busy", "the unit was not ready to go"),
        };
        const units = without(wave.units, event.units);
        return units.length === 0
          ? { wave: done, effects: [abort, stay] }
          : { wave: { ...wave, units }, effects: [stay] };
      }
      return event.kind === "restored" ? cutOver(wave.units, event.failures) : giveUp(wave.units, event);
    case "cut-over":
      return stepCutOver(wave, event);
    case "fencing":
      return stepFencing(wave, event);
    case "doubting":
      return stepDoubting(wave, event);
    case "done":
      return undefined;
  }
}

/** Before the cutover the target may not swap, so the units can run on without asking the store. */
function giveUp(units: readonly number[], event: WaveEvent): Step | undefined {
  const stay = (reason: Failure): WaveEffect => ({ kind: "stay", units, failure: reason });
  switch (event.kind) {
    case "declined":
      return { wave: done, effects: [stay(event.failure)] };
    case "silence":
    case "target-ended":
      return { wave: done, effects: [abort, stay(unreachable)] };
    case "cancelled":
      return { wave: done, effects: [abort, stay(failure("Aborted", "the move was cancelled"))] };
    default:
      return undefined;
  }
}

function stepFreezing(wave: In<"freezing">, event: WaveEvent): Step | undefined {
  if (event.kind === "lingered") return ship(wave.stopped, [{ kind: "lag", units: without(wave.units, wave.stopped) }]);
  if (event.kind !== "stopped") return undefined;
  const units = without(wave.units, [...event.failures.keys()]);
  const stopped = [...wave.stopped, ...event.units];
  const effects = stayEach(event.failures);
  return stopped.length === units.length ? ship(stopped, effects) : { wave: { ...wave, units, stopped }, effects };
}

function ship(units: readonly number[], effects: readonly WaveEffect[]): Step {
  if (units.length === 0) return { wave: done, effects: [abort, ...effects] };
  return { wave: { phase: "sending", units }, effects: [{ kind: "send-cargo", units }, ...effects] };
}

function cutOver(sent: readonly number[], failures: ReadonlyMap<number, Failure>): Step {
  const units = without(sent, [...failures.keys()]);
  if (units.length === 0) return { wave: done, effects: [abort, ...stayEach(failures)] };
  return { wave: { phase: "cut-over", units }, effects: [{ kind: "send-cutover" }, ...stayEach(failures)] };
}

function stepCutOver({ units }: In<"cut-over">, event: WaveEvent): Step | undefined {
  const fence = (fenced: readonly number[], target: KnownOfTarget, ...effects: WaveEffect[]): Step => ({
    wave: fenced.length === 0 ? done : { phase: "fencing", units: fenced, target },
    effects: [...effects, { kind: "fence", units: fenced }],
  });
  switch (event.kind) {
    // A lost swap means that the record is not what this host thought, so the store has to confirm that it still owns.
    case "swapped":
      return fence(among(units, event.lost), "declined", { kind: "hand-over", units: without(units, event.lost) });
    case "declined":
      return { wave: done, effects: [{ kind: "stay", units, failure: event.failure }] };
    // Whoever cancels may be about to park the units, and has no time to wait out a silence.
    case "cancelled":
    case "silence":
      return fence(units, "silent");
    case "target-ended":
      return fence(units, "ended");
    default:
      return undefined;
  }
}

function stepFencing(wave: In<"fencing">, event: WaveEvent): Step | undefined {
  const { units, target } = wave;
  switch (event.kind) {
    case "swapped": {
      const lost = among(units, event.lost);
      const next: Wave = lost.length === 0 ? done : { phase: "fencing", units: lost, target: "declined" };
      return { wave: next, effects: [{ kind: "hand-over", units: without(units, lost) }] };
    }
    case "declined":
      return { wave: { ...wave, target: "declined" }, effects: [] };
    case "target-ended":
      return target === "silent" ? { wave: { ...wave, target: "ended" }, effects: [] } : undefined;
    case "fenced": {
      const won = among(units, event.won);
      const ofLost: WaveEffect = { kind: target === "declined" ? "abandon" : "hand-over", units: without(units, won) };
      if (event.sameEra || target === "declined") {
        return {
          wave: done,
          effects: [ofLost, { kind: "stay", units: won, failure: target === "declined" ? notSwapped : takenBack }],
        };
      }
      // The store may have forgotten a swap that the target won, and the target may have run the messages since.
      if (target === "ended") return { wave: done, effects: [ofLost, { kind: "abandon", units: won }] };
      return { wave: won.length === 0 ? done : { phase: "doubting", units: won }, effects: [ofLost] };
    }
    default:
      return undefined;
  }
}

function stepDoubting({ units }: In<"doubting">, event: WaveEvent): Step | undefined {
  const resolve = (unopened: readonly number[]): Step => ({
    wave: done,
    effects: [
      { kind: "abandon", units: without(units, unopened) },
      { kind: "stay", units: unopened, failure: notSwapped },
    ],
  });
  if (event.kind === "swapped") return resolve(among(units, event.lost));
  if (event.kind === "declined") return resolve(units);
  return event.kind === "target-ended" ? resolve([]) : undefined;
}

function stayEach(failures: ReadonlyMap<number, Failure>): WaveEffect[] {
  return [...failures].map(([unit, reason]) => ({ kind: "stay", units: [unit], failure: reason }));
}

function without(units: readonly number[], others: readonly number[]): readonly number[] {
  const excluded = new Set(others);
  return excluded.size === 0 ? units : units.filter((unit) => !excluded.has(unit));
}

function among(units: readonly number[], others: readonly number[]): readonly number[] {
  const included = new Set(others);
  return units.filter((unit) => included.has(unit));
}

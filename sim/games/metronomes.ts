import { sleep } from "../../common/clock.ts";
import { defineActor, payload, type Self, type Tick, type TimerOptions } from "../../sdk/index.ts";
import type { Dice } from "../dice.ts";
import { actors, type Errand, keyOf } from "../errand.ts";
import { onPurpose } from "../logs.ts";
import { Traced, type TracedState, type TracedTimers } from "../parts/traced.ts";
import { drift } from "../timeline.ts";
import type { GameKind } from "./game.ts";

/** One timer, and what its ticks have said. Its times count from when it was set. */
interface Score {
  readonly options: TimerOptions;
  /** In true time. */
  readonly setAtMs: number;
  ticksLeft: number;
  index: number;
  beganMs: number;
  /** When the next tick is due. For a fixed-delay timer, the earliest that it can be. */
  dueMs: number;
}

type Metronome = Self<TracedState & { scores: Map<string, Score> }, undefined, TracedTimers & { click: string }>;

/** Sums of floating-point times may differ by this much. */
const roundingMs = 0.01;

function drawOptions(dice: Dice, key: string): TimerOptions {
  const afterMs = dice.integer(0, 200);
  const everyMs = dice.integer(15, 80);
  const onError = dice.pick(["continue", "stop"] as const);
  return dice.pick<TimerOptions>([
    { key, afterMs, everyMs: undefined },
    { key, everyMs, onError },
    { key, everyMs, afterMs, overrun: "skip", mode: "fixed-rate" },
    { key, everyMs, overrun: "catch-up", catchUpMax: dice.integer(0, 2), onError },
    { key, everyMs, overrun: "delay" },
    { key, everyMs, afterMs, mode: "fixed-delay" },
  ]);
}

/** Returns the rule that the tick breaks, if any, and brings the score up to date. */
function follow(score: Score, { index, skipped, scheduledMs, elapsedMs }: Tick<string>): string | undefined {
  const { options, dueMs } = score;
  const previous = score.index;
  const lateMs = (score.beganMs += elapsedMs) - scheduledMs;
  score.index = index;
  if (index !== previous + skipped + 1) return `has the index ${index} after ${previous}`;
  if (lateMs < -roundingMs) return "came early";
  if (options.everyMs === undefined) return Math.abs(scheduledMs - dueMs) > roundingMs ? "was rescheduled" : undefined;
  const { everyMs, mode, overrun = "skip", catchUpMax = 0 } = options;
  const isShifted = mode === "fixed-delay" || (overrun === "delay" && lateMs >= everyMs);
  score.dueMs = (isShifted ? score.beganMs : scheduledMs) + everyMs;
  if (mode === "fixed-delay")
    return skipped > 0 || scheduledMs < dueMs - roundingMs ? "cut its delay short" : undefined;
  if (Math.abs(scheduledMs - dueMs - skipped * everyMs) > roundingMs) return "is off its grid";
  if (overrun === "delay") return skipped > 0 ? "skipped ticks" : undefined;
  if (lateMs > (catchUpMax + 1) * everyMs + roundingMs) return "skipped too few ticks";
  return skipped > 0 && lateMs < catchUpMax * everyMs - roundingMs ? "skipped too many ticks" : undefined;
}

/** Timers with every option, whose ticks are slow or throw. */
export const metronomes: GameKind = {
  share: 0.1,
  reaches: ["ticks skipped", "ticks that threw", "timers stopped by an error", "timers cleared early"],
  setUp: ({ dice, oracle, timeline }) => ({
    objects: actors("metronome", dice.integer(1, 2)),
    serve(program) {
      const traced = new Traced(program, "metronome", () => ({ scores: new Map<string, Score>() }));
      const clear = (self: Metronome, key: string): void =>
        oracle.expect(
          3,
          `clearing a timer of ${keyOf(self)}`,
          self.timers.clear("click", key),
          self.state.scores.delete(key),
        );
      const wind = (self: Metronome): void => {
        const key = dice.pick(["a", "b", "c"]);
        if (self.state.scores.has(key)) oracle.count("timers cleared early");
        clear(self, key);
        const options = drawOptions(dice, key);
        const dueMs = options.afterMs ?? options.everyMs!;
        const ticksLeft = dice.integer(2, 8);
        self.state.scores.set(key, { options, setAtMs: timeline.nowMs, ticksLeft, index: 0, beganMs: 0, dueMs });
        self.timers.set("click", { ...options, payload: `for ${key}` });
      };
      const click = async (self: Metronome, tick: Tick<string>): Promise<void> => {
        const { key } = tick;
        const score = self.state.scores.get(key);
        const fail = (what: string): void =>
          oracle.fail(3, `a tick of ${keyOf(self)} ${what}: ${JSON.stringify([tick, score])}`);
        traced.turn(self);
        if (score === undefined || tick.payload !== `for ${key}`) return fail("belongs to no timer");
        const broken = follow(score, tick);
        if (broken !== undefined) fail(broken);
        if (tick.scheduledMs * (1 - drift) > timeline.nowMs - score.setAtMs + 1) fail("ran ahead of true time");
        if (tick.skipped > 0) oracle.count("ticks skipped");
        const { options } = score;
        if (options.everyMs === undefined) return void self.state.scores.delete(key);
        if (--score.ticksLeft === 0) return clear(self, key);
        if (dice.chance(0.15)) {
          const workMs = dice.scale(5, 200);
          await traced.slowly(self, sleep(program.process, workMs));
          // A crash may cut the work short, and it then adds nothing to the delay.
          if (options.mode === "fixed-delay") score.dueMs += workMs;
        }
        if (!dice.chance(0.1)) return;
        oracle.count(options.onError === "stop" ? "timers stopped by an error" : "ticks that threw");
        if (options.onError === "stop") self.state.scores.delete(key);
        throw new Error(onPurpose);
      };
      // The hooks know only two of the timers, and would mislead the inference of all three.
      const options: Omit<typeof traced.options, "timers" | `on${string}`> = traced.options;
      const metronome = defineActor({
        ...options,
        type: "metronome",
        timerPayloads: { click: payload<string>() },
        timers: {
          beat: (self, tick) => traced.options.timers.beat(self, tick),
          alarm: (self) => traced.turn(self),
          click: (self, tick) => click(self, tick),
        },
        handlers: {
          run: (self, errand: Errand) => traced.run(self, errand, () => wind(self)),
          audit: (self) => traced.audit(self, self.state.scores.size > 0 ? "has a timer that stands still" : undefined),
        },
      });
      return { actors: [metronome] };
    },
  }),
};

import { setTimeout as sleep } from "node:timers/promises";
import { defaultTimeoutMs } from "../../common/limits.ts";
import { openLoop } from "./loop.ts";
import { playersPerArena, tickHz } from "./shooter-rules.ts";
import { nowMs, Stopwatch, type Timing } from "./time.ts";

/** Connects one client, whose every input comes back to `hear` as a push. Resolves with the way to send one. */
export type SeatOne = (seat: number, hear: (sentMs: number) => void) => Promise<(sentMs: number) => void>;

export interface InputsApi {
  /** Each client sends at a multiple of the tick rate. Throws unless all of them come back. */
  time(timesTickRate: number, durationMs: number): Promise<Timing>;
}

export async function inputsOf(seatOne: SeatOne): Promise<InputsApi> {
  let stopwatch = new Stopwatch();
  let unheard = 0;
  const hear = (sentMs: number): void => {
    stopwatch.record(nowMs() - sentMs);
    unheard--;
  };
  const senders = await Promise.all(Array.from({ length: playersPerArena }, (_, seat) => seatOne(seat, hear)));
  return {
    async time(timesTickRate, durationMs) {
      stopwatch = new Stopwatch();
      const stop = openLoop(timesTickRate * tickHz * senders.length, (i) => {
        unheard++;
        senders[i % senders.length]!(nowMs());
      });
      await sleep(durationMs);
      stop();
      const deadlineMs = nowMs() + defaultTimeoutMs;
      const areAllHeard = (): boolean => unheard === 0;
      while (!areAllHeard() && nowMs() < deadlineMs) await sleep(10);
      if (!areAllHeard()) throw new Error(`${unheard} inputs caused no push`);
      return stopwatch.read();
    },
  };
}

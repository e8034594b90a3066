import { AsyncResource } from "node:async_hooks";
import { sleep } from "../../common/clock.ts";
import { logStray } from "../../sdk/core/hooks.ts";
import { originOf } from "../../sdk/core/turn-context.ts";
import { defineActor, defineClass, type Fleet, HandoverError, type Self } from "../../sdk/index.ts";
import { onPurpose } from "../logs.ts";
import { appContext } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

/** Numbers in a private field, which only the class itself can store. */
class Tally {
  readonly #numbers: number[];

  constructor(numbers: readonly number[] = []) {
    this.#numbers = [...numbers];
  }

  get numbers(): number[] {
    return this.#numbers;
  }
}

const storedTally = defineClass(Tally, {
  name: "tally",
  encode: ({ numbers }) => numbers,
  decode: (numbers) => new Tally(numbers),
});

interface State {
  tally: Tally;
  keepsakes: [RegExp, Error];
  /** A large state makes turns share their captures. */
  padding: string;
  isTouchedLate: boolean;
  [onPurpose]?: unknown;
}

const turnTimeoutMs = 300;
/** Each app version counts its own strikes, each fatal send has its own, and another crash breaks a row of them. */
const mostKills = 24;
/** Longer than the longest pause before a send is repeated. */
const quietMs = 6_000;

/** Promise 9: an Actor whose code hangs, strays, spoils its state and kills its host, between sends that have to count. */
export const saboteurs: GameKind = {
  share: 0.1,
  reaches: ["late turns", "stray errors", "spoilt sends", "hosts killed", "set aside"].map(
    (what) => `saboteurs: ${what}`,
  ),
  setUp(scene) {
    const { dice, oracle, callers, profile, delays, timeline } = scene;
    const padding = "x".repeat(dice.pick([0, 6_000])!);
    const deeds = ["dawdle", "stray", "spoil", ...(profile.crashes && dice.chance(0.4) ? ["kill"] : [])];
    const counted = new Map<number, "resolved" | "unknown">();
    let kills = 0;
    let killedAtMs = -Infinity;
    const burst = (fleet: Fleet): Promise<unknown> => {
      const ref = fleet.actor("saboteur", onPurpose);
      const sends = Array.from({ length: dice.integer(2, 6) }, () => {
        if (dice.chance(0.5)) return ref.send(dice.pick(deeds)!).catch(() => {});
        const number = counted.size;
        counted.set(number, "unknown");
        return ref.send("count", number).then(
          () => counted.set(number, "resolved"),
          () => {},
        );
      });
      return Promise.all(sends);
    };

    return {
      start(durationMs) {
        for (let count = dice.integer(1, 3); count > 0; count--) callers.after(dice.between(0, durationMs), burst);
      },
      serve(program) {
        const dawdle = async (self: Self<State>): Promise<void> => {
          const { state } = self;
          const beganAtMs = self.now();
          delays.explain({ kind: "holdout" }, 2 * turnTimeoutMs);
          await sleep(program.process, 2 * turnTimeoutMs);
          try {
            // A turn gets more time while the store is away.
            self.state.isTouchedLate = false;
          } catch {
            oracle.count("saboteurs: late turns");
            if (self.now() - beganAtMs < turnTimeoutMs) oracle.fail("sdk", "a turn was timed out early");
            state.isTouchedLate = true;
          }
        };
        /** What the process does with an uncaught error. */
        const throwLater = (): void => {
          const origin = originOf();
          oracle.expect(9, "the origin of a stray error", origin?.object.key, `saboteur/${onPurpose}`);
          oracle.count("saboteurs: stray errors");
          if (origin !== undefined) logStray(origin, new Error(onPurpose));
        };
        const saboteur = defineActor({
          type: "saboteur",
          classes: [storedTally],
          turnTimeoutMs,
          state: (): State => ({
            tally: new Tally(),
            keepsakes: [/a+/g, new RangeError("kept")],
            padding,
            isTouchedLate: false,
          }),
          handlers: {
            count: (self, number: number) => void self.state.tally.numbers.push(number),
            dawdle,
            stray() {
              appContext.enterWith(onPurpose);
              program.process.after(1, AsyncResource.bind(throwLater));
            },
            spoil(self) {
              oracle.count("saboteurs: spoilt sends");
              self.state[onPurpose] = () => {};
            },
            kill() {
              if (program.connection?.isBroken !== false) return;
              oracle.count("saboteurs: hosts killed");
              if (++kills > mostKills && !profile.eras) oracle.fail(9, `one object has killed ${kills} hosts`);
              killedAtMs = timeline.nowMs;
              scene.killApp(program.pod);
            },
            tally: ({ state: { tally, keepsakes, isTouchedLate } }) => ({
              numbers: tally.numbers,
              keepsakes,
              isTouchedLate,
            }),
          },
          onRecover() {},
        });
        return { actors: [saboteur] };
      },
      async audit(fleet) {
        if (timeline.nowMs < killedAtMs + quietMs && !profile.eras) return "the saboteur is still killing hosts";
        const read = await fleet
          .actor("saboteur", onPurpose)
          .request("tally")
          .catch((error: unknown) => error);
        if (read instanceof HandoverError && read.code === "SetAside" && kills > 0)
          oracle.count("saboteurs: set aside");
        if (read instanceof HandoverError) return kills > 0 ? undefined : read.message;
        const { numbers, keepsakes, isTouchedLate } = read as State & { numbers: number[] };
        if (isTouchedLate) oracle.fail(9, "a turn changed the state after it had timed out");
        oracle.expect(2, "what the saboteur keeps", keepsakes.map(String), ["/a+/g", "RangeError: kept"]);
        if (oracle.isLossy) return undefined;
        if (new Set(numbers).size < numbers.length) oracle.fail(9, `the saboteur has counted ${numbers.join()}`);
        const lost = [...counted].find(([number, fate]) => fate === "resolved" && !numbers.includes(number));
        // A send to an object that is set aside waits for it.
        return lost && kills === 0 ? `the send ${lost[0]} to the saboteur resolved, and has not run` : undefined;
      },
    };
  },
};

import { defineActor, type ErrorCode, type Fleet, HandoverError, refuse, type Self } from "../../sdk/index.ts";
import { actors, type Errand } from "../errand.ts";
import { onPurpose } from "../logs.ts";
import { Traced, type TracedState, type TracedTimers } from "../parts/traced.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

type Klutz = Self<TracedState & { [onPurpose]?: unknown }, undefined, TracedTimers & { mend: undefined }>;

/** Each call, and how it has to fail. */
const blunders: readonly (readonly [handler: string, payload: unknown, code: ErrorCode])[] = [
  ["stumble", undefined, "HandlerFailed"],
  ["decline", undefined, "Refused"],
  ["missing", undefined, "UnknownHandler"],
  ["stumble", { [onPurpose]: () => {} }, "NotSerializable"],
  ["mumble", undefined, "NotSerializable"],
];

/** Promise 9: an Actor whose code is wrong in every way. The other games' objects must not notice. */
export const mistakes: GameKind = {
  share: 0.1,
  reaches: [...blunders.map(([, , code]) => code), "SelfRequest", "TurnEnded", "unencodable state"].map(
    (what) => `mistakes: ${what}`,
  ),
  setUp(scene) {
    const { dice, oracle, callers, delays } = scene;
    const expectFailure = (what: string, result: unknown, code: ErrorCode): void => {
      if (result instanceof HandoverError && result.code === code) return oracle.count(`mistakes: ${code}`);
      if (result instanceof HandoverError && (oracle.excuses(result) || result.code === "DeadlineExceeded")) return;
      oracle.fail(9, `${what} ended with ${String(result)}, and not as ${code}`);
    };
    const blunder = async (fleet: Fleet, program: Program): Promise<void> => {
      const [handler, payload, code] = dice.pick(blunders)!;
      const what = `the call of ${handler}`;
      expectFailure(
        what,
        await callers.attempt(program, what, fleet.actor("klutz", "0").request(handler, payload)),
        code,
      );
    };

    return {
      objects: actors("klutz", 1),
      start(durationMs) {
        for (let count = dice.integer(1, 5); count > 0; count--) callers.after(dice.between(0, durationMs), blunder);
      },
      serve(program) {
        const traced = new Traced<{ [onPurpose]?: unknown }>(program, "klutz", () => ({}));
        const useLater = (self: Klutz): void => {
          try {
            expectFailure("a late use of `self`", self.state, "TurnEnded");
          } catch (caught) {
            expectFailure("a late use of `self`", caught, "TurnEnded");
          }
        };
        /** Leaves a value in the state that the codec refuses, for a while unless the turn is undone. */
        const spoil = (self: Klutz): void => {
          if (!traced.turn(self)) return;
          const afterMs = dice.scale(10, 600);
          oracle.count("mistakes: unencodable state");
          self.state[onPurpose] = () => {};
          if (scene.isConfirmed("klutz")) return oracle.onSpoilt(self);
          oracle.lastingMistake = `.${onPurpose} is a function`;
          self.timers.set("mend", { afterMs });
          delays.explain({ kind: "holdout" }, afterMs);
        };
        const klutz = defineActor({
          ...traced.options,
          type: "klutz",
          timers: { ...traced.options.timers, mend: (self) => traced.turn(self) && delete self.state[onPurpose] },
          handlers: {
            run(self, errand: Errand) {
              const askSelf = async (): Promise<void> => {
                const asked = await self
                  .actor("klutz", self.id)
                  .request("audit")
                  .catch((error: unknown) => error);
                expectFailure("a request to itself", asked, "SelfRequest");
              };
              // `save()` rightly fails while the state is spoilt.
              return traced.run(self, { ...errand, saves: errand.saves && !(onPurpose in self.state) }, askSelf);
            },
            audit: (self) => traced.audit(self),
            // The oracle finds out whether what the turn changed has stayed changed.
            stumble(self) {
              traced.turn(self);
              throw new Error(onPurpose);
            },
            decline(self) {
              program.process.after(1, () => useLater(self));
              refuse(onPurpose);
            },
            mumble(self) {
              spoil(self);
              return { [onPurpose]: Symbol() };
            },
          },
        });
        return { actors: [klutz] };
      },
    };
  },
};

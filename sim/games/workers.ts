import type { Handlers } from "../../sdk/api/options.ts";
import { defineActor, defineSpot } from "../../sdk/index.ts";
import { actors, type Errand, spots } from "../errand.ts";
import { Traced, type TracedSelf } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

/** Objects that only run errands: Actors that other turns wait for, Instance Spots, and Actors that destroy themselves. */
export const workers: GameKind = {
  share: 1,
  reaches: [
    "messages",
    "saves",
    "ticks",
    "destructions",
    "Aborted",
    "DeadlineExceeded",
    "OutcomeUnknown",
    "full stores",
    "turns taken back",
    "turns interrupted",
    "messages run again after a crash",
  ],
  setUp: ({ dice, profile, memberships }) => ({
    objects: [
      ...actors("worker", dice.integer(1, 3)),
      ...spots("shrine", dice.integer(0, 1)),
      ...actors("mayfly", profile.parking ? dice.integer(0, 1) : 0),
    ],
    serve(program) {
      const idler = (
        type: string,
        act?: (self: TracedSelf) => void,
      ): Traced["options"] & { type: string; handlers: Handlers<TracedSelf> } => {
        const traced = new Traced(program, type, () => ({}));
        const handlers = {
          run: (self: TracedSelf, errand: Errand) => traced.run(self, errand, () => act?.(self)),
          audit: (self: TracedSelf) => traced.audit(self),
        };
        return { ...traced.options, type, handlers };
      };
      const die = (self: TracedSelf): void => {
        if (!dice.chance(0.4)) return;
        memberships.onClosing(self);
        self.destroy();
      };
      return {
        actors: [defineActor(idler("worker")), defineActor(idler("mayfly", die))],
        spots: [defineSpot({ ...idler("shrine"), mode: "Instance" })],
      };
    },
  }),
};

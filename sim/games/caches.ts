import { defineActor } from "../../sdk/index.ts";
import { actors, type Errand, keyOf } from "../errand.ts";
import { plainCarriage } from "../parts/policies.ts";
import { Traced, type TracedSelf, type TracedState } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

/** Actors with the policy `recreate`. They keep their queues and timers, and load their state from a database. */
export const caches: GameKind = {
  share: 0.06,
  reaches: ["states recreated", "repeats known by their messageId"],
  setUp({ dice, oracle }) {
    const database = new Map<string, TracedState>();
    const recorded = new Set<string>();
    return {
      objects: actors("cache", dice.integer(1, 2)),
      serve(program) {
        const traced = new Traced(program, "cache", () => ({}), plainCarriage);
        const load = (self: TracedSelf): void => {
          if (program.connection?.isBroken !== false) return;
          if (self.state.turn !== 0) oracle.fail("sdk", `the state of ${keyOf(self)} was carried, and not recreated`);
          self.state = { ...self.state, ...database.get(self.id), running: undefined };
          database.set(self.id, self.state);
        };
        const cache = defineActor({
          ...traced.options,
          type: "cache",
          policy: "recreate",
          // The database does not go back with a checkpoint, as the index of a tick does.
          timers: { ...traced.options.timers, beat: (self) => traced.turn(self) && oracle.onTick(keyOf(self)) },
          handlers: {
            // A send whose turn a crash took back runs again, and the database has it already.
            run(self, errand: Errand) {
              if (recorded.has(self.messageId)) return oracle.count("repeats known by their messageId");
              if (program.connection?.isBroken === false) recorded.add(self.messageId);
              return traced.run(self, errand);
            },
            audit: (self) => traced.audit(self),
          },
          onStart(self) {
            if (database.has(self.id) && oracle.isExact) oracle.fail("sdk", `${keyOf(self)} started twice`);
            load(self);
            traced.options.onStart(self);
          },
          onArrive(self, arrival) {
            oracle.count("states recreated");
            load(self);
            traced.options.onArrive(self, arrival);
          },
          onRecover(self, recovery) {
            if (recovery.checkpointAgeMs !== undefined) load(self);
            traced.options.onRecover(self, recovery);
          },
        });
        return { actors: [cache] };
      },
    };
  },
};

import { defineActor, defineSpot, type Fleet, HandoverError, type Self } from "../../sdk/index.ts";
import { actors, keyOf, refTo, spots, type Target } from "../errand.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

/** The most that one host takes: of one type, of all Actors, and of all Spots. */
const capacities = { vip: 1, actors: 3, spots: 2 };

/** More objects than the hosts have room for. */
export const crowd: GameKind = {
  share: 0.03,
  fillsHosts: true,
  reaches: ["FleetFull"],
  setUp(scene) {
    const { dice, oracle, callers, delays } = scene;
    const everyone = [...actors("vip", 3), ...actors("fan", dice.integer(2, 8)), ...spots("kiosk", dice.integer(1, 5))];
    /** By object, the calls that it has answered. */
    const answered = new Map<string, number>();
    const called = new Set<Target>();

    const isRoomFor = (object: Target): boolean => {
      const hosts = scene.hosts.length;
      const rivals = [...called].filter((other) => other !== object && other.isSpot === object.isSpot);
      if (object.type === "vip" && rivals.filter(({ type }) => type === "vip").length >= hosts) return false;
      // A host with room for a vip may have none for an Actor, so only the smallest capacity is certain.
      const room = object.isSpot ? capacities.spots * hosts : capacities.actors * (object.type === "vip" ? 1 : hosts);
      return rivals.length < room;
    };
    const visit = async (fleet: Fleet, program: Program): Promise<void> => {
      const object = dice.pick(everyone)!;
      const key = keyOf(object);
      const before = answered.get(key) ?? 0;
      const fromMs = scene.timeline.nowMs;
      called.add(object);
      const count = await callers.attempt(program, `a call to ${key}`, refTo(fleet, object).request("count"));
      if (!(count instanceof HandoverError)) {
        answered.set(key, Math.max(answered.get(key) ?? 0, Number(count)));
        if (Number(count) <= before && oracle.isExact) oracle.fail(2, `${key} has lost count`);
      } else if (count.code === "FleetFull") {
        oracle.count("FleetFull");
        if (isRoomFor(object) && oracle.isExact && !delays.hasSeen(fromMs, "fault", "drain"))
          oracle.fail("sdk", `${key} was refused as FleetFull, and a host had room`);
      } else if (!oracle.excuses(count)) oracle.fail(2, `a call to ${key} failed as ${count.code}: ${count.message}`);
    };

    return {
      start(durationMs) {
        for (let count = dice.integer(15, 40); count > 0; count--) callers.after(dice.between(0, durationMs), visit);
      },
      serve(program) {
        const here = new Map<string, Target>();
        const arrive = ({ type, id }: Self): void => {
          here.set(keyOf({ type, id }), { type, id, isSpot: type === "kiosk" });
          const count = (holds: (object: Target) => unknown): number => [...here.values()].filter(holds).length;
          const isOver =
            count((each) => each.type === "vip") > capacities.vip ||
            count((each) => !each.isSpot) > capacities.actors ||
            count((each) => each.isSpot) > capacities.spots;
          if (isOver) oracle.fail("sdk", `${program.pod.name} holds ${[...here.keys()].join()}, past its capacity`);
        };
        const counter = {
          state: () => ({ count: 0 }),
          handlers: { count: (self: Self<{ count: number }>) => ++self.state.count },
          onStart: arrive,
          onArrive: arrive,
          onRecover: arrive,
          onClose: (self: Self) => here.delete(keyOf(self)),
        };
        return {
          actors: [
            defineActor({ ...counter, type: "vip", capacity: capacities.vip }),
            defineActor({ ...counter, type: "fan", idleMs: scene.profile.parking ? 200 : undefined }),
          ],
          spots: [defineSpot({ ...counter, type: "kiosk", mode: "Instance" })],
          actorCapacity: capacities.actors,
          spotCapacity: capacities.spots,
        };
      },
    };
  },
};

import { sleep } from "../../common/clock.ts";
import { defineActor, defineSpot, type Fleet, type Ref } from "../../sdk/index.ts";
import { actors, type Errand, spots } from "../errand.ts";
import { TracedMember, TracedRoom } from "../parts/rooms.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

/** Longer than every default deadline. */
const turnMs = 36_000;

/**
 * A PerActor room that is stuck in one turn, with a full mailbox, until every deadline has passed. Meanwhile one member
 * leaves it, and one of another room asks to join it and is then kicked or leaves.
 */
export const jam: GameKind = {
  share: 0.015,
  jamsForMs: turnMs + 3_000,
  reaches: ["leaves from a jammed room", "joins failed as DeadlineExceeded"],
  setUp({ dice, oracle, callers }) {
    const wards = spots("ward", 2);
    const patients = actors("patient", 3);
    let isJammed = false;

    const play = async (fleet: Fleet, program: Program): Promise<void> => {
      const call = (to: Ref, handler: string, id?: string): Promise<unknown> =>
        callers.attempt(program, `the call of ${handler}`, to.request(handler, id));
      const pause = (): Promise<void> => sleep(program.process, dice.between(100, 500));
      const patient = (id: string): Ref => fleet.actor("patient", id);
      await Promise.all([call(patient("0"), "enter", "0"), call(patient("1"), "enter", "0")]);
      await call(patient("2"), "enter", "1");
      await pause();
      void call(fleet.spot("ward", "0"), "operate");
      for (let count = 0; count < 8; count++) void callers.post(program, wards[0]!, {}, {});
      await pause();
      await Promise.all([call(patient("0"), "exit"), call(patient("2"), "enter", "0")]);
      await pause();
      await (dice.chance(0.5) ? call(patient("2"), "exit") : call(fleet.spot("ward", "1"), "discharge"));
    };

    return {
      objects: [...patients, ...wards],
      start: () => callers.after(0, play),
      serve(program) {
        const member = new TracedMember(program, "patient", () => ({}));
        const room = new TracedRoom(program, "ward", () => ({}));
        const patient = defineActor({
          ...member.options,
          ...member.hooks,
          type: "patient",
          handlers: {
            run: (self, errand: Errand) => member.run(self, errand),
            audit: (self) => member.auditMember(self),
            enter: (self, id: string) =>
              member.turn(self) && member.join(self, self.spot("ward", id), undefined, { orCreate: true }),
            exit(self) {
              if (!member.turn(self)) return;
              if (isJammed && self.currentSpot?.id === "0") oracle.count("leaves from a jammed room");
              member.leave(self);
            },
          },
        });
        const ward = defineSpot({
          ...room.options,
          ...room.hooks,
          type: "ward",
          mode: "PerActor",
          maxMembers: 3,
          handlers: {
            run: (self, errand: Errand) => room.run(self, errand),
            audit: (self) =>
              room.auditRoom(self, self.members.size + self.members.freeSeats < 3 ? "keeps a seat" : undefined),
            async operate(self) {
              isJammed = room.turn(self);
              await room.slowly(self, sleep(program.process, turnMs));
              isJammed = false;
            },
            discharge(self) {
              if (room.turn(self)) for (const each of self.members) room.kick(self, each);
            },
          },
        });
        return { actors: [patient], spots: [ward] };
      },
    };
  },
};

import {
  type Address,
  defineActor,
  defineSpot,
  type Fleet,
  HandoverError,
  refuse,
  type SpotSelf,
} from "../../sdk/index.ts";
import { actors, type Errand, keyOf, spots } from "../errand.ts";
import { type MemberSelf, type RoomSelf, TracedMember, TracedRoom } from "../parts/rooms.ts";
import { drift } from "../timeline.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

interface Table {
  /** It has called `self.destroy()`. */
  isClosing: boolean;
}

type TableSelf = RoomSelf<Table> & { readonly members: Pick<SpotSelf["members"], "size" | "freeSeats"> };

const joinMs = 4_000;

/** Whether the diner joins only tables that exist. */
const isShy = ({ id }: Address): boolean => id === "2";

/** Rooms with few seats, which refuse some, keep seats for others, are made by joins and close behind the last member. */
export const tables: GameKind = {
  share: 0.2,
  reaches: [
    ...["SpotFull", "Refused", "SpotClosing", "NotFound"].map((code) => `joins failed as ${code}`),
    "seats reserved",
    "reservations refused",
    "tables closed when empty",
    "tables cleared",
  ],
  setUp({ dice, oracle, profile, callers, memberships, timeline }) {
    const mode = dice.pick(["SpotWide", "PerActor"] as const);
    const maxMembers = dice.integer(1, 3);
    const ending = profile.parking ? dice.pick(["when empty", "when empty", "cleared"]) : "never";
    const rooms = spots("table", 2);
    const diners = actors("diner", dice.integer(2, 4));
    const barred = dice.chance(0.4) ? "diner/0 table/0" : "";
    const isBarred = (diner: Address, table: Address): boolean => barred === `${keyOf(diner)} ${keyOf(table)}`;
    /** Seats that are kept for Actors who never come. */
    const kept: { readonly table: string; readonly generation: number | undefined; readonly untilMs: number }[] = [];
    let strangers = 0;

    const reserve = async (fleet: Fleet, program: Program): Promise<void> => {
      const { id } = dice.pick(rooms)!;
      const table = await callers.attempt(program, `finding table/${id}`, fleet.spot("table", id).find());
      if (table === undefined || table instanceof HandoverError) return;
      const holdMs = Math.ceil(dice.scale(50, 1_500));
      const untilMs = timeline.nowMs + holdMs * (1 - drift);
      const party = [{ type: "diner", id: `stranger${strangers++}` }, ...diners.slice(0, dice.integer(0, 1))];
      const failure = await callers.attempt(program, `reserving at table/${id}`, table.reserve(party, { holdMs }));
      if (failure === undefined) kept.push({ table: id, generation: table.generation, untilMs });
      if (failure === undefined) oracle.count("seats reserved");
      else if (failure.code === "SpotFull") oracle.count("reservations refused");
    };
    /** Closes every table, just as its members ask for the others. */
    const clear = (fleet: Fleet, program: Program): Promise<unknown> => {
      oracle.count("tables cleared");
      for (const diner of diners) void callers.post(program, diner, { acts: true }, { timeoutMs: 90_000 });
      const destroy = (room: Address): Promise<unknown> => {
        memberships.onDoomed(room);
        return callers.attempt(program, `the destruction of ${keyOf(room)}`, fleet.spot("table", room.id).destroy());
      };
      return Promise.all(rooms.map(destroy));
    };
    const checkSeats = (self: TableSelf): void => {
      if (!oracle.isExact || self.state.isClosing) return;
      const { size, freeSeats } = self.members;
      const held = kept.filter(
        ({ table, generation, untilMs }) =>
          table === self.id && generation === self.generation && untilMs > timeline.nowMs,
      );
      if (size + held.length + freeSeats > maxMembers)
        oracle.fail("sdk", `${keyOf(self)} has ${size} members, ${held.length} kept seats and ${freeSeats} free ones`);
    };

    return {
      objects: [...diners, ...rooms],
      start(durationMs) {
        for (let count = dice.integer(0, 3); count > 0; count--) callers.after(dice.between(0, durationMs), reserve);
        if (ending === "cleared") callers.after(dice.between(0.5, 1) * durationMs, clear);
      },
      serve(program) {
        const member = new TracedMember(program, "diner", () => ({}));
        member.outlastsClosing = (self) => ending === "when empty" && !isShy(self);
        const room = new TracedRoom<Table>(program, "table", () => ({ isClosing: false }));
        const dine = (self: MemberSelf): void => {
          if (dice.chance(0.3)) return member.leave(self);
          const ref = self.spot("table", dice.pick(rooms)!.id);
          if (isShy(self)) member.join(self, ref, self.id, { timeoutMs: joinMs });
          else member.join(self, ref, self.id, { timeoutMs: joinMs, orCreate: true, args: ref.id });
        };
        const diner = defineActor({
          ...member.options,
          ...member.hooks,
          type: "diner",
          handlers: {
            run: (self, errand: Errand) => member.run(self, errand, () => dine(self)),
            audit: (self) => member.auditMember(self),
          },
          onJoined(self, joined): void {
            member.hooks.onJoined(self, joined);
            if (isBarred(self, joined.spot)) oracle.fail("sdk", `${keyOf(self)} got in where it was refused`);
            const reply = joined.is(table) ? joined.reply : undefined;
            oracle.expect("sdk", `the reply to the join of ${keyOf(self)}`, reply, `${joined.spot.id} for ${self.id}`);
          },
          onJoinFailed(self, failed) {
            member.hooks.onJoinFailed(self, failed);
            if (failed.error.code === "Refused" && !isBarred(self, failed.spot))
              oracle.fail("sdk", `${keyOf(self)} was refused where it is welcome`);
          },
          onLeft(self, left): void {
            member.hooks.onLeft(self, left);
            if (table.mode === "SpotWide" && ending === "when empty" && left.reason === "closed" && oracle.isExact)
              oracle.fail("sdk", `${keyOf(self)} was let into ${keyOf(left.spot)}, which had decided to close`);
          },
        });
        const checkOpen = (self: TableSelf, hook: string): void => {
          if (self.state.isClosing && oracle.isExact) oracle.fail("sdk", `${keyOf(self)} ran ${hook} while closing`);
        };
        const table = defineSpot({
          ...room.options,
          type: "table",
          mode,
          members: () => [diner],
          maxMembers,
          handlers: {
            run: (self, errand: Errand): unknown => room.run(self, errand, () => checkSeats(self)),
            audit(self): unknown {
              const { size, freeSeats } = self.members;
              const isLeaking = !self.state.isClosing && size + freeSeats < maxMembers;
              return room.auditRoom(self, isLeaking ? "keeps a seat for nobody" : undefined);
            },
          },
          onCreate: (self, id: string) => oracle.expect("sdk", `the arguments of ${keyOf(self)}`, id, self.id),
          onJoin(self, candidate, name: string): string | false {
            room.turn(self);
            checkOpen(self, "onJoin");
            oracle.expect(
              "sdk",
              `the request of ${keyOf(candidate)}`,
              `diner/${name}`,
              `${candidate.type}/${candidate.id}`,
            );
            if (!isBarred(candidate, self)) return `${self.id} for ${name}`;
            return dice.chance(0.5) ? false : refuse("barred");
          },
          onJoined(self, joiner, name) {
            room.hooks.onJoined(self, joiner);
            checkOpen(self, "onJoined");
            if (oracle.isExact) oracle.expect("sdk", `the request that ${keyOf(self)} kept`, name, joiner.id);
            checkSeats(self);
          },
          onLeave(self, leaver, reason) {
            if (!room.hooks.onLeave(self, leaver, reason) || ending !== "when empty" || self.members.size > 0) return;
            oracle.count("tables closed when empty");
            self.state.isClosing = true;
            memberships.onClosing(self);
            self.destroy();
          },
        });
        return { actors: [diner], spots: [table] };
      },
    };
  },
};

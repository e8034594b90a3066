import { type ActorSelf, defineActor, defineEntrySpot, defineSpot, type SpotSelf } from "../../sdk/index.ts";
import { actors, type Errand, keyOf, spots } from "../errand.ts";
import { plainCarriage } from "../parts/policies.ts";
import { type Company, type MemberState, TracedMember, TracedRoom } from "../parts/rooms.ts";
import type { TracedState, TracedTimers } from "../parts/traced.ts";
import type { GameKind } from "./game.ts";

/** The value that a fighter and its arena both hold. */
interface Body {
  wounds: number;
  /** Names the stay in an arena during which it is shared. */
  visit: number;
}

interface Fighter {
  body: Body;
  joins: number;
  isInEntrySpot: boolean;
}

interface Arena {
  bodies: Map<string, Body>;
}

type FighterSelf = ActorSelf<TracedState & MemberState & Fighter, undefined, TracedTimers>;

/** A SpotWide match that reads, changes and calls its members, and shares a value with each. It has the Entry Spot too. */
export const arena: GameKind = {
  share: 0.2,
  reaches: ["shared values checked", "shared values checked after a crash", "calls to the room", "onLeft kicked"],
  setUp({ dice, oracle }) {
    const arenas = spots("arena", dice.integer(1, 2));
    /** By fighter: the wounds that it should have, those that a save has confirmed, and its stay if nobody has ended it. */
    const wounds = new Map<string, number>();
    const savedWounds = new Map<string, number>();
    const visits = new Map<string, number>();
    let lastVisit = 0;
    const checkWounds = (id: string, body: Body): void => {
      if (!oracle.isLossy) oracle.expect(2, `the wounds of fighter/${id}`, body.wounds, wounds.get(id) ?? 0);
    };

    return {
      objects: [...actors("fighter", dice.integer(2, 4)), ...arenas],
      serve(program) {
        // An adapter or a migration would split the shared value.
        const newFighter = (): Fighter => ({ body: { wounds: 0, visit: 0 }, joins: 0, isInEntrySpot: false });
        const member = new TracedMember(program, "fighter", newFighter, plainCarriage);
        const room = new TracedRoom<Arena>(program, "arena", () => ({ bodies: new Map() }), plainCarriage);

        const fight = (self: FighterSelf): void => {
          checkWounds(self.id, self.state.body);
          const place = self.memberOf(match);
          if (place !== undefined && dice.chance(0.6)) {
            oracle.count("calls to the room");
            oracle.expect("sdk", "the reply of memberOf().call", place.call("cheer", self.id), place.state.turn);
            return;
          }
          visits.delete(self.id);
          if (place !== undefined && dice.chance(0.5)) member.leave(self);
          else member.join(self, self.spot("arena", dice.pick(arenas)!.id), undefined, { orCreate: true });
        };
        const fighter = defineActor({
          ...member.options,
          ...member.hooks,
          type: "fighter",
          handlers: {
            run: (self, errand: Errand): unknown => member.run(self, errand, () => fight(self)),
            audit(self): unknown {
              checkWounds(self.id, self.state.body);
              const isAstray = oracle.isExact && self.state.isInEntrySpot === (self.currentSpot !== undefined);
              return member.auditMember(self, isAstray ? "was told otherwise by the Entry Spot" : undefined);
            },
            hurt(self, blow: { wounds: number }): Body {
              member.turn(self);
              self.state.body.wounds += blow.wounds;
              blow.wounds = 0;
              return self.state.body;
            },
            /** It follows a kick, from the same sender. */
            wave(self, joins: number): void {
              if (member.turn(self) && oracle.isExact && self.state.joins === joins && self.currentSpot !== undefined)
                oracle.fail("sdk", `currentSpot of ${keyOf(self)} hides that it has been kicked`);
            },
          },
          onJoined(self, joined) {
            member.hooks.onJoined(self, joined);
            self.state.joins++;
          },
          onRecover(self, recovery) {
            member.hooks.onRecover(self, recovery);
            if (program.connection?.isBroken !== false) return;
            if (self.state.body.wounds < (savedWounds.get(self.id) ?? 0) && !oracle.isLossy)
              oracle.fail(7, `${keyOf(self)} lost wounds that its room's save() had confirmed`);
            wounds.set(self.id, self.state.body.wounds);
          },
        });

        type ArenaSelf = SpotSelf<TracedState & Company & Arena, undefined, TracedTimers, typeof fighter>;
        const checkSharing = (self: ArenaSelf): void => {
          for (const { id, state } of self.members) {
            const held = self.state.bodies.get(id);
            // After a crash the two may come from different checkpoints, if the fighter had set out meanwhile.
            const isSameStay = held?.visit === visits.get(id) && state.body.visit === visits.get(id);
            if (oracle.isExact || (isSameStay && !oracle.isLossy)) {
              oracle.count(self.recovered ? "shared values checked after a crash" : "shared values checked");
              if (held !== state.body) oracle.fail(2, `${keyOf(self)} holds a copy of the body of fighter/${id}`);
            }
            self.state.bodies.set(id, state.body);
          }
        };
        const referee = async (self: ArenaSelf): Promise<void> => {
          checkSharing(self);
          const victim = self.members.get(dice.pick([...self.members])?.id ?? "nobody");
          if (victim === undefined) return;
          const { id, state } = victim;
          if (dice.chance(0.25)) {
            visits.delete(id);
            room.kick(self, victim);
            if (state.company.includes(keyOf(self))) void victim.send("wave", state.joins);
            return;
          }
          checkWounds(id, state.body);
          wounds.set(id, state.body.wounds + 1);
          if (dice.chance(0.5)) self.state.bodies.get(id)!.wounds++;
          else {
            const blow = { wounds: 1 };
            const isCopied = victim.call("hurt", blow) !== state.body && blow.wounds === 1;
            if (!isCopied) oracle.fail("sdk", "member.call shared its payload or its result");
          }
          checkWounds(id, state.body);
          if (!dice.chance(0.3)) return;
          const saved = state.body.wounds;
          await self.save();
          savedWounds.set(id, saved);
        };
        const match = defineSpot({
          ...room.options,
          type: "arena",
          members: [fighter],
          handlers: {
            run: (self, errand: Errand): unknown => room.run(self, errand, () => referee(self)),
            audit(self): unknown {
              checkSharing(self);
              return room.auditRoom(self);
            },
            cheer(self, id: string): number {
              room.turn(self);
              if (self.members.get(id) === undefined) oracle.fail("sdk", `${keyOf(self)} was called by a stranger`);
              return self.state.turn;
            },
          },
          onJoined(self, joiner) {
            const counts = room.hooks.onJoined(self, joiner);
            // It may have left again before its room has heard that it came.
            const body = self.members.get({ type: joiner.type, id: joiner.id })?.state.body;
            if (body === undefined) return;
            self.state.bodies.set(joiner.id, body);
            body.visit = ++lastVisit;
            if (counts) visits.set(joiner.id, lastVisit);
          },
          onLeave(self, leaver, reason) {
            room.hooks.onLeave(self, leaver, reason);
            // The fighter has taken a copy, so this must not reach it.
            const left = self.state.bodies.get(leaver.id);
            if (left !== undefined) left.wounds = -1;
            self.state.bodies.delete(leaver.id);
          },
        });

        const pass = (self: Pick<FighterSelf, "state" | "type" | "id">, isInEntrySpot: boolean): void => {
          if (oracle.isExact && self.state.isInEntrySpot === isInEntrySpot)
            oracle.fail("sdk", `the Entry Spot heard the same of ${keyOf(self)} twice`);
          self.state.isInEntrySpot = isInEntrySpot;
        };
        const entrySpot = defineEntrySpot({
          members: [fighter],
          onJoined(self) {
            oracle.expect("sdk", "the type that the Entry Spot heard of", self.type, fighter.type);
            pass(self, true);
          },
          onLeave: (self) => pass(self, false),
        });
        return { actors: [fighter], spots: [match, entrySpot] };
      },
    };
  },
};

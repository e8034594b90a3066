// Rooms that are listed, and Actors that look for one.
import { setTimeout as sleep } from "node:timers/promises";
import { defineActor, defineSpot, type Directory, type RoomQuery } from "../../sdk/index.ts";
import { closedLoop } from "../load/loop.ts";
import { nowMs, Stopwatch, type Timing } from "../load/time.ts";

export const venueSeats = 16;
const modes = ["brawl", "duel", "race", "siege"];
const ratings = 3_000;
const inFlight = 256;

interface Settings {
  readonly mode: string;
  readonly rating: number;
  readonly isOdd: boolean;
}

export const venue = defineSpot({
  type: "venue",
  maxMembers: venueSeats,
  state: (): Settings => ({ mode: "", rating: 0, isOdd: false }),
  listing: (state) => ({ ...state }),
  onCreate: (self, settings: Settings) => (self.state = settings),
});

export const seeker = defineActor({
  type: "seeker",
  state: () => ({ startedMs: 0, endedMs: 0, failure: "" }),
  handlers: {
    seek(self, { mode, rating }: Omit<Settings, "isOdd">): void {
      self.state = { startedMs: nowMs(), endedMs: 0, failure: "" };
      const where = { mode, rating: { min: rating - 300, max: rating + 300 } };
      self.joinOrCreate(venue, { where, args: { mode, rating, isOdd: false } });
    },
    outcome: (self) => self.state,
  },
  onJoined: (self) => (self.state.endedMs = nowMs()),
  onJoinFailed: (self, { error }) => (self.state.failure = error.message),
});

const queries = {
  usual: (number) => ({ where: { mode: modes[number % modes.length], locked: false }, orderBy: "-rating" }),
  // Each condition has many rooms, and no room meets both, so no sorted column helps.
  hardest: (number) => ({ where: { mode: modes[0], isOdd: true, rating: { min: -number } } }),
} satisfies Record<string, (number: number) => RoomQuery<typeof venue>>;

export interface VenuesApi {
  /** Makes the rooms with the numbers from `from` up to `to`. */
  openVenues(from: number, to: number): Promise<void>;
  listVenues(query: keyof typeof queries, callers: number, durationMs: number): Promise<Timing>;
  /** Times each of so many joins, one after the other, from the Actor's `joinOrCreate` to its `onJoined`. */
  matchInTurn(prefix: string, count: number): Promise<Timing>;
  /** So many Actors ask at once for a mode that has no room yet. Throws if they leave more than one room unfilled. */
  rush(mode: string, count: number): Promise<number>;
}

export function venuesOf(fleet: Directory): VenuesApi {
  const outcomeOf = async (id: string): Promise<{ startedMs: number; endedMs: number }> => {
    for (; ; await sleep(10)) {
      const outcome = await fleet.actor(seeker, id).request("outcome");
      if (outcome.failure !== "") throw new Error(`a match failed: ${outcome.failure}`);
      if (outcome.endedMs > 0) return outcome;
    }
  };
  return {
    async openVenues(from, to) {
      let next = from;
      const keepOpening = async (): Promise<void> => {
        for (let number = next++; number < to; number = next++) {
          const [mode, rating] = [modes[number % modes.length]!, (number * 7_919) % ratings];
          await fleet.spot(venue, String(number)).create({ mode, rating, isOdd: number % 2 === 1 });
        }
      };
      await Promise.all(Array.from({ length: inFlight }, keepOpening));
    },
    listVenues: (query, callers, durationMs) =>
      closedLoop(callers, durationMs, async (number) => {
        const { length } = await fleet.listRooms(venue, { ...queries[query](number), limit: 20 });
        if (length > 0 !== (query === "usual")) throw new Error(`the ${query} list had ${length} rooms`);
      }),
    async matchInTurn(prefix, count) {
      const stopwatch = new Stopwatch();
      for (let number = 0; number < count; number++) {
        const wanted = { mode: modes[number % modes.length]!, rating: (number * 613) % ratings };
        await fleet.actor(seeker, `${prefix}-${number}`).request("seek", wanted);
        await sleep(10);
        const { startedMs, endedMs } = await outcomeOf(`${prefix}-${number}`);
        stopwatch.record(endedMs - startedMs);
      }
      return stopwatch.read();
    },
    async rush(mode, count) {
      const crowd = Array.from({ length: count }, (_, number) => fleet.actor(seeker, `${mode}-${number}`));
      await Promise.all(crowd.map((each) => each.request("outcome")));
      const startedMs = nowMs();
      await Promise.all(crowd.map((each) => each.request("seek", { mode, rating: 0 })));
      let lastMs = startedMs;
      for (const { id } of crowd) lastMs = Math.max(lastMs, (await outcomeOf(id)).endedMs);
      const rooms = await fleet.listRooms(venue, { where: { mode }, limit: 1_000 });
      const seated = rooms.reduce((sum, { members }) => sum + Math.min(members, venueSeats), 0);
      if (seated !== count || rooms.length !== Math.ceil(count / venueSeats))
        throw new Error(`${seated} of ${count} Actors have a seat, in ${rooms.length} rooms`);
      return lastMs - startedMs;
    },
  };
}

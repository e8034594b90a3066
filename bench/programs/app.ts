// The app beside a sidecar: a host or a plain caller. Either can also put the fleet under load.
import { ledgerTypes } from "../../ledger/index.ts";
import { actorType } from "../../ledger/objects.ts";
import { connect, type Durability, serve } from "../../sdk/index.ts";
import { type CallerApi, callerOf } from "../load/caller.ts";
import { closedLoop } from "../load/loop.ts";
import type { TickLog } from "../load/ticks.ts";
import { nowMs, type Timing } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";
import { durability as chosen } from "./durability.ts";
import { type Rally, rally, striker, wall } from "./rally.ts";
import { inn, type Tour, tour, traveller } from "./tour.ts";
import { seeker, venue, type VenuesApi, venuesOf } from "./venues.ts";

export interface AppSettings {
  readonly name: string;
  readonly socket: string;
  readonly serves: boolean;
  readonly durability?: Durability | undefined;
}

export interface AppApi extends CallerApi, VenuesApi {
  /** Notes every tick of the ledger's objects from now on. */
  watchTicks(): void;
  /** Ends the noting. */
  ticks(): TickLog;
  /** Lists the ledger's Actors again and again, `pages` of `limit` each time, and checks that there are `expected`. */
  list(limit: number, pages: number, expected: number, durationMs: number): Promise<Timing>;
  rally(plan: Rally): Promise<number>;
  tour(plan: Tour): Promise<number>;
}

const { name, socket, serves, durability = chosen } = given<AppSettings>();
let ticks: Map<string, number[]> | undefined;

function noteTick(key: string): void {
  if (ticks === undefined) return;
  if (!ticks.has(key)) ticks.set(key, []);
  ticks.get(key)!.push(nowMs());
}

const ledger = ledgerTypes(name, noteTick, { durability });
const fleet = serves
  ? await serve({
      socket,
      actors: [...ledger.actors, traveller, striker, wall, seeker],
      spots: [...ledger.spots, inn, venue],
    })
  : await connect({ socket });

expose<AppApi>({
  ...callerOf((kind, type, id) => (kind === "actor" ? fleet.actor(type, id) : fleet.spot(type, id))),
  ...venuesOf(fleet),
  watchTicks: () => void (ticks = new Map()),
  ticks() {
    const log = ticks!;
    ticks = undefined;
    return log;
  },
  list: (limit, pages, expected, durationMs) =>
    closedLoop(1, durationMs, async () => {
      const ids = new Set<string>();
      let cursor: string | undefined;
      for (let page = 0; page === 0 || (page < pages && cursor !== undefined); page++) {
        const listed = await fleet.list(actorType, { cursor, limit });
        for (const { id } of listed.objects) ids.add(id);
        cursor = listed.cursor;
      }
      if (ids.size !== expected) throw new Error(`the listing had ${ids.size} Actors, and not ${expected}`);
    }),
  rally: (plan) => rally(fleet, plan),
  tour: (plan) => tour(fleet, plan),
});

// Actors that join one room after another as fast as they can. The ledger's joins are paced by its callers.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { type Padding, paddingFor } from "../../ledger/padding.ts";
import { type ActorSelf, defineActor, defineSpot, type Directory } from "../../sdk/index.ts";
import { nowMs } from "../load/time.ts";

export interface Tour {
  readonly prefix: string;
  readonly travellers: number;
  readonly rooms: number;
  readonly joinsEach: number;
  readonly stateBytes: number;
}

interface Journey {
  ahead: string[];
  padding?: Padding;
  endedMs?: number;
  failure?: string;
}

export const inn = defineSpot({
  type: "inn",
  state: () => ({ arrivals: 0 }),
  handlers: { arrivals: (self) => self.state.arrivals, host: (self) => self.hostId },
  onJoined: (self) => self.state.arrivals++,
});

function goOn(self: ActorSelf<Journey>): void {
  const next = self.state.ahead.shift();
  if (next === undefined) self.state.endedMs = nowMs();
  else self.join(self.spot(inn, next));
}

export const traveller = defineActor({
  type: "traveller",
  state: (): Journey => ({ ahead: [] }),
  handlers: {
    pack(self, { route, stateBytes }: { route: string[]; stateBytes: number }): void {
      self.state = { ahead: route, padding: paddingFor(self.id, stateBytes) };
    },
    depart: (self): void => goOn(self),
    endedMs({ state }): number | undefined {
      if (state.failure !== undefined) throw new Error(`a join failed: ${state.failure}`);
      return state.endedMs;
    },
    intact: (self, stateBytes: number): boolean =>
      isDeepStrictEqual(self.state.padding, paddingFor(self.id, stateBytes)),
  },
  onJoined: (self) => goOn(self),
  onJoinFailed: (self, { error }) => (self.state.failure = error.message),
});

/** Makes rooms until two hosts have `each`. Earlier tours leave the hosts uneven, and the emptier one gets the first. */
async function innsApart(fleet: Directory, prefix: string, each: number): Promise<[string[], string[]]> {
  const idsByHost = new Map<string, string[]>();
  for (let i = 0; i < 1_000; i++) {
    const room = fleet.spot(inn, `${prefix}-${i}`);
    await room.getOrCreate();
    const host = await room.request("host");
    idsByHost.set(host, [...(idsByHost.get(host) ?? []), room.id].slice(0, each));
    const [near, far] = idsByHost.values();
    if (near?.length === each && far?.length === each) return [near, far];
  }
  throw new Error("the rooms do not spread over two hosts");
}

/** Resolves with the joins a second. Throws unless the rooms saw every join and every state is intact. */
export async function tour(
  fleet: Directory,
  { prefix, travellers, rooms, joinsEach, stateBytes }: Tour,
): Promise<number> {
  const [near, far] = await innsApart(fleet, prefix, rooms / 2);
  const inns = [...near, ...far].map((id) => fleet.spot(inn, id));
  const party = Array.from({ length: travellers }, (_, i) => fleet.actor(traveller, `${prefix}-${i}`));
  // Each join but perhaps the first takes the Actor to the other host.
  const routeFrom = (first: number): string[] =>
    Array.from({ length: joinsEach }, (_, step) => {
      const side = (first + step) % 2 === 0 ? near : far;
      return side[Math.floor((first + step) / 2) % side.length]!;
    });
  await Promise.all(party.map((each, i) => each.request("pack", { route: routeFrom(i), stateBytes })));

  const startedMs = nowMs();
  await Promise.all(party.map((each) => each.request("depart")));
  let endedMs = startedMs;
  for (const each of party) {
    let ownEndMs: number | undefined;
    while ((ownEndMs = await each.request("endedMs")) === undefined) await sleep(50);
    endedMs = Math.max(endedMs, ownEndMs);
  }

  const joins = travellers * joinsEach;
  const intact = await Promise.all(party.map((each) => each.request("intact", stateBytes)));
  if (intact.includes(false)) throw new Error("a join changed an Actor's state");
  const seen = (await Promise.all(inns.map((each) => each.request("arrivals")))).reduce((sum, each) => sum + each);
  if (seen !== joins) throw new Error(`the rooms saw ${seen} of ${joins} joins`);
  return (1000 * joins) / (endedMs - startedMs);
}

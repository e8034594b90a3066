// Pairs of Actors that call each other. The ledger's Actors ask along a line, so each would wait for the next one's turn.
import { defineActor, type Directory } from "../../sdk/index.ts";
import { closedLoop } from "../load/loop.ts";

export interface Rally {
  readonly prefix: string;
  readonly how: "request" | "send";
  readonly pairs: number;
  readonly textLength: number;
  readonly durationMs: number;
}

/** So many that the request which starts a turn hardly counts. */
const callsPerTurn = 20;

export const wall = defineActor({
  type: "wall",
  state: () => ({ last: 0, inOrder: true }),
  handlers: {
    hit({ state }, { number, text }: { number: number; text: string }): string {
      state.inOrder &&= number === ++state.last;
      return text;
    },
    host: (self): string => self.hostId,
    tally: ({ state }): number => (state.inOrder ? state.last : -1),
  },
});

export const striker = defineActor({
  type: "striker",
  state: () => ({ last: 0 }),
  handlers: {
    async strike(self, { how, textLength, wallId }: Rally & { wallId: string }): Promise<void> {
      const text = "x".repeat(textLength);
      const own = self.actor(wall, wallId);
      for (let i = 0; i < callsPerTurn; i++) await own[how]("hit", { number: ++self.state.last, text });
    },
    host: (self): string => self.hostId,
    last: ({ state }): number => state.last,
  },
});

interface Pair {
  readonly id: string;
  readonly wallId: string;
}

/** Tries walls until one starts on another host than the striker. */
async function pairApart(fleet: Directory, id: string): Promise<Pair> {
  const host = await fleet.actor(striker, id).request("host");
  for (let tries = 0; tries < 100; tries++) {
    const wallId = `${id}-${tries}`;
    if ((await fleet.actor(wall, wallId).request("host")) !== host) return { id, wallId };
  }
  throw new Error(`every Actor starts on ${host}`);
}

/** Resolves with the calls a second. Throws unless each ran once and in order. */
export async function rally(fleet: Directory, plan: Rally): Promise<number> {
  const idle = await Promise.all(Array.from({ length: plan.pairs }, (_, i) => pairApart(fleet, `${plan.prefix}-${i}`)));
  const { perSecond } = await closedLoop(plan.pairs, plan.durationMs, async () => {
    const pair = idle.pop()!;
    await fleet.actor(striker, pair.id).request("strike", { ...plan, wallId: pair.wallId });
    idle.push(pair);
  });
  for (const { id, wallId } of idle) {
    const [made, run] = [
      await fleet.actor(striker, id).request("last"),
      await fleet.actor(wall, wallId).request("tally"),
    ];
    if (made !== run) throw new Error(`the calls of ${id} did not each run once and in order`);
  }
  return callsPerTurn * perSecond;
}

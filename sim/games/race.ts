import { z } from "zod";
import { sleep } from "../../common/clock.ts";
import { type ClientSession, SessionError } from "../../sdk/client/index.ts";
import { defineActor, defineEvents, payload } from "../../sdk/index.ts";
import type { GameKind } from "./game.ts";

const tickMs = 100;
const events = defineEvents({ lap: payload<number>() });

const racer = defineActor({
  type: "racer",
  state: () => ({ laps: 0, boosts: [] as number[] }),
  timers: { lap: (self): void => self.push(events.lap, ++self.state.laps) },
  handlers: {
    boost(self, number: number): number[] {
      self.state.boosts.push(number);
      return self.state.boosts;
    },
  },
  client: { calls: { boost: z.number() }, graceMs: 120_000 },
  onConnect: (self) => self.timers.set("lap", { everyMs: tickMs }),
  onSessionEnd: (self) => self.timers.clear("lap"),
  onRecover() {},
});

/** Real-time Actors, whose pushes a crash may undo and whose replies it may not. */
export const race: GameKind = {
  share: 0.08,
  hasClients: true,
  reaches: ["rewinds", "rewinds of at most a second", "races lost for want of a listener"],
  setUp({ dice, oracle, clients, delays, pods, timeline, slowestMs }) {
    const hasHostCrashed = (): boolean => pods.some(({ serves, isHarmed }) => serves && isHarmed);
    const fail = (rule: number, id: string, what: string): void =>
      void (oracle.isLossy || oracle.fail(rule, `racer/${id} ${what}`));

    const watchLaps = (session: ClientSession, id: string, listens: boolean): void => {
      let last = 0;
      let isRewound = false;
      session.on("lap", (value) => {
        const lap = value as number;
        if (!isRewound && lap !== last + 1) fail(4, id, `got lap ${lap} after lap ${last}, and was not told`);
        if (isRewound && !delays.hasSeen(0, "fault") && !("isolations" in oracle.counts)) {
          oracle.count("rewinds of at most a second");
          if ((last - lap + 1) * tickMs > 1_000 + 4 * slowestMs) fail(7, id, `went back from lap ${last} to ${lap}`);
        }
        [last, isRewound] = [lap, false];
      });
      if (!listens) return;
      session.onRewind((to) => {
        isRewound = true;
        oracle.count("rewinds");
        oracle.expect("sdk", "the Actor that went back", to, { type: "racer", id });
        if (!hasHostCrashed()) fail(4, id, "went back, and no host has crashed");
      });
    };

    const play = async (id: string, untilMs: number): Promise<void> => {
      const listens = dice.chance(0.8);
      const answered: number[] = [];
      let session: ClientSession | undefined;
      try {
        session = await clients.connect("race", id);
        watchLaps(session, id, listens);
        do {
          answered.push(answered.length + 1);
          const boosts = String(await session.actor("racer").request("boost", answered.length));
          if (boosts !== String(answered)) fail(7, id, `has the boosts ${boosts} after ${answered.length} answers`);
          await sleep(clients.process, dice.scale(10, 1_200));
        } while (timeline.nowMs < untilMs);
      } catch (caught) {
        if (!(caught instanceof SessionError)) throw caught;
        if (!listens && caught.code === "SessionLost" && hasHostCrashed())
          oracle.count("races lost for want of a listener");
        else fail(4, id, `lost its session as ${caught.code}: ${caught.message}`);
      }
      session?.close();
    };

    return {
      start(durationMs) {
        for (let id = dice.integer(1, 3); id > 0; id--)
          clients.after(dice.between(0, durationMs / 4), () => play(String(id), durationMs + 300));
      },
      serve: () => ({ actors: [racer], authenticate: (id) => ({ actors: [{ type: "racer", id: String(id) }] }) }),
    };
  },
};

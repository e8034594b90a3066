import { sleep } from "../../common/clock.ts";
import { type ClientSession, SessionError } from "../../sdk/client/index.ts";
import { type AnyActor, defineActor, defineEvents, payload } from "../../sdk/index.ts";
import { seal, sealed, type Sealed, unseal } from "../parts/seals.ts";
import type { Program } from "../world.ts";
import type { GameKind } from "./game.ts";

const tickMs = 100;
const events = defineEvents({ lap: payload<Sealed>() });

/** When a lap was run, and whether the store could have confirmed those before it. */
interface Lap {
  readonly atMs: number;
  readonly wasCalm: boolean;
}

/** Real-time Actors, whose pushes a crash may undo and whose replies it may not. */
export const race: GameKind = {
  share: 0.1,
  hasClients: true,
  wantsCrash: true,
  reaches: ["bytes checked", "rewinds", "laps taken back in calm", "races lost for want of a listener"],
  setUp(scene) {
    const { dice, oracle, clients, pods, timeline } = scene;
    const hasHostCrashed = (): boolean => pods.some(({ serves, isHarmed }) => serves && isHarmed);
    const fail = (rule: number, id: string, what: string): void => {
      if (!oracle.isLossy) oracle.fail(rule, `racer/${id} ${what}`);
    };

    const laps = new Map<string, Lap[]>();
    const checkLoss = (id: string, kept: number): void => {
      const lost = laps.get(id)?.splice(kept) ?? [];
      if (lost.at(-1)?.wasCalm !== true) return;
      oracle.count("laps taken back in calm");
      const lostMs = lost.at(-1)!.atMs - lost[0]!.atMs;
      if (lostMs > 1_000) fail(7, id, `went back by ${lostMs.toFixed()} ms`);
    };
    const racerOn = (program: Program): AnyActor => {
      const racer = defineActor({
        type: "racer",
        state: () => ({ laps: 0, boosts: [] as number[] }),
        timers: {
          lap(self): void {
            self.push(events.lap, seal(String(++self.state.laps)));
            if (program.connection?.isBroken !== false) return;
            const wasCalm = timeline.nowMs > scene.faultsLastUntilMs + 1_500 && !("isolations" in oracle.counts);
            laps.set(self.id, [...(laps.get(self.id) ?? []), { atMs: timeline.nowMs, wasCalm }]);
          },
        },
        handlers: {
          boost(self, number: Sealed): Sealed {
            self.state.boosts.push(Number(unseal(scene, number)));
            return seal(String(self.state.boosts));
          },
        },
        client: { calls: { boost: sealed }, graceMs: 120_000 },
        onConnect: (self) => self.timers.set("lap", { everyMs: tickMs }),
        onSessionEnd: (self) => self.timers.clear("lap"),
        onRecover: (self) => checkLoss(self.id, self.state.laps),
      });
      return racer;
    };

    const watchLaps = (session: ClientSession, id: string, listens: boolean): void => {
      let last = 0;
      let isRewound = false;
      session.on("lap", (value) => {
        const lap = Number(unseal(scene, value));
        if (!isRewound && lap !== last + 1) fail(4, id, `got lap ${lap} after lap ${last}, and was not told`);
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

    const watchWait = (session: ClientSession, request: Promise<unknown>): void => {
      const cancel = clients.process.after(50, () =>
        oracle.expect("sdk", "the wait that a client sees", Math.round(session.waitingMs), 50),
      );
      request.then(cancel, cancel);
    };

    const play = async (id: string, untilMs: number): Promise<void> => {
      const listens = dice.chance(0.7);
      const answered: number[] = [];
      let session: ClientSession | undefined;
      try {
        session = await clients.connect("race", id);
        watchLaps(session, id, listens);
        do {
          answered.push(answered.length + 1);
          const boosting = session.actor("racer").request("boost", seal(String(answered.length)));
          watchWait(session, boosting);
          const boosts = unseal(scene, await boosting);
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
      serve: (program) => ({
        actors: [racerOn(program)],
        authenticate: (id) => ({ actors: [{ type: "racer", id: String(id) }] }),
      }),
    };
  },
};

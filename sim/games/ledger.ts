import { SessionLoad, type SessionVerdict } from "../../ledger/sessions/load.ts";
import { sessionTypes } from "../../ledger/sessions/objects.ts";
import type { Scene } from "../scene.ts";
import type { GameKind } from "./game.ts";

/** Promise 4: clients that keep the ledger of sessions, while they hop between rooms that tick. */
export const ledger: GameKind = {
  share: 0.1,
  hasClients: true,
  reaches: ["resumes", "broadcasts", "sessions lost", "ledgers clean through a crash"],
  setUp: (scene) => ({
    serve: () => sessionTypes,
    start(durationMs) {
      const { dice, clients } = scene;
      const isRealTime = dice.chance(0.4);
      const load = new SessionLoad({
        connect: (id) => clients.connect("ledger", id),
        clock: clients.process,
        random: dice.random,
        rooms: 2,
        playersPerRoom: dice.integer(1, 2),
        tickMs: isRealTime ? 150 : 250,
        thinkMs: 80,
        hopChance: 0.15,
        patienceMs: 20_000,
      });
      clients.after(durationMs + 300, async () => judge(scene, await load.stop(), isRealTime));
    },
  }),
};

function judge({ oracle, pods }: Scene, verdict: SessionVerdict, isRealTime: boolean): void {
  const { violations, losses, ended, resumes, ticks } = verdict;
  const codes = Object.keys(ended);
  for (const [what, count] of Object.entries({ resumes, broadcasts: ticks, "sessions lost": ended["SessionLost"] }))
    oracle.counts[what] = (oracle.counts[what] ?? 0) + (count ?? 0);
  if (oracle.isLossy) return;
  // A gateway's crash excuses nothing.
  const hasCrashed = pods.some(({ serves, isHarmed }) => serves && isHarmed);
  // These clients do not listen for a room that goes back.
  const mayGoBack = hasCrashed && isRealTime;
  const mayFail = hasCrashed || "full stores" in oracle.counts;
  // A host that is waiting for its replacement takes no joins, for longer than these clients try.
  const unexcused = losses.filter(({ kind }) => kind !== "membership" && !(mayFail && kind === "failed"));
  const [fault] = mayGoBack ? violations : [...violations, ...unexcused];
  if (fault !== undefined) oracle.fail(4, `${fault.object}: ${fault.detail}`);
  if (codes.some((code) => !mayGoBack || code !== "SessionLost")) oracle.fail(4, `sessions ended as ${codes.join()}`);
  if (hasCrashed && !isRealTime) oracle.count("ledgers clean through a crash");
}

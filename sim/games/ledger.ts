import { SessionLoad, type SessionVerdict } from "../../ledger/sessions/load.ts";
import { sessionTypes } from "../../ledger/sessions/objects.ts";
import type { Scene } from "../scene.ts";
import type { GameKind } from "./game.ts";

/** Promise 4: clients that keep the ledger of sessions, while they hop between rooms that tick. */
export const ledger: GameKind = {
  share: 0.1,
  hasClients: true,
  reaches: ["resumes", "broadcasts", "sessions lost"],
  setUp: (scene) => ({
    serve: () => sessionTypes,
    start(durationMs) {
      const { dice, clients } = scene;
      const load = new SessionLoad({
        connect: (id) => clients.connect("ledger", id),
        clock: clients.process,
        random: dice.random,
        rooms: 2,
        playersPerRoom: dice.integer(1, 2),
        tickMs: 150,
        thinkMs: 80,
        hopChance: 0.15,
        patienceMs: 20_000,
      });
      clients.after(durationMs + 300, async () => judge(scene, await load.stop()));
    },
  }),
};

function judge({ oracle, pods }: Scene, { violations, losses, ended, resumes, ticks }: SessionVerdict): void {
  const codes = Object.keys(ended);
  for (const [what, count] of Object.entries({ resumes, broadcasts: ticks, "sessions lost": ended["SessionLost"] }))
    oracle.counts[what] = (oracle.counts[what] ?? 0) + (count ?? 0);
  if (oracle.isLossy) return;
  // A gateway's crash excuses nothing.
  const hasCrashed = pods.some(({ serves, isHarmed }) => serves && isHarmed);
  // A host that is waiting for its replacement takes no joins, for longer than these clients try.
  const [fault] = hasCrashed ? violations : [...violations, ...losses.filter(({ kind }) => kind !== "membership")];
  if (fault !== undefined) oracle.fail(4, `${fault.object}: ${fault.detail}`);
  if (codes.some((code) => !hasCrashed || code !== "SessionLost")) oracle.fail(4, `sessions ended as ${codes.join()}`);
}

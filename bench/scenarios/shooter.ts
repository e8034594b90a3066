import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { startBareArenas } from "../floors/index.ts";
import { versus } from "../goals.ts";
import { playersPerArena, tickHz, tickMs } from "../load/shooter-rules.ts";
import type { Play, ShootersApi } from "../load/shooters.ts";
import { nowMs } from "../load/time.ts";
import { sum } from "../results.ts";
import { startGame } from "../rig/systems.ts";
import type { Remote } from "../rig/worker.ts";
import { figure, type Scenario, type Trial } from "./scenario.ts";

const perCore = figure("Players for each core in the shooter", "");
const bytes = figure("Bytes that a shooter's client receives", "B/s");
const compactBytes = figure("A client's bytes, against Colyseus's most compact types", "B/s");
const inSight = figure("Entities in a player's sight", "");
const players = figure("Players at the highest load that was on time", "");
const updates = figure("Updates that a client got at that load", "/s");
const gap = figure("Time between two of them, p99", "ms");

const ladder = [3, 6, 12, 24];
/** Longer than a shot flies, so that the arenas are full. */
const warmUpMs = 1_800;
const watchMs = 2_400;
/** `--scale` leaves several ticks. */
const leastMs = 500;

type CpuMs = () => Promise<Map<string, number>>;

interface Rung extends Play {
  readonly players: number;
  /** By process. */
  readonly cores: ReadonlyMap<string, number>;
}

function isOnTime({ updatesPerSecond, gapP99Ms }: Play): boolean {
  return updatesPerSecond >= 0.95 * tickHz && gapP99Ms < 2 * tickMs;
}

async function play(trial: Trial, clients: Remote<ShootersApi>, arenas: number, cpuMs: CpuMs): Promise<Rung> {
  if (await clients.fill(arenas)) await sleep(Math.max(leastMs, trial.scaled(warmUpMs)));
  return trial.rig.measured(`${arenas} arenas`, async () => {
    const [before, startedMs] = [await cpuMs(), nowMs()];
    const seen = await clients.watch(Math.max(leastMs, trial.scaled(watchMs)));
    const [after, tookMs] = [await cpuMs(), nowMs() - startedMs];
    const cores = new Map([...after].map(([name, ms]) => [name, (ms - before.get(name)!) / tookMs]));
    return { ...seen, players: arenas * playersPerArena, cores };
  });
}

/** Doubles the load until ticks are late twice. If that is at the first, it gives all figures but the one for a core. */
async function climb(trial: Trial, clients: Remote<ShootersApi>, cpuMs: CpuMs): Promise<void> {
  const rungs: Rung[] = [];
  for (const arenas of new Set(ladder.map((count) => trial.scaled(count)))) {
    const tried = await play(trial, clients, arenas, cpuMs);
    rungs.push(isOnTime(tried) ? tried : await play(trial, clients, arenas, cpuMs));
    if (!isOnTime(rungs.at(-1)!)) break;
  }
  const first = rungs[0]!;
  const best = rungs.findLast(isOnTime) ?? first;
  const serverCores = sum([...best.cores].map(([name, cores]) => (name === "clients" ? 0 : cores)));
  if (isOnTime(best)) trial.record(perCore, best.players / serverCores);
  trial.record(bytes, first.bytesPerSecond);
  trial.record(inSight, first.inSight);
  trial.record(players, isOnTime(best) ? best.players : 0);
  trial.record(updates, best.updatesPerSecond);
  trial.record(gap, best.gapP99Ms);
  for (const [name, cores] of best.cores) {
    trial.record(figure(`CPU for one player's tick: ${name}`, "µs"), (1e6 * cores) / best.players / tickHz);
  }
}

async function startColyseus({ rig }: Trial, numbers: "floats" | "compact"): Promise<Remote<ShootersApi>> {
  const settings = { port: await freePort(), numbers };
  await rig.worker("host app", "peers/colyseus/shooter-host.ts", settings);
  return (await rig.worker<ShootersApi>("clients", "peers/colyseus/shooter-clients.ts", settings)).api;
}

export const shooter: Scenario = {
  name: "shooter",
  title: "A shooter at 30 Hz",
  contenders: {
    async handover(trial) {
      const { fleet, clients } = await startGame<ShootersApi>(trial.rig, "games-host", "shooter-clients");
      await climb(trial, clients, async () => trial.rig.cpuMs().set("Redis", (await fleet.redisUsage()).cpuMs));
    },
    bare: async (trial) => climb(trial, await startBareArenas(trial.rig), async () => trial.rig.cpuMs()),
    async colyseus(trial) {
      const cpuMs: CpuMs = async () => trial.rig.cpuMs();
      await climb(trial, await startColyseus(trial, "floats"), cpuMs);
      await trial.rig.clear();
      const compact = await play(trial, await startColyseus(trial, "compact"), trial.scaled(ladder[0]!), cpuMs);
      trial.record(compactBytes, compact.bytesPerSecond);
    },
  },
  goals: [
    versus(perCore, "colyseus", { atLeast: 2 }),
    versus(bytes, "colyseus", { atMost: 0.5 }),
    { ...versus(bytes, "colyseus", { atMost: 1 }, compactBytes), name: compactBytes.name },
  ],
  plotted: [perCore, bytes],
};

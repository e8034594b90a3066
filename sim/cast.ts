import { Dice } from "./dice.ts";
import type { Target } from "./errand.ts";
import { Faults } from "./faults.ts";
import type { Game, GameKind } from "./games/game.ts";
import { drawGames } from "./games/index.ts";
import { SimulatedPod } from "./pod.ts";
import { Scene } from "./scene.ts";
import type { Pod, Profile, Tracer } from "./world.ts";

/** All that a seed picks: the scene, its games, its pods and its faults. */
export class Cast extends Scene {
  readonly faults: Faults = new Faults(this);
  readonly games: ReadonlyMap<string, Game>;

  constructor(seed: number, tracer: Tracer | undefined) {
    const dice = new Dice(seed);
    const kinds = drawGames(dice);
    super(dice, drawProfile(dice, [...kinds.values()]), tracer);
    this.games = new Map(Array.from(kinds, ([name, kind]) => [name, kind.setUp(this)]));
  }

  get objects(): Target[] {
    return [...this.games.values()].flatMap(({ objects = [] }) => objects);
  }

  killApp(pod: Pod): void {
    this.faults.crash(pod, "app");
  }

  addPod(serves: boolean, version: string = "v1", revision: string = ""): Pod {
    const pod = new SimulatedPod(this, `${serves ? "host" : "caller"}${this.pods.length}`, version, revision, serves);
    this.pods.push(pod);
    return pod;
  }
}

function drawProfile(dice: Dice, kinds: readonly GameKind[]): Profile {
  const faults = dice.chance(0.85);
  const jamsForMs = Math.max(...kinds.map((kind) => kind.jamsForMs ?? 0));
  const crashes = faults && dice.chance(0.5);
  const rollsOut = kinds.some((kind) => kind.rollsOut);
  return {
    faults,
    crashes,
    lateCrash: crashes && kinds.some((kind) => kind.wantsCrash),
    probation: rollsOut || dice.chance(0.25),
    eras: faults && !rollsOut && dice.chance(0.25),
    quickTakeover: dice.chance(0.4),
    fullStore: faults && dice.chance(0.1),
    parking: dice.chance(0.5),
    periodic: dice.chance(0.12),
    tightLimits: dice.chance(0.4) || jamsForMs > 0,
    jamsForMs,
    fillsHosts: kinds.some((kind) => kind.fillsHosts),
    sessions: kinds.some((kind) => kind.hasClients),
  };
}

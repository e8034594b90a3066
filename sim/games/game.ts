import type { Fleet, HostOptions } from "../../sdk/index.ts";
import type { Target } from "../errand.ts";
import type { HostProgram, Scene } from "../scene.ts";
import type { Pod } from "../world.ts";

/** One game in one run. */
export interface Game {
  /** Its objects of [traced](../parts/traced.ts) types. Callers and other games send them errands, and each is audited. */
  readonly objects?: readonly Target[];
  /** What a host serves for it. */
  serve(program: HostProgram): HostOptions;
  /** A sidecar has started, and its app has yet to connect. */
  onSidecar?(pod: Pod): void;
  /** Plans what its callers and clients do while the faults strike. */
  start?(durationMs: number): void;
  /** Once the faults have stopped: what is not yet as it should be. It is asked until there is nothing. */
  audit?(fleet: Fleet): Promise<string | undefined>;
}

export interface GameKind {
  /** The share of seeds that play it. */
  readonly share: number;
  /** Situations that it counts, each of which CI's seeds have to reach. */
  readonly reaches: readonly string[];
  /** Its callers are also gateways. */
  readonly hasClients?: boolean;
  /** It is about crashes, so a run that allows them has one more. */
  readonly wantsCrash?: boolean;
  /** It rolls releases out, so the run has probation, and a store that forgets nothing. */
  readonly rollsOut?: boolean;
  /** It limits whole hosts, so no other game plays beside it. */
  readonly fillsHosts?: boolean;
  /** It has turns that outlast a grace period and mailboxes that fill, for this long. No host is replaced meanwhile. */
  readonly jamsForMs?: number;
  setUp(scene: Scene): Game;
}

/** What one host serves for several games. A client's credentials name the game that logs it in. */
export function serveAll(games: ReadonlyMap<string, Game>, program: HostProgram): HostOptions {
  const served = new Map(Array.from(games, ([name, game]) => [name, game.serve(program)]));
  const all = [...served.values()];
  const authenticate: HostOptions["authenticate"] = (credentials, request) => {
    const { game, user } = credentials as { game: string; user: unknown };
    return served.get(game)!.authenticate!(user, request);
  };
  const actors = all.flatMap((each) => each.actors ?? []);
  const spots = all.flatMap((each) => each.spots ?? []);
  const names = [...actors, ...spots].map((each) => (each.kind === "entry" ? "the Entry Spot" : each.type));
  if (new Set(names).size < names.length) throw new Error(`two games define the same type: ${names.join()}`);
  return {
    ...(Object.assign({}, ...all) as HostOptions),
    actors,
    spots,
    authenticate: all.some((each) => each.authenticate) ? authenticate : undefined,
  };
}

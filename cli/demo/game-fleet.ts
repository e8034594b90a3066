// The games import the SDK by the package's name, and `serve` has to come from the same copy.
import { connect, type Fleet, type Host, type HostOptions, serve } from "handover";
import { sleep, systemClock } from "../../common/clock.ts";
import { messageOf } from "../../common/error.ts";
import { arena, arenaGame, bot } from "../../examples/arena/game.ts";
import { game, ticTacToe } from "../../examples/tic-tac-toe/game.ts";
import type { FleetView } from "../../examples/web/fleet-view.ts";
import type { RunningSidecar } from "../../sidecar/edge/index.ts";
import { problemLog } from "../dev/say.ts";
import type { LocalFleet } from "../local-fleet.ts";

interface GameHost {
  readonly app: Host;
  readonly sidecar: RunningSidecar;
  readonly replica: string;
}

const replicas = ["a", "b", "c"];
const arenas = 24;
const bots = ["Vega", "Rigel", "Mira", "Altair"];
/** The pause between the steps of a roll, so that a person can follow them. */
const beatMs = 800;

const bothGames: HostOptions = {
  actors: [...arenaGame.actors, ...ticTacToe.actors],
  spots: [...arenaGame.spots, ...ticTacToe.spots],
  authenticate: (page) => (page === "arena" ? arenaGame : ticTacToe).authenticate(),
};

/** Hosts of the example games, which can be rolled as a Deployment would do it, or killed. */
export class GameFleet {
  readonly #fleet: LocalFleet;
  readonly #caller: Fleet;
  readonly #hosts = new Set<GameHost>();
  #version = 1;
  #activity: FleetView["activity"] = "none";
  #news = "";

  /** `socket` belongs to a sidecar that outlives the hosts. */
  static async start(fleet: LocalFleet, socket: string): Promise<GameFleet> {
    const caller = await connect({ socket, log: problemLog });
    const games = new GameFleet(fleet, caller);
    for (const replica of replicas) await games.#start(replica);
    for (let number = 1; number <= arenas; number++) {
      const id = `arena-${number}`;
      await Promise.all(bots.map((name) => caller.actor(bot, `${name}-${number}`).request("enter", { id, name })));
    }
    games.#news = `${arenas} arenas are running, each at 30 ticks a second.`;
    return games;
  }

  private constructor(fleet: LocalFleet, caller: Fleet) {
    this.#fleet = fleet;
    this.#caller = caller;
  }

  async view(): Promise<FleetView> {
    const pages = await Promise.all([arena, game].map((type) => this.#caller.list(type)));
    const rooms = pages.flatMap(({ objects }) => objects);
    const hosts = [...this.#hosts].map(({ app: { hostId, appVersion, state }, replica }) => {
      const held = rooms.filter((room) => room.hostId === hostId).map(({ id }) => id);
      return { id: hostId, version: appVersion, replica, state, rooms: held };
    });
    return { hosts, version: `v${this.#version}`, activity: this.#activity, news: this.#news };
  }

  roll(): void {
    this.#begin("roll", () => this.#replaceAll());
  }

  /** Kills the host of this id, or else the oldest, and starts another in its place. */
  kill(hostId: string | null): void {
    const hosts = [...this.#hosts];
    this.#begin("crash", () => this.#crash(hosts.find(({ app }) => app.hostId === hostId) ?? hosts[0]!));
  }

  /** Does nothing while another activity is under way. */
  #begin(activity: "roll" | "crash", run: () => Promise<void>): void {
    if (this.#activity !== "none") return;
    this.#activity = activity;
    void run()
      .catch((caught: unknown) => (this.#news = `The ${activity} has stopped: ${messageOf(caught)}`))
      .finally(() => (this.#activity = "none"));
  }

  async #crash(victim: GameHost): Promise<void> {
    const { hostId } = victim.app;
    const { spots } = victim.sidecar.admin.status();
    this.#hosts.delete(victim);
    await this.#fleet.kill(victim);
    this.#news = `${hostId} was killed with ${spots} rooms on it, and saved nothing first.`;
    await sleep(systemClock, 2 * beatMs);
    await this.#start(victim.replica);
    this.#news = `${hostId} has started again, empty. Its rooms went on from the store.`;
  }

  async #replaceAll(): Promise<void> {
    const targetVersion = `v${++this.#version}`;
    let longestMs = 0;
    for (const old of Array.from(this.#hosts)) {
      const fresh = await this.#start(old.replica);
      this.#news = `${fresh.app.hostId} is serving.`;
      await sleep(systemClock, beatMs);
      const { moved, remaining, reason, elapsedMs, pauseMaxMs } = await old.sidecar.admin.relocate({ targetVersion });
      if (remaining > 0) throw new Error(`${old.app.hostId} is blocked by ${reason}`);
      longestMs = Math.max(longestMs, pauseMaxMs);
      this.#news = `${old.app.hostId} handed over ${moved} units in ${Math.round(elapsedMs)} ms.`;
      await sleep(systemClock, 1.5 * beatMs);
      await old.app.shutdown();
      await this.#fleet.remove(old.sidecar);
      this.#hosts.delete(old);
    }
    this.#news = `Every host runs ${targetVersion}. The longest that a room stood still was ${Math.round(longestMs)} ms.`;
  }

  async #start(replica: string): Promise<GameHost> {
    const version = `v${this.#version}`;
    const { sidecar, socket, log } = await this.#fleet.sidecar(`${version}-${replica}`, version);
    const host = { app: await serve({ ...bothGames, socket, log }), sidecar, replica };
    this.#hosts.add(host);
    return host;
  }
}

import { type Random, sleep } from "../../common/clock.ts";
import { HandoverError, messageOf } from "../../common/error.ts";
import { keyOf } from "../../common/key.ts";
import { type Log, silentLog } from "../../common/log.ts";
import { Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Sidecar } from "../../sidecar/sidecar.ts";
import type { Address, Directory } from "../api/calls.ts";
import type { Host, HostOptions } from "../api/host.ts";
import type { ClientSession, Game } from "../client/types.ts";
import type { Activity } from "../app.ts";
import { ignore } from "../link/calls.ts";
import { hostOptions } from "../core/catalogue.ts";
import { checkOptions } from "../link/payload.ts";
import { AppLoader, type AppModule } from "./app-module.ts";
import { Driver } from "./driver.ts";
import { TestGateways, type TestSessionOptions } from "./gateways.ts";
import { Network } from "./network.ts";
import { seededRandom } from "./seeded-random.ts";

export interface TestHostOptions extends HostOptions {
  /** The module that exports what the host serves. Each host gets a copy of its own, with its own module variables. */
  readonly app?: AppModule;
  /** "1" unless given. */
  readonly appVersion?: string;
}

export interface TestFleetOptions extends TestHostOptions {
  /** How many hosts to start, as "host-1", "host-2" and so on. 2 unless given. */
  readonly hosts?: number;
  /** Moves an object after each message and tick. A pinned one stays, and a self-timed one moves at its safe points. */
  readonly moveAfterEveryTurn?: boolean;
  /** Decides placement, generated ids and latency. 1 unless given. */
  readonly seed?: number;
  /** Each hop takes a random time up to this, which varies the order of events. 0 unless given. */
  readonly latencyMs?: number;
  /** Takes the hosts' logs. Without it, an error that an app logs is thrown by the next method of the fleet that waits. */
  readonly log?: Log;
}

const testHostOptions: readonly (keyof TestHostOptions)[] = [...hostOptions, "app", "appVersion"];
const fleetOptions: readonly (keyof TestFleetOptions)[] = ["hosts", "moveAfterEveryTurn", "seed", "latencyMs", "log"];
const pollMs = 5;

/** Starts a whole fleet within this process, on a fake clock. */
export async function startTestFleet(options: TestFleetOptions): Promise<TestFleet> {
  checkOptions("startTestFleet()", options, [...testHostOptions, ...fleetOptions]);
  const fleet = new TestFleet(options);
  for (let count = 0; count < (options.hosts ?? 2); count++) await fleet.addHost();
  return fleet;
}

/** Its `actor`, `spot`, `create`, `list` and `listRooms` call from outside every host. */
export class TestFleet implements Directory, AsyncDisposable {
  readonly actor: Directory["actor"];
  readonly spot: Directory["spot"];
  readonly create: Directory["create"];
  readonly list: Directory["list"];
  readonly listRooms: Directory["listRooms"];
  /** For adding gateways and breaking connections. */
  readonly gateways: TestGateways;

  readonly #options: TestFleetOptions;
  readonly #random: Random;
  readonly #driver = new Driver(() => this.#activity());
  readonly #network: Network;
  readonly #served = new Map<string, TestHostOptions>();
  readonly #loader = new AppLoader();
  readonly #forcedMoves = new Set<Promise<void>>();
  #errors: Error[] = [];
  /** When the `settle` that is under way began. */
  #settlingSince = Infinity;

  constructor(options: TestFleetOptions) {
    const {
      seed = 1,
      latencyMs = 0,
      log = { ...silentLog, error: (fields, message) => this.#remember(fields, message) },
    } = options;
    this.#options = options;
    this.#random = seededRandom(seed);
    const delayMs = (): number => latencyMs * this.#random();
    this.#network = new Network({
      clock: this.#driver.clock,
      random: this.#random,
      log,
      sidecarLog: options.log ?? silentLog,
      delayMs,
    });
    this.gateways = new TestGateways(this.#network, this.#driver);
    const { host } = this.#network.startApp(this.#network.startSidecar("caller", ""), {});
    this.actor = host.actor.bind(host);
    this.spot = host.spot.bind(host);
    this.create = host.create.bind(host);
    this.list = host.list.bind(host);
    this.listRooms = host.listRooms.bind(host);
  }

  /** The fake clock, in milliseconds. */
  now(): number {
    return this.#driver.clock.now();
  }

  /** The hosts that have not stopped, each as `serve` would have returned it. */
  get hosts(): Host[] {
    return [...this.#served.keys()]
      .filter((hostId) => this.#network.apps.has(hostId))
      .map((hostId) => this.#host(hostId))
      .filter(({ state }) => state !== "Stopped");
  }

  /** Starts one more host. What `options` leaves out is as the fleet's. */
  async addHost(options: TestHostOptions = {}): Promise<Host> {
    checkOptions("addHost()", options, testHostOptions);
    const served = { ...this.#options, ...options };
    const hostId = `host-${this.#served.size + 1}`;
    this.#served.set(hostId, served);
    return this.#serve(this.#network.startSidecar(hostId, served.appVersion ?? "1"), served);
  }

  /** Logs a real client in through a real gateway, which it starts if there is none. */
  connect<Of extends Game = Game>(options: TestSessionOptions = {}): Promise<ClientSession<Of>> {
    return this.gateways.connect<Of>(options);
  }

  /** Throws NotFound for an object that is parked or does not exist. */
  hostOf({ type, id }: Address): Host {
    const owner = this.#network.store.locate(keyOf(type, id))?.owner;
    for (const [hostId, sidecar] of this.#network.sidecars) {
      if (owner && sidecar.serving?.id === owner) return this.#host(hostId);
    }
    throw new HandoverError("NotFound", `${type}/${id} is on no host`);
  }

  /** Runs all that can happen without time passing, such as sends and the joins that they began. */
  async settle(): Promise<void> {
    await this.#driver.idle();
    while (this.#forcedMoves.size > 0) {
      this.#settlingSince = Math.min(this.#settlingSince, this.now());
      await Promise.all(this.#forcedMoves);
      await this.#driver.idle();
    }
    this.#settlingSince = Infinity;
    this.#throwErrors();
  }

  async advance(byMs: number): Promise<void> {
    await this.#driver.advance(byMs);
    await this.settle();
  }

  /** Lets time pass until `condition` holds, and throws if it does not within `timeoutMs` of the fake clock. */
  async until(condition: () => boolean | Promise<boolean>, timeoutMs: number = 60_000): Promise<void> {
    const deadline = this.now() + timeoutMs;
    for (await this.settle(); !(await condition()); await this.settle()) {
      if (this.now() >= deadline) throw new HandoverError("DeadlineExceeded", `it never held: ${String(condition)}`);
      await this.#driver.wait(sleep(this.#driver.clock, pollMs));
    }
  }

  /** Moves an object, with the rest of its unit, to `target` or any other host. Throws if it stays. */
  async move(object: Address, target?: Host): Promise<Host> {
    await this.settle();
    const source = this.hostOf(object);
    const to = target ?? this.#otherThan(source.hostId);
    if (to === undefined) throw new HandoverError("TargetUnavailable", "no other host is serving");
    if (to.hostId === source.hostId) {
      throw new HandoverError("InvalidArgument", `${object.type}/${object.id} is already on ${to.hostId}`);
    }
    const result = await this.#move(source.hostId, keyOf(object.type, object.id), to.hostId, 30_000);
    await this.settle();
    if (result?.outcome === Outcome.RELOCATED) return to;
    throw new HandoverError("RelocationFailed", `${result?.reason}: ${result?.detail}`);
  }

  /** Kills an app, or the app that holds an object, and starts it again. Its objects come back from their checkpoints. */
  async crash(victim: Host | Address): Promise<Host> {
    const { hostId } = "hostId" in victim ? victim : this.hostOf(victim);
    const sidecar = this.#sidecar(hostId);
    this.#network.apps.get(hostId)?.kill();
    await this.until(() => sidecar.serving === undefined);
    return this.#serve(sidecar, this.#served.get(hostId) ?? {});
  }

  /** What SIGTERM does: the host moves or parks everything, and stops. */
  async terminate(host: Host): Promise<void> {
    this.#network.apps.get(host.hostId)?.terminate();
    await this.#driver.wait(host.stopped);
    await this.settle();
  }

  async close(): Promise<void> {
    for (const app of this.#network.apps.values()) app.checkStates();
    this.gateways.close();
    await this.#driver.wait(this.#network.close());
    this.#driver.stop();
    await this.#loader.close();
    this.#throwErrors();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #serve(sidecar: Sidecar, options: TestHostOptions): Promise<Host> {
    const loaded = options.app === undefined ? undefined : await this.#loader.load(options.app);
    const { hostId } = sidecar.settings;
    const betweenTurns = this.#options.moveAfterEveryTurn ? (key: string) => this.#forceMove(hostId, key) : undefined;
    const app = this.#network.startApp(sidecar, { ...loaded, ...options }, betweenTurns);
    await this.#driver.wait(
      Promise.all([app.ready, this.#network.apps.get("caller")?.ready]).then(() => this.#network.spreadNews()),
    );
    await this.settle();
    return app.host;
  }

  #forceMove(hostId: string, key: string): Promise<void> | undefined {
    // With latency a move takes time, in which timers tick, and moving after those too would never settle.
    if (this.now() > this.#settlingSince) return undefined;
    const target = this.#otherThan(hostId);
    if (target === undefined) return undefined;
    // A join or a drain may take the unit first. State that cannot move is reported by the host that holds it.
    const move: Promise<void> = this.#move(hostId, key, target.hostId, 1_000)
      .catch(ignore)
      .then(() => void this.#forcedMoves.delete(move));
    this.#forcedMoves.add(move);
    return move;
  }

  async #move(
    hostId: string,
    key: string,
    targetHost: string,
    timeoutMs: number,
  ): Promise<RelocateResponse | undefined> {
    return (await this.#driver.wait(this.#sidecar(hostId).admin.move({ keys: [key], targetHost, timeoutMs }))).result;
  }

  #otherThan(hostId: string): Host | undefined {
    const others = this.hosts.filter((host) => host.hostId !== hostId && host.state === "Serving");
    return others[Math.floor(this.#random() * others.length)];
  }

  #host(hostId: string): Host {
    return this.#network.apps.get(hostId)!.host;
  }

  #sidecar(hostId: string): Sidecar {
    return this.#network.sidecars.get(hostId)!;
  }

  #activity(): Activity {
    const all = [...this.#network.apps.values()].map((app) => app.activity());
    const waiting = this.gateways.isWaiting || all.some((activity) => activity.waiting);
    return { waiting, working: all.some(({ working }) => working) };
  }

  #remember({ err, ...fields }: Record<string, unknown>, message: string): void {
    this.#errors.push(new Error(`${message}: ${messageOf(err)} ${JSON.stringify(fields)}`, { cause: err }));
  }

  #throwErrors(): void {
    const [first] = this.#errors.splice(0);
    if (first !== undefined) throw first;
  }
}

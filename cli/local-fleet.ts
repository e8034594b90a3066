import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { systemClock } from "../common/clock.ts";
import { type Log, silentLog } from "../common/log.ts";
import { connect, type Fleet, type Host, type HostOptions, serve } from "../sdk/index.ts";
import { type RunningSidecar, startSidecar } from "../sidecar/edge/index.ts";
import { defaultTimings, localPolicy } from "../sidecar/settings.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";

export interface LocalSidecar {
  readonly sidecar: RunningSidecar;
  readonly socket: string;
  /** For its app. It falls silent when the host is killed. */
  readonly log: Log;
}

/** Where a sidecar listens: anywhere that is free, unless given. */
interface Places {
  readonly socket?: string;
  readonly listen?: string;
}

export interface LocalHost {
  readonly app: Host;
  readonly sidecar: RunningSidecar;
}

/** An app that stands at a breakpoint keeps its objects. */
const timings = { ...defaultTimings, hangLimitMs: Infinity };

/** A fleet within this process: real unix sockets, real TCP on loopback, and one in-memory store. */
export class LocalFleet {
  readonly #store = new MemoryStore(systemClock, Math.random);
  readonly #folder = mkdtempSync(join(tmpdir(), "handover-"));
  readonly #sidecars = new Map<RunningSidecar, Log>();
  readonly #apps: Fleet[] = [];
  readonly #log: Log;
  readonly #removeFolder = (): void => rmSync(this.#folder, { recursive: true, force: true });

  constructor(log: Log) {
    this.#log = log;
    process.once("exit", this.#removeFolder);
  }

  async host(hostId: string, appVersion: string, types: HostOptions): Promise<LocalHost> {
    const { sidecar, socket, log } = await this.sidecar(hostId, appVersion);
    const app = await serve({ ...types, socket, log });
    this.#apps.push(app);
    return { app, sidecar };
  }

  /** A plain caller, with a sidecar of its own. */
  async caller(hostId: string): Promise<Fleet> {
    const { socket } = await this.sidecar(hostId);
    const fleet = await connect({ socket, log: this.#log });
    this.#apps.push(fleet);
    return fleet;
  }

  async close(): Promise<void> {
    await Promise.all(this.#apps.map((app) => app.close()));
    await Promise.all([...this.#sidecars.keys()].map((sidecar) => sidecar.close()));
    process.off("exit", this.#removeFolder);
    this.#removeFolder();
  }

  /** For an app that the caller starts. */
  async sidecar(hostId: string, appVersion?: string, places: Places = {}): Promise<LocalSidecar> {
    const { socket = join(this.#folder, `${hostId}.sock`), listen = "127.0.0.1:0" } = places;
    const log = { ...this.#log };
    const options = {
      listen,
      socket,
      store: this.#store,
      log,
      hostId,
      appVersion,
      timings,
      policy: localPolicy,
    };
    const sidecar = await startSidecar(options);
    this.#sidecars.set(sidecar, log);
    return { sidecar, socket, log };
  }

  async remove(sidecar: RunningSidecar): Promise<void> {
    await sidecar.close();
    this.#sidecars.delete(sidecar);
  }

  /** The fleet sees what it would after `kill -9` of the app: nothing is moved, parked or saved first. */
  async kill({ app, sidecar }: LocalHost): Promise<void> {
    Object.assign(this.#sidecars.get(sidecar) ?? {}, silentLog);
    await this.remove(sidecar);
    // The app has dropped its objects along with its sidecar, and would now dial for ever.
    await app.close();
  }
}

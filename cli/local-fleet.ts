import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { systemClock } from "../common/clock.ts";
import type { Log } from "../common/log.ts";
import { connect, type Fleet, type Host, type HostOptions, serve } from "../sdk/index.ts";
import { type RunningSidecar, startSidecar } from "../sidecar/edge/index.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";

export interface LocalSidecar {
  readonly sidecar: RunningSidecar;
  readonly socket: string;
}

export interface LocalHost {
  readonly app: Host;
  readonly sidecar: RunningSidecar;
}

/** A fleet within this process: real unix sockets, real TCP on loopback, and one in-memory store. */
export class LocalFleet {
  readonly #store = new MemoryStore(systemClock, Math.random);
  readonly #folder = mkdtempSync(join(tmpdir(), "handover-"));
  readonly #sidecars = new Set<RunningSidecar>();
  readonly #apps: Fleet[] = [];
  readonly #log: Log;
  readonly #removeFolder = (): void => rmSync(this.#folder, { recursive: true, force: true });

  constructor(log: Log) {
    this.#log = log;
    process.once("exit", this.#removeFolder);
  }

  async host(hostId: string, appVersion: string, types: HostOptions): Promise<LocalHost> {
    const { sidecar, socket } = await this.sidecar(hostId, appVersion);
    const app = await serve({ ...types, socket, log: this.#log });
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
    await Promise.all([...this.#sidecars].map((sidecar) => sidecar.close()));
    process.off("exit", this.#removeFolder);
    this.#removeFolder();
  }

  /** For an app that the caller starts. */
  async sidecar(hostId: string, appVersion?: string, socket?: string): Promise<LocalSidecar> {
    socket ??= join(this.#folder, `${hostId}.sock`);
    const options = { listen: "127.0.0.1:0", socket, store: this.#store, log: this.#log, hostId, appVersion };
    const sidecar = await startSidecar(options);
    this.#sidecars.add(sidecar);
    return { sidecar, socket };
  }

  async remove(sidecar: RunningSidecar): Promise<void> {
    await sidecar.close();
    this.#sidecars.delete(sidecar);
  }
}

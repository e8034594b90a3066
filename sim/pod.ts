import type { Wire } from "../common/wire.ts";
import { callerOf } from "../gateway/fixtures/caller.ts";
import { Gateway } from "../gateway/gateway.ts";
import { defaultSettings } from "../gateway/settings.ts";
import type { AppBatch, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import { startApp } from "../sdk/app.ts";
import type { HostOptions } from "../sdk/index.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { localPolicy } from "../sidecar/settings.ts";
import { Sidecar } from "../sidecar/sidecar.ts";
import type { Faults } from "./faults.ts";
import { flakyStore } from "./flaky-store.ts";
import { type Game, serveAll } from "./games/game.ts";
import { checkingInspections } from "./inspections.ts";
import { logOf, longTurnMs } from "./logs.ts";
import { Cable } from "./network.ts";
import type { HostProgram, Scene } from "./scene.ts";
import { Process } from "./timeline.ts";
import { fleetPolicy, gracePeriodMs, type Pod, type Program, quickSilenceMs, timings } from "./world.ts";

type Needs = Scene & { readonly faults: Faults; readonly games: ReadonlyMap<string, Game> };

/** Runs the real sidecar, and beside it the real SDK or gateway. */
export class SimulatedPod implements Pod {
  readonly name: string;
  readonly version: string;
  readonly revision: string;
  readonly serves: boolean;
  sidecar!: Sidecar;
  sidecarProcess!: Process;
  program!: Program;
  isLeaving = false;
  isGone = false;
  isHarmed = false;
  meshCutUntilMs = 0;
  storeCutUntilMs = 0;
  private readonly world: Needs;
  private readonly rate: number;

  constructor(world: Needs, name: string, version: string, revision: string, serves: boolean) {
    this.world = world;
    this.name = name;
    this.version = version;
    this.revision = revision;
    this.serves = serves;
    // The lease's margin is a tenth, and covers the difference between any two of these.
    this.rate = world.dice.between(0.97, 1.03);
    this.startSidecar();
    this.startApp();
  }

  startSidecar(): void {
    const { world, name } = this;
    const process = (this.sidecarProcess = this.newProcess("sidecar"));
    const ownTimings = world.profile.quickTakeover ? { ...timings, silenceMs: quickSilenceMs } : timings;
    this.sidecar = new Sidecar(
      {
        fleet: "sim",
        hostId: name,
        address: name,
        appVersion: this.version,
        gracePeriodMs,
        timings: ownTimings,
        revision: this.revision,
        policy: world.profile.probation ? fleetPolicy : localPolicy,
      },
      {
        clock: process,
        random: world.dice.random,
        log: logOf(world, this, process),
        store: flakyStore(world, this, process),
        dial: (address, incoming) => this.dial(process, address, incoming),
      },
    );
    for (const game of world.games.values()) game.onSidecar?.(this);
  }

  startApp(): void {
    const { world } = this;
    const process = this.newProcess("app");
    const program = { pod: this as Pod, process, scene: world as Scene } as {
      -readonly [Field in keyof HostProgram]: HostProgram[Field];
    };
    const connect = (incoming: Wire<SidecarBatch>): Wire<AppBatch> => {
      const { sidecar, sidecarProcess } = this;
      if (!sidecarProcess.isAlive) return world.refuse(process, incoming);
      const accept = (app: Wire<SidecarBatch>): Wire<AppBatch> =>
        world.traced(`${process.name} → sidecar`, sidecar.acceptApp(app));
      const path = { delayMs: () => world.dice.between(0.02, 0.3), blockedUntilMs: () => 0 };
      const traced = world.traced(`sidecar → ${process.name}`, checkingInspections(world, process, incoming));
      program.connection = new Cable(world.timeline, path, process, sidecarProcess, traced, accept, () => {});
      return program.connection.wire;
    };
    const environment = {
      connect,
      clock: process,
      random: world.dice.random,
      log: logOf(world, this, process),
      dateNow: () => Math.floor(world.timeline.nowMs),
    };
    if (this.serves) program.app = startApp(this.hostOptions(program), environment);
    else if (!world.profile.sessions) program.app = startApp({}, environment);
    else {
      // A caller that is also a gateway meets the same faults.
      program.gateway = new Gateway({ ...defaultSettings, heartbeatMs: 700 }, environment);
      program.app = { host: callerOf(program.gateway) };
    }
    this.program = program;
  }

  async leave(how: (sidecar: Sidecar) => Promise<unknown>): Promise<void> {
    const { sidecar, sidecarProcess } = this;
    this.isLeaving = sidecar.isExiting = true;
    sidecarProcess.onDeath.add(() => this.remove());
    await how(sidecar);
    this.world.oracle.onShutdown(this, sidecar.shutdown);
    await sidecar.close();
    sidecarProcess.after(1, () => this.remove());
  }

  remove(): void {
    this.isGone = true;
    this.sidecarProcess.kill();
    this.program.process.kill();
  }

  private dial(process: Process, address: string, incoming: Wire<LinkResponse>): Wire<LinkRequest> {
    const { world } = this;
    const to = world.pods.find(({ name }) => name === address);
    if (to?.sidecarProcess.isAlive !== true) return world.refuse(process, incoming);
    const { sidecar } = to;
    const path = {
      delayMs: () => world.latencyMs(),
      blockedUntilMs: () => Math.max(this.meshCutUntilMs, to.meshCutUntilMs),
    };
    const accept = (dialler: Wire<LinkResponse>): Wire<LinkRequest> =>
      world.traced(`${this.name} → ${to.name}`, sidecar.acceptPeer(world.oracle.watchListener(dialler)));
    const forget = (): boolean => world.meshConnections.delete(connection);
    const connection = new Cable(world.timeline, path, process, to.sidecarProcess, incoming, accept, forget);
    world.meshConnections.add(connection);
    return {
      send: (batch) => {
        connection.wire.send(batch);
        for (const { body } of batch.frames) world.faults.onFrame(body.case, this, to);
      },
      close: (reason) => connection.wire.close(reason),
    };
  }

  private hostOptions(program: HostProgram): HostOptions {
    const { dice, games } = this.world;
    const placing: HostOptions = { weight: dice.pick([1, 1, 3]), maintenanceGroup: dice.pick(["a", "b"]), longTurnMs };
    return { ...placing, ...serveAll(games, program) };
  }

  private newProcess(role: string): Process {
    return new Process(`${this.name}.${role}`, this.world.timeline, this.world.dice.between(0, 1e7), this.rate);
  }
}

import type { Wire } from "../common/wire.ts";
import type { Gateway } from "../gateway/gateway.ts";
import type { AppBatch, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import { type App, startApp } from "../sdk/app.ts";
import { Sidecar } from "../sidecar/sidecar.ts";
import { flakyStore } from "./flaky-store.ts";
import { gameTypes } from "./game.ts";
import { Connection } from "./network.ts";
import { startGateway, withSessions } from "./sessions.ts";
import { Process } from "./timeline.ts";
import { timings, type World } from "./world.ts";

export const gracePeriodMs = 30_000;

/** An app process, and what the oracle needs to know about it. */
export interface Program {
  readonly pod: Pod;
  readonly process: Process;
  readonly app: Pick<App, "host">;
  readonly gateway?: Gateway;
  connection: Connection<AppBatch, SidecarBatch> | undefined;
}

/** A sidecar and its app, each of which can die and be started again. */
export class Pod {
  readonly name: string;
  readonly version: string;
  readonly serves: boolean;
  sidecar!: Sidecar;
  sidecarProcess!: Process;
  program!: Program;
  /** It has been told to go, and is not started again. */
  isLeaving = false;
  isGone = false;
  /** A fault has struck it that may cost it its objects. */
  isHarmed = false;
  meshCutUntilMs = 0;
  storeCutUntilMs = 0;
  private readonly rate: number;
  private readonly world: World;

  constructor(world: World, name: string, version: string, serves: boolean) {
    this.world = world;
    this.name = name;
    this.version = version;
    this.serves = serves;
    // The lease's margin is a tenth, and covers the difference between any two of these.
    this.rate = world.dice.between(0.97, 1.03);
    this.startSidecar();
    this.startApp();
  }

  startSidecar(): void {
    const { world, name } = this;
    const process = (this.sidecarProcess = this.newProcess("sidecar"));
    this.sidecar = new Sidecar(
      { fleet: "sim", hostId: name, address: name, appVersion: this.version, gracePeriodMs, timings },
      {
        clock: process,
        random: world.dice.random,
        log: world.logOf(process),
        store: flakyStore(world, this, process),
        dial: (address, incoming) => world.dial(this, process, address, incoming),
      },
    );
  }

  startApp(): void {
    const { world } = this;
    const process = this.newProcess("app");
    const program = { pod: this as Pod, process } as { -readonly [Field in keyof Program]: Program[Field] };
    const connect = (incoming: Wire<SidecarBatch>): Wire<AppBatch> => {
      const { sidecar, sidecarProcess } = this;
      if (!sidecarProcess.isAlive) return world.refuse(process, incoming);
      const accept = (app: Wire<SidecarBatch>): Wire<AppBatch> =>
        world.traced(`${process.name} → sidecar`, sidecar.acceptApp(app));
      const path = { delayMs: () => world.dice.between(0.02, 0.3), blockedUntilMs: () => 0 };
      const traced = world.traced(`sidecar → ${process.name}`, incoming);
      program.connection = new Connection(world.timeline, path, process, sidecarProcess, traced, accept, () => {});
      return program.connection.wire;
    };
    const environment = { connect, clock: process, random: world.dice.random, log: world.logOf(process) };
    const options = this.serves ? gameTypes(world, program) : {};
    if (!world.profile.sessions) program.app = startApp(options, environment);
    else if (this.serves) program.app = startApp(withSessions(options), environment);
    else Object.assign(program, startGateway(environment));
    this.program = program;
  }

  /** The incarnation ends in good order, and then the processes exit. */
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

  private newProcess(role: string): Process {
    return new Process(`${this.name}.${role}`, this.world.timeline, this.world.dice.between(0, 1e7), this.rate);
  }
}

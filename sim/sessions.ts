import type { Wire } from "../common/wire.ts";
import { type ClientSocket, textOf } from "../gateway/connection.ts";
import { callerOf } from "../gateway/fixtures/caller.ts";
import { Gateway } from "../gateway/gateway.ts";
import { defaultSettings } from "../gateway/settings.ts";
import { SessionLoad, type SessionVerdict } from "../ledger/sessions/load.ts";
import { sessionTypes } from "../ledger/sessions/objects.ts";
import { openSession } from "../sdk/client/session.ts";
import type { HostOptions } from "../sdk/index.ts";
import type { App, AppEnvironment } from "../sdk/app.ts";
import { Connection } from "./network.ts";
import { Process } from "./timeline.ts";
import type { World } from "./world.ts";

// In a run with sessions every caller is also a gateway, and so meets the same faults.

const patienceMs = 60_000;

export function withSessions({ actors = [], spots = [] }: HostOptions): HostOptions {
  return { ...sessionTypes, actors: [...actors, ...sessionTypes.actors], spots: [...spots, ...sessionTypes.spots] };
}

export function startGateway(environment: AppEnvironment): { gateway: Gateway; app: Pick<App, "host"> } {
  const gateway = new Gateway({ ...defaultSettings, heartbeatMs: 700 }, environment);
  return { gateway, app: { host: callerOf(gateway) } };
}

/** Real clients that keep the ledger of sessions, on connections that break. */
export class Players {
  private verdict: SessionVerdict | undefined;
  private readonly process: Process;
  private readonly connections = new Set<Connection<string, string>>();
  private readonly world: World;

  constructor(world: World, durationMs: number) {
    const { dice, timeline } = world;
    const clock = (this.process = new Process("clients", timeline, 0, 1));
    const environment = { clock, random: dice.random, dial: (incoming: Wire<string>) => this.dial(incoming) };
    this.world = world;
    const load = new SessionLoad({
      connect: (credentials) => openSession({ credentials, connectMs: patienceMs, resumeMs: patienceMs }, environment),
      clock,
      random: dice.random,
      rooms: 2,
      playersPerRoom: dice.integer(1, 2),
      tickMs: 150,
      thinkMs: 80,
      hopChance: 0.15,
      patienceMs: 20_000,
    });
    for (let count = dice.integer(0, 5); count > 0; count--) {
      timeline.after(dice.between(0, durationMs), () => dice.pick([...this.connections])?.reset(dice));
    }
    timeline.after(durationMs + 300, () => void load.stop().then((verdict) => this.judge(verdict)));
  }

  unfinished(): string | undefined {
    return this.verdict === undefined ? "a client is still waiting" : undefined;
  }

  private judge(verdict: SessionVerdict): void {
    const { oracle, pods } = this.world;
    const { violations, losses, ended, resumes, ticks } = (this.verdict = verdict);
    const codes = Object.keys(ended);
    for (const [what, count] of Object.entries({ resumes, broadcasts: ticks, "sessions lost": ended["SessionLost"] })) {
      oracle.counts[what] = (oracle.counts[what] ?? 0) + (count ?? 0);
    }
    if (oracle.isLossy) return;
    // A gateway's crash excuses nothing.
    const hasCrashed = pods.some(({ serves, isHarmed }) => serves && isHarmed);
    // A host that is waiting for its replacement takes no joins, for longer than these clients try.
    const [fault] = hasCrashed ? violations : [...violations, ...losses.filter(({ kind }) => kind !== "membership")];
    if (fault !== undefined) oracle.fail(4, `${fault.object}: ${fault.detail}`);
    if (codes.some((code) => !hasCrashed || code !== "SessionLost"))
      oracle.fail(4, `sessions ended as ${codes.join()}`);
  }

  private dial(incoming: Wire<string>): Wire<string> {
    const { world } = this;
    const { program } = world.dice.pick(world.pods.filter((pod) => pod.program.gateway && !pod.isGone)) ?? {};
    if (program?.process.isAlive !== true) return world.refuse(this.process, incoming);
    const traced = (from: string, wire: Wire<string>): Wire<string> => ({
      send(message) {
        world.trace(() => `${from}: ${message.replaceAll(/"([as])\.[\w-]{22}\./g, '"$1.SECRET.')}`);
        wire.send(message);
      },
      close: (reason) => wire.close(reason),
    });
    const accept = (client: Wire<string>): Wire<string> => {
      const socket: ClientSocket = { ...client, send: (pieces) => client.send(textOf(pieces)), bufferedBytes: 0 };
      const accepted = program.gateway!.accept({ address: "", headers: {} }, socket);
      const wire = { send: (message: string) => accepted.receive(message), close: () => accepted.closed() };
      return traced(`client → ${program.process.name}`, wire);
    };
    const path = { delayMs: () => world.latencyMs(), blockedUntilMs: () => 0 };
    const toClient = traced(`${program.process.name} → client`, incoming);
    const forget = (): boolean => this.connections.delete(connection);
    const connection = new Connection(world.timeline, path, this.process, program.process, toClient, accept, forget);
    this.connections.add(connection);
    return connection.wire;
  }
}

import type { Wire } from "../common/wire.ts";
import type { ClientSocket } from "../gateway/connection.ts";
import { joined } from "../gateway/outbox.ts";
import type { Message } from "../proto/handover/client/v1/client.ts";
import type { GatewayWire } from "../sdk/client/gateway-connection.ts";
import type { ClientSession, Game, SessionOptions } from "../sdk/client/index.ts";
import { openSession } from "../sdk/client/session.ts";
import type { TestTab } from "../sdk/testing/tab.ts";
import type { Delays } from "./delays.ts";
import { Cable } from "./network.ts";
import { Process } from "./timeline.ts";
import type { World } from "./world.ts";

const patienceMs = 60_000;
/** It is drawn for each connection, since in a roll one session meets gateways with and without the binary subprotocol. */
const binaryShare = 0.75;

export const peer = { address: "192.0.2.1", headers: { "user-agent": "sim" } };

/** One client's way to the gateways. */
export interface Line {
  offlineUntilMs: number;
  /** Drawn for each connection unless given. */
  readonly isBinary?: boolean;
  /** Hears all that a gateway sends to the client. */
  readonly onMessage?: (message: Message) => void;
  connection?: Cable<Message, Message>;
}

type Needs = World & { readonly delays: Delays };

/** Real clients, on connections that break. */
export class Clients {
  readonly process: Process;
  /** A connection has broken, and may have taken a client's last words with it. */
  hasLostWords = false;
  private readonly connections = new Set<Cable<Message, Message>>();
  private scripts = 0;
  private readonly world: Needs;

  constructor(world: Needs) {
    this.world = world;
    this.process = new Process("clients", world.timeline, 0, 1);
  }

  /** Tight limits drop notices, and a login that is lost is made again only after its deadline. */
  get connectMs(): number {
    return this.world.profile.tightLimits ? 4 * patienceMs : patienceMs;
  }

  start(durationMs: number): void {
    const { dice, timeline, profile } = this.world;
    if (!profile.sessions || !profile.faults) return;
    for (let count = dice.integer(0, 5); count > 0; count--)
      timeline.after(dice.between(0, durationMs), () => this.reset(dice.pick([...this.connections])));
  }

  /** Runs a script that has to end. */
  after(delayMs: number, script: () => Promise<void>): void {
    this.scripts++;
    this.world.timeline.after(delayMs, () => void script().then(() => this.scripts--));
  }

  unfinished(): string | undefined {
    return this.scripts > 0 ? "a client is still waiting" : undefined;
  }

  /** `user` is what the game's own `authenticate` gets as credentials. With `tab`, the session outlasts a reload. */
  connect<Of extends Game>(
    game: string,
    user: unknown,
    line: Line = { offlineUntilMs: 0 },
    { tab, signal }: { tab?: TestTab; signal?: AbortSignal } = {},
  ): Promise<ClientSession<Of>> {
    const options: SessionOptions = {
      credentials: { game, user },
      connectMs: this.connectMs,
      resumeMs: patienceMs,
      resumeAfterReload: tab !== undefined,
      signal,
    };
    const dial = (incoming: Wire<Message>): GatewayWire => this.dial(incoming, line);
    return openSession<Of>(options, { clock: this.process, random: this.world.dice.random, dial, page: tab });
  }

  /** Breaks a client's connection, and refuses it another for a while. */
  cut(line: Line, offlineMs: number): void {
    line.offlineUntilMs = this.world.timeline.nowMs + offlineMs;
    this.reset(line.connection, offlineMs);
  }

  private reset(connection: Cable<Message, Message> | undefined, offlineMs: number = 0): void {
    if (connection === undefined) return;
    this.world.trace(() => `*** a client's connection is reset, for ${offlineMs.toFixed()} ms`);
    // A client backs off for as long again as it has failed.
    this.world.delays.explain({ kind: "fault" }, 2 * offlineMs);
    this.hasLostWords = true;
    connection.reset(this.world.dice);
  }

  private dial(incoming: Wire<Message>, line: Line): GatewayWire {
    const { world } = this;
    const { program } = world.dice.pick(world.pods.filter((pod) => pod.program.gateway && !pod.isGone)) ?? {};
    if (program?.process.isAlive !== true || world.timeline.nowMs < line.offlineUntilMs)
      return world.refuse(this.process, incoming);
    const isBinary = line.isBinary ?? world.dice.random() < binaryShare;
    const traced = (from: string, wire: Wire<Message>): Wire<Message> => ({
      send(message) {
        world.trace(() => `${from}: ${shown(message)}`);
        wire.send(message);
      },
      close: (reason) => wire.close(reason),
    });
    const accept = (client: Wire<Message>): Wire<Message> => {
      const socket: ClientSocket = {
        ...client,
        isBinary,
        send(messages) {
          for (const message of messages.map(joined)) {
            line.onMessage?.(message);
            client.send(message);
          }
        },
        bufferedBytes: 0,
      };
      const accepted = program.gateway!.accept(peer, socket);
      const wire = { send: (message: Message) => accepted.receive(message), close: () => accepted.closed() };
      return traced(`client → ${program.process.name}`, wire);
    };
    const path = { delayMs: () => world.latencyMs(), blockedUntilMs: () => 0 };
    const toClient = traced(`${program.process.name} → client`, incoming);
    const forget = (): boolean => this.connections.delete(connection);
    const connection = new Cable(world.timeline, path, this.process, program.process, toClient, accept, forget);
    this.connections.add(connection);
    line.connection = connection;
    return { ...connection.wire, isBinary };
  }
}

function shown(message: Message): string {
  if (typeof message !== "string") return `binary ${JSON.stringify(Buffer.from(message).toString("latin1"))}`;
  return message.replaceAll(/"([as])\.[\w-]{22}\./g, '"$1.SECRET.');
}

import { sleep } from "../common/clock.ts";
import type { SidecarFrame } from "../proto/gen/handover/app/v1/app_pb.ts";
import { ToGatewayFormat } from "../proto/gen/handover/session/v1/session_format.ts";
import type { CloseCode } from "../proto/handover/client/v1/client.ts";
import { ActionAlarm } from "../sdk/link/agenda.ts";
import { ignore } from "../sdk/link/calls.ts";
import type { LinkEnvironment } from "../sdk/link/environment.ts";
import { Uplink } from "../sdk/link/uplink.ts";
import { readNotice } from "../sdk/link/notices.ts";
import { siteOf } from "./addresses.ts";
import { type ClientSocket, Connection, type ConnectionHub, type Peer } from "./connection.ts";
import { Logins } from "./logins.ts";
import { isAllowed } from "./origins.ts";
import { Pacer } from "./pacer.ts";
import { Seats } from "./seats.ts";
import type { GatewaySettings } from "./settings.ts";
import { Streams } from "./streams.ts";

const congestionPollMs = 25;
const drainSteps = 20;
/** How long a stopping gateway waits for its last calls. Clients repeat their own, and hosts notice that it is gone. */
const lastCallsMs = 3_000;

/** Holds clients' connections, as a plain caller of a sidecar. It has no I/O and no clock of its own. */
export class Gateway implements ConnectionHub {
  readonly settings: GatewaySettings;
  readonly uplink: Uplink;
  readonly streams: Streams;
  readonly logins: Logins;
  readonly pacer: Pacer;
  readonly seats: Seats<Connection>;
  /** Resolves once the sidecar has welcomed it. */
  readonly ready: Promise<void>;
  readonly stopped: Promise<void>;
  /** How many connections have ended, by code. "Client" is one that the client or the network ended. */
  readonly closings = new Map<string, number>();

  readonly #connections = new Set<Connection>();
  readonly #congested = new Set<Connection>();
  readonly #congestionPoll = new ActionAlarm(() => this.#pollCongestion());
  #phase: "serving" | "terminating" | "emptying" = "serving";

  constructor(settings: GatewaySettings, environment: LinkEnvironment) {
    let stop = ignore;
    this.stopped = new Promise((resolve) => (stop = resolve));
    this.settings = settings;
    this.uplink = new Uplink(environment, {
      received: (body) => this.#receive(body),
      lost: (reason) => this.#dropAll(reason),
      ended: () => stop(),
    });
    this.ready = this.uplink.ready;
    this.streams = new Streams(this.uplink);
    this.logins = new Logins(this.uplink);
    this.pacer = new Pacer(this.uplink.clock);
    this.seats = new Seats(settings);
    this.uplink.link.dial();
  }

  /** Whether a load balancer should send it clients. */
  get isReady(): boolean {
    return this.#phase === "serving" && this.uplink.link.isOpen;
  }

  get connectionCount(): number {
    return this.#connections.size;
  }

  /** Takes a new socket. The transport calls `receive` and `closed` on what this returns. */
  accept(peer: Peer, socket: ClientSocket): Connection {
    const connection = new Connection(this, peer, socket);
    const refusal = this.seats.refusalFor(siteOf(peer.address));
    if (!isAllowed(this.settings.origins, peer.headers["origin"], peer.headers["host"])) {
      connection.close("OriginRefused", "this page's origin is not among the gateway's `--origins`");
    } else if (this.#phase === "emptying" || !this.uplink.link.isOpen) {
      connection.close("Unavailable", "this gateway is not serving");
    } else if (refusal !== undefined) {
      connection.close("Unavailable", refusal);
    } else {
      this.#connections.add(connection);
    }
    return connection;
  }

  /** What SIGTERM does: goes on serving for a while, sends the clients elsewhere, and stops. */
  terminate(): Promise<void> {
    // Without its sidecar it has no clients to wait for.
    if (!this.uplink.link.isOpen) this.close();
    else if (this.#phase === "serving") void this.#drain();
    return this.stopped;
  }

  /** Sends the clients elsewhere and stops, at once. */
  close(): void {
    this.uplink.link.end("closed");
  }

  seat(connection: Connection): string | undefined {
    if (this.seats.has(connection)) return undefined;
    const site = siteOf(connection.peer.address);
    const refusal = this.seats.refusalFor(site);
    if (refusal !== undefined) return refusal;
    this.seats
      .take(connection, site)
      ?.close("Unavailable", "this gateway is full, and this address has the most of it");
    return undefined;
  }

  watchCongestion(connection: Connection): void {
    connection.isCongested = true;
    this.#congested.add(connection);
    this.uplink.agenda.setAtLatest(this.#congestionPoll, this.uplink.clock.now() + congestionPollMs);
  }

  forget(connection: Connection, code: CloseCode | undefined): void {
    this.#connections.delete(connection);
    this.seats.free(connection);
    this.uplink.agenda.clear(connection);
    this.closings.set(code ?? "Client", (this.closings.get(code ?? "Client") ?? 0) + 1);
    this.uplink.log.debug({ address: connection.peer.address, code }, "a connection has ended");
  }

  #pollCongestion(): void {
    for (const connection of this.#congested) {
      if (connection.measureCongestion()) this.watchCongestion(connection);
      else this.#congested.delete(connection);
    }
  }

  #receive(body: SidecarFrame["body"]): void {
    switch (body.case) {
      case "notice":
        for (const report of readNotice(this.uplink, ToGatewayFormat, body.value)?.reports ?? []) {
          if (report.body.case === "login") this.logins.settle(report.body.value);
          else this.streams.receive(body.value.incarnation, report.body);
        }
        return;
      case "hostEnded":
        this.logins.hostEnded(body.value.incarnation);
        return this.streams.hostEnded(body.value.incarnation);
      default:
        return;
    }
  }

  /** The hosts know this gateway by its incarnation, so every stream ends with that. */
  #dropAll(reason: string): void {
    const { link, log } = this.uplink;
    if (!link.hasEnded) log.warn({ reason, connections: this.#connections.size }, "lost the sidecar");
    for (const connection of this.#connections) connection.close("Elsewhere", "this gateway is not serving");
  }

  async #drain(): Promise<void> {
    const { clock, calls, link } = this.uplink;
    this.#phase = "terminating";
    await sleep(clock, this.settings.drainDelayMs);
    this.#phase = "emptying";
    for (let left = drainSteps; left > 0 && this.#connections.size > 0; left--) {
      const leaving = [...this.#connections].slice(0, Math.ceil(this.#connections.size / left));
      for (const connection of leaving) connection.close("Elsewhere", "this gateway is stopping");
      await sleep(clock, this.settings.drainSpreadMs / drainSteps);
    }
    const cancel = clock.after(lastCallsMs, () => link.end("terminated"));
    await calls.settled();
    cancel();
    link.end("terminated");
  }
}

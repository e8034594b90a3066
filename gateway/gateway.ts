import { sleep } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import type { SidecarFrame } from "../proto/gen/handover/app/v1/app_pb.ts";
import { ToGatewayFormat } from "../proto/gen/handover/session/v1/session_format.ts";
import type { CloseCode } from "../proto/handover/client/v1/client.ts";
import { ActionAlarm } from "../sdk/runtime/agenda.ts";
import { ignore } from "../sdk/runtime/calls.ts";
import type { AppEnvironment } from "../sdk/runtime/environment.ts";
import { Runtime } from "../sdk/runtime/runtime.ts";
import { readNotice } from "../sdk/sessions/notices.ts";
import { type ClientSocket, Connection, type Peer } from "./connection.ts";
import { Logins } from "./logins.ts";
import { isAllowed } from "./origins.ts";
import { Pacer } from "./pacer.ts";
import type { GatewaySettings } from "./settings.ts";
import { Streams } from "./streams.ts";

const congestionPollMs = 25;
const drainSteps = 20;
/** How long a stopping gateway waits for its last calls. Clients repeat their own, and hosts notice that it is gone. */
const lastCallsMs = 3_000;

/** Holds clients' connections, as a plain caller of a sidecar. It has no I/O and no clock of its own. */
export class Gateway {
  readonly settings: GatewaySettings;
  readonly runtime: Runtime;
  readonly streams: Streams;
  readonly logins: Logins;
  readonly pacer: Pacer;
  /** Resolves once the sidecar has welcomed it. */
  readonly ready: Promise<void>;
  readonly stopped: Promise<void>;
  /** How many connections have ended, by code. "Client" is one that the client or the network ended. */
  readonly closings = new Map<string, number>();

  readonly #connections = new Set<Connection>();
  readonly #congested = new Set<Connection>();
  readonly #congestionPoll = new ActionAlarm(() => this.#pollCongestion());
  #phase: "serving" | "terminating" | "emptying" = "serving";

  constructor(settings: GatewaySettings, environment: AppEnvironment) {
    let becomeReady = ignore;
    let neverReady: (error: HandoverError) => void = ignore;
    let stop = ignore;
    this.ready = new Promise((resolve, reject) => ([becomeReady, neverReady] = [resolve, reject]));
    this.ready.catch(ignore);
    this.stopped = new Promise((resolve) => (stop = resolve));
    this.settings = settings;
    this.runtime = new Runtime({}, environment, {
      opened: () => {
        this.runtime.calls.linkOpened();
        becomeReady();
      },
      received: (body) => this.#receive(body),
      lost: (reason) => this.#dropAll(reason),
      ended: (error) => {
        this.#dropAll("the gateway has stopped");
        this.runtime.agenda.close();
        neverReady(error ?? new HandoverError("Closed", "the gateway stopped before it was ready"));
        stop();
      },
    });
    this.streams = new Streams(this.runtime);
    this.logins = new Logins(this.runtime);
    this.pacer = new Pacer(this.runtime.clock);
    this.runtime.link.dial();
  }

  /** Whether a load balancer should send it clients. */
  get isReady(): boolean {
    return this.#phase === "serving" && this.runtime.link.isOpen;
  }

  get connectionCount(): number {
    return this.#connections.size;
  }

  /** Takes a new socket. The transport calls `receive` and `closed` on what this returns. */
  accept(peer: Peer, socket: ClientSocket): Connection {
    const connection = new Connection(this, peer, socket);
    const { origins, maxConnections } = this.settings;
    if (!isAllowed(origins, peer.headers["origin"], peer.headers["host"])) {
      connection.close("OriginRefused", "this page's origin is not among the gateway's `--origins`");
    } else if (this.#phase === "emptying" || !this.runtime.link.isOpen) {
      connection.close("Unavailable", "this gateway is not serving");
    } else if (this.#connections.size >= maxConnections) {
      connection.close("Unavailable", "this gateway is full");
    } else {
      this.#connections.add(connection);
    }
    return connection;
  }

  /** What SIGTERM does: goes on serving for a while, sends the clients elsewhere, and stops. */
  terminate(): Promise<void> {
    if (this.#phase === "serving") void this.#drain();
    return this.stopped;
  }

  /** Sends the clients elsewhere and stops, at once. */
  close(): void {
    this.runtime.link.end("closed");
  }

  watchCongestion(connection: Connection): void {
    connection.isCongested = true;
    this.#congested.add(connection);
    this.runtime.agenda.setAtLatest(this.#congestionPoll, this.runtime.clock.now() + congestionPollMs);
  }

  forget(connection: Connection, code: CloseCode | undefined): void {
    this.#connections.delete(connection);
    this.runtime.agenda.clear(connection);
    this.closings.set(code ?? "Client", (this.closings.get(code ?? "Client") ?? 0) + 1);
    this.runtime.log.debug({ address: connection.peer.address, code }, "a connection has ended");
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
        for (const report of readNotice(this.runtime, ToGatewayFormat, body.value)?.reports ?? []) {
          if (report.body.case === "login") this.logins.settle(report.body.value);
          else this.streams.receive(body.value.incarnation, report.body);
        }
        return;
      case "result":
        return this.runtime.calls.settle(body.value);
      case "controlResult":
        return this.runtime.control.settle(body.value);
      case "hostEnded":
        this.logins.hostEnded(body.value.incarnation);
        return this.streams.hostEnded(body.value.incarnation);
      default:
        return;
    }
  }

  /** The hosts know this gateway by its incarnation, so every stream ends with that. */
  #dropAll(reason: string): void {
    const { calls, control, link, log } = this.runtime;
    if (!link.hasEnded) log.warn({ reason, connections: this.#connections.size }, "lost the sidecar");
    for (const connection of this.#connections) connection.close("Elsewhere", "this gateway is not serving");
    calls.linkLost(reason);
    control.linkLost(reason);
  }

  async #drain(): Promise<void> {
    const { clock, calls, link } = this.runtime;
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

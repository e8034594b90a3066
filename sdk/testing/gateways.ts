import { HandoverError } from "../../common/error.ts";
import type { Wire } from "../../common/wire.ts";
import { Gateway } from "../../gateway/gateway.ts";
import { defaultSettings, type GatewaySettings } from "../../gateway/settings.ts";
import { binarySubprotocol, jsonSubprotocol, type Message } from "../../proto/handover/client/v1/client.ts";
import { openSession } from "../client/session.ts";
import type { ClientSession, Game, SessionOptions } from "../client/types.ts";
import { TestSocket } from "./client-socket.ts";
import type { Driver } from "./driver.ts";
import type { Network } from "./network.ts";
import { TestTab } from "./tab.ts";

export interface TestSessionOptions extends SessionOptions {
  /** For `authenticate`, which gets their names in lower case. */
  readonly headers?: Readonly<Record<string, string>>;
  /** The binary one unless given, as with a real client. */
  readonly subprotocol?: Subprotocol;
}

type Subprotocol = typeof binarySubprotocol | typeof jsonSubprotocol;

interface Client {
  readonly options: TestSessionOptions;
  readonly tab: TestTab;
  socket?: TestSocket;
  offlineUntil: number;
}

/** A test fleet's gateways and their clients. A new connection goes to each ready gateway in turn. */
export class TestGateways {
  readonly #network: Network;
  readonly #driver: Driver;
  readonly #gateways: Gateway[] = [];
  readonly #clients = new Map<Pick<ClientSession, "unanswered">, Client>();
  #first: Promise<Gateway> | undefined;
  #dials = 0;

  constructor(network: Network, driver: Driver) {
    this.#network = network;
    this.#driver = driver;
  }

  get isWaiting(): boolean {
    return [...this.#clients.keys()].some(({ unanswered }) => unanswered > 0);
  }

  add(settings: Partial<GatewaySettings> = {}): Promise<Gateway> {
    const sidecar = this.#network.startSidecar(`gateway-${this.#gateways.length + 1}`, "");
    const gateway = new Gateway({ ...defaultSettings, ...settings }, this.#network.environmentOf(sidecar));
    this.#gateways.push(gateway);
    const added = this.#driver.wait(gateway.ready).then(() => gateway);
    this.#first ??= added;
    return added;
  }

  /** A socket with no client on it, for frames of your own. */
  dial(
    incoming: Wire<Message>,
    headers: TestSessionOptions["headers"] = {},
    subprotocol: Subprotocol = jsonSubprotocol,
  ): TestSocket {
    const ready = this.#gateways.filter(({ isReady }) => isReady);
    return this.#open(ready[this.#dials++ % ready.length], incoming, headers, subprotocol);
  }

  async connect<Of extends Game>(
    options: TestSessionOptions,
    tab: TestTab = new TestTab(),
  ): Promise<ClientSession<Of>> {
    await (this.#first ?? this.add());
    const { clock, random } = this.#network.surroundings;
    const client: Client = { options, tab, offlineUntil: 0 };
    const { headers, subprotocol = binarySubprotocol } = options;
    const dial = (incoming: Wire<Message>): TestSocket =>
      (client.socket =
        clock.now() < client.offlineUntil
          ? this.#open(undefined, incoming, {}, subprotocol)
          : this.dial(incoming, headers, subprotocol));
    const session = await this.#driver.wait(openSession<Of>(options, { dial, clock, random, page: tab }));
    this.#clients.set(session, client);
    return session;
  }

  /** Reloads the page of a session that has `resumeAfterReload`, and returns the new page's session. */
  async reload<Of extends Game>(session: ClientSession<Of>, awayMs: number = 0): Promise<ClientSession<Of>> {
    const { options, tab } = this.#clients.get(session)!;
    if (!options.resumeAfterReload) throw new HandoverError("InvalidArgument", "`reload` needs `resumeAfterReload`");
    this.#clients.delete(session);
    tab.leave();
    await this.#driver.advance(awayMs);
    return this.connect(options, tab);
  }

  /** The session's latest socket. */
  socketOf<Of extends Game>(session: ClientSession<Of>): TestSocket {
    return this.#clients.get(session)!.socket!;
  }

  /** Resets the session's connection, and refuses it another for `offlineMs`. */
  disconnect<Of extends Game>(session: ClientSession<Of>, offlineMs: number = 0): void {
    this.#clients.get(session)!.offlineUntil = this.#driver.clock.now() + offlineMs;
    this.socketOf(session).reset();
  }

  close(): void {
    for (const gateway of this.#gateways) gateway.close();
  }

  #open(
    gateway: Gateway | undefined,
    incoming: Wire<Message>,
    headers: Readonly<Record<string, string>>,
    subprotocol: Subprotocol,
  ): TestSocket {
    // As Node's HTTP server does for a real gateway.
    const lowered = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value]));
    return new TestSocket(
      this.#network.surroundings,
      gateway,
      { address: "127.0.0.1", headers: lowered },
      incoming,
      subprotocol === binarySubprotocol,
    );
  }
}

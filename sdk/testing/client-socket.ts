import type { Clock } from "../../common/clock.ts";
import type { Wire } from "../../common/wire.ts";
import type { Connection, Peer } from "../../gateway/connection.ts";
import type { Gateway } from "../../gateway/gateway.ts";
import { joined } from "../../gateway/outbox.ts";
import type { Message } from "../../proto/handover/client/v1/client.ts";

interface Medium {
  readonly clock: Clock;
  readonly delayMs: () => number;
}

/** A client's socket within one process, as the client holds it. Without a gateway, the connection is refused. */
export class TestSocket implements Wire<Message> {
  readonly isBinary: boolean;
  readonly #medium: Medium;
  readonly #incoming: Wire<Message>;
  readonly #connection: Connection | undefined;
  readonly #up: (() => void)[] = [];
  readonly #down: (() => void)[] = [];
  /** What has reached a client that is not reading. */
  #unread: (() => void)[] | undefined;
  #unreadBytes = 0;
  #isSevered = false;

  constructor(medium: Medium, gateway: Gateway | undefined, peer: Peer, incoming: Wire<Message>, isBinary: boolean) {
    this.isBinary = isBinary;
    this.#medium = medium;
    this.#incoming = incoming;
    const read = (bytes: number, deliver: () => void): void =>
      this.#transmit(this.#down, () => {
        if (this.#unread?.push(deliver)) this.#unreadBytes += bytes;
        else deliver();
      });
    const unreadBytes = (): number => this.#unreadBytes;
    if (gateway === undefined) read(0, () => incoming.close("connection refused"));
    this.#connection = gateway?.accept(peer, {
      isBinary,
      send(messages) {
        for (const message of messages) read(message.bytes, () => incoming.send(joined(message)));
      },
      close: (code) => read(0, () => incoming.close(code)),
      get bufferedBytes() {
        return unreadBytes();
      },
    });
  }

  send(message: Message): void {
    this.#transmit(this.#up, () => this.#connection?.receive(message));
  }

  close(): void {
    this.#transmit(this.#up, () => this.#connection?.closed());
  }

  /** Loses what is under way, and all that follows. Neither end is told. */
  sever(): void {
    this.#isSevered = true;
  }

  /** Loses what is under way, and tells both ends. */
  reset(): void {
    this.sever();
    this.#connection?.closed();
    this.#incoming.close("connection reset");
  }

  /** Returns how to read on. */
  stopReading(): () => void {
    const unread = (this.#unread ??= []);
    return () => {
      this.#unread = undefined;
      this.#unreadBytes = 0;
      for (const deliver of unread.splice(0)) deliver();
    };
  }

  #transmit(underWay: (() => void)[], deliver: () => void): void {
    underWay.push(deliver);
    this.#medium.clock.after(this.#medium.delayMs(), () => this.#isSevered || underWay.shift()?.());
  }
}

import type { Cancel, Clock, Random } from "../../common/clock.ts";
import type { Wire } from "../../common/wire.ts";
import type { Packed } from "../../proto/handover/client/v1/bytes.ts";
import {
  type ClientFrame,
  type GatewayFrame,
  mayResume,
  type Message,
  type Terms,
} from "../../proto/handover/client/v1/client.ts";
import { framesOf, messageFor } from "./messages.ts";
import type { Page } from "./reload.ts";
import { type SessionCode, SessionError } from "./types.ts";

export interface GatewayWire extends Wire<Message> {
  /** The gateway has agreed to the binary subprotocol. */
  readonly isBinary?: boolean;
}

/** All that a client knows of the outside world. */
export interface ClientEnvironment {
  /** Opens a connection to some gateway. What is sent before it is open waits. */
  readonly dial: (incoming: Wire<Message>) => GatewayWire;
  readonly clock: Pick<Clock, "now" | "after">;
  readonly random: Random;
  readonly page?: Page;
}

export interface ConnectionListener {
  dialled(): void;
  received(frame: GatewayFrame): void;
  /** A whole message of this size has been dealt with. */
  read(bytes: number): void;
  dropped(): void;
  ended(error: SessionError): void;
}

const helloMs = 5_000;
const retryMs = { first: 50, longest: 3_000 };
/** Patience runs out in steps, so a sleep of any length costs one step. */
const patienceStepMs = 1_000;

/** The connection to a gateway: noticing that it is dead, and making another. */
export class GatewayConnection {
  /** The terms that the latest gateway sent in its `hello`. */
  terms: Terms = { silenceMs: helloMs, frameBytes: Infinity, callsPerSecond: 1 };
  /** Whether that gateway speaks the binary subprotocol. */
  isBinary: boolean | undefined;
  attempt: number = 0;
  /** How long the client keeps trying after its last good connection. */
  patienceMs: number;

  readonly #environment: ClientEnvironment;
  readonly #listener: ConnectionListener;
  #wire: GatewayWire | undefined;
  #cancel: Cancel | undefined;
  #heard = false;
  #failures = 0;
  #lastFailure = "the login was not answered";
  #cancelPatience: Cancel | undefined;

  constructor(environment: ClientEnvironment, listener: ConnectionListener, patienceMs: number) {
    this.#environment = environment;
    this.#listener = listener;
    this.patienceMs = patienceMs;
  }

  dial(): void {
    const wire: GatewayWire = this.#environment.dial({
      send: (message) => {
        if (this.#wire !== wire) return;
        this.#heard = true;
        for (const frame of framesOf(message)) if (this.#wire === wire) this.#receive(frame);
        this.#listener.read(message.length);
      },
      close: (reason) => {
        if (this.#wire === wire) this.#retry(reason);
      },
    });
    this.#wire = wire;
    this.attempt++;
    this.#watch(helloMs, 1);
    this.#cancelPatience ??= this.#giveUpAfter(this.patienceMs);
    this.#listener.dialled();
  }

  /** With no connection, the frame is dropped. */
  send(frame: ClientFrame | Packed): void {
    this.#wire?.send(Array.isArray(frame) ? JSON.stringify(frame) : messageFor(frame, this.#wire.isBinary));
  }

  /** Notes that the connection works, so that the next failure starts its waits afresh. */
  succeeded(): void {
    this.#failures = 0;
    this.#cancelPatience?.();
    this.#cancelPatience = undefined;
  }

  /** Hangs up, and neither tries again nor gives up until the next `dial`. */
  stop(): void {
    this.hangUp();
    this.succeeded();
  }

  hangUp(): void {
    this.#cancel?.();
    this.#wire?.close("");
    this.#wire = undefined;
  }

  #receive(frame: GatewayFrame): void {
    if (frame[2] === "close") {
      const [, , , code, message] = frame;
      return mayResume(code)
        ? this.#retry(message)
        : this.#listener.ended(new SessionError(code as SessionCode, message));
    }
    if (frame[2] === "hello") {
      this.terms = frame[3];
      this.isBinary = this.#wire?.isBinary;
      this.#watch(this.terms.silenceMs / 3, 3);
    }
    if (frame[2] === "ping") this.send([0, 0, "pong"]);
    this.#listener.received(frame);
  }

  /** Periods are counted, and not time, so a page that has been asleep first reads what came meanwhile. */
  #watch(periodMs: number, periods: number, silent: number = 0): void {
    this.#cancel?.();
    this.#heard = false;
    if (silent === periods) return this.#retry("the gateway was silent");
    this.#cancel = this.#environment.clock.after(periodMs, () =>
      this.#watch(periodMs, periods, this.#heard ? 0 : silent + 1),
    );
  }

  #retry(reason: string): void {
    const { clock, random } = this.#environment;
    this.hangUp();
    this.#lastFailure = reason;
    this.#cancelPatience ??= this.#giveUpAfter(this.patienceMs);
    const waitMs = Math.min(retryMs.first * 2 ** this.#failures++, retryMs.longest) * random();
    this.#cancel = clock.after(waitMs, () => this.dial());
    this.#listener.dropped();
  }

  #giveUpAfter(leftMs: number): Cancel {
    return this.#environment.clock.after(Math.min(leftMs, patienceStepMs), () => {
      if (leftMs > patienceStepMs) this.#cancelPatience = this.#giveUpAfter(leftMs - patienceStepMs);
      else this.#listener.ended(new SessionError("Unreachable", `no gateway could be reached: ${this.#lastFailure}`));
    });
  }
}

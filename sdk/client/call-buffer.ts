import type { Cancel } from "../../common/clock.ts";
import { messageOf } from "../../common/error.ts";
import { lastArgument } from "../../common/json.ts";
import { TokenBucket } from "../../common/token-bucket.ts";
import { callWindow } from "../../proto/handover/client/v1/client.ts";
import type { ClientEnvironment, GatewayConnection } from "./gateway-connection.ts";
import type { ClientStream } from "./stream.ts";
import { SessionError } from "./types.ts";

interface Call {
  readonly stream: ClientStream;
  readonly number: number;
  readonly frame: string;
  isSent: boolean;
}

/**
 * Past these limits a call fails as Overloaded. At 60 calls a second they last for over two minutes without a
 * connection.
 */
const kept = { calls: 8_192, bytes: 16 * 2 ** 20 };

/** Keeps each call until it has been accepted, and sends no faster than the gateway allows. */
export class CallBuffer {
  readonly #connection: GatewayConnection;
  readonly #clock: ClientEnvironment["clock"];
  /** In the order in which they were made. */
  #calls: Call[] = [];
  #bytes = 0;
  /** Every call before this one has been sent. */
  #next = 0;
  #inFlight = { calls: 0, bytes: 0 };
  #allowance: TokenBucket | undefined;
  #cancel: Cancel | undefined;

  constructor(connection: GatewayConnection, clock: ClientEnvironment["clock"]) {
    this.#connection = connection;
    this.#clock = clock;
  }

  /** Returns the call's number. A call that throws here has taken no number. */
  add(stream: ClientStream, kind: "send" | "request", handler: string, input: unknown): number {
    const number = stream.lastCall + 1;
    const frame = this.checked(`[${stream.id},${number},"${kind}",${JSON.stringify(String(handler))}`, input, "input");
    if (this.#calls.length >= kept.calls || this.#bytes >= kept.bytes) {
      throw new SessionError("Overloaded", `${this.#calls.length} calls are waiting to be accepted`);
    }
    this.#calls.push({ stream, number, frame, isSent: false });
    this.#bytes += frame.length;
    stream.lastCall = number;
    this.#pump();
    return number;
  }

  /** A frame that the gateway will take. */
  checked(head: string, value: unknown, name: string): string {
    let frame: string;
    try {
      frame = head + lastArgument(value, name);
    } catch (caught) {
      throw new SessionError("NotSerializable", messageOf(caught));
    }
    const { frameBytes } = this.#connection.terms;
    const bytes = 3 * frame.length <= frameBytes ? 0 : new TextEncoder().encode(frame).length;
    if (bytes > frameBytes)
      throw new SessionError("TooLarge", `the call has ${bytes} bytes, and the limit is ${frameBytes}`);
    return frame;
  }

  /** Forgets a stream's calls up to `number`. */
  accept(stream: ClientStream, number: number): void {
    stream.accepted = Math.max(stream.accepted, number);
    this.#calls = this.#calls.filter((call) => {
      if (call.stream !== stream || call.number > number) return true;
      this.#bytes -= call.frame.length;
      if (call.isSent) this.#count(call, -1);
      return false;
    });
    this.#next = 0;
    this.#pump();
  }

  /** The connection is gone, so whatever was on its way is to be sent again. */
  rewind(): void {
    this.#cancel?.();
    this.#cancel = this.#allowance = undefined;
    this.#next = 0;
    this.#inFlight = { calls: 0, bytes: 0 };
    for (const call of this.#calls) call.isSent = false;
  }

  #count({ frame }: Call, sign: number): void {
    this.#inFlight.calls += sign;
    this.#inFlight.bytes += sign * frame.length;
  }

  #pump(): void {
    const { callsPerSecond } = this.#connection.terms;
    for (let call; this.#cancel === undefined && (call = this.#calls[this.#next]) !== undefined; this.#next++) {
      if (call.isSent) continue;
      const isFull = this.#inFlight.calls >= callWindow.calls || this.#inFlight.bytes >= callWindow.bytes;
      if (isFull || !call.stream.isAttached) return;
      const now = this.#clock.now();
      const waitMs = (this.#allowance ??= new TokenBucket(callsPerSecond, callsPerSecond, now)).take(now);
      if (waitMs > 0) {
        this.#cancel = this.#clock.after(waitMs, () => {
          this.#cancel = undefined;
          this.#pump();
        });
        return;
      }
      call.isSent = true;
      this.#count(call, 1);
      this.#connection.send(call.frame);
    }
  }
}

import type { Cancel } from "../../common/clock.ts";
import { messageOf } from "../../common/error.ts";
import { TokenBucket } from "../../common/token-bucket.ts";
import { pack, type Packed } from "../../proto/handover/client/v1/bytes.ts";
import { callWindow } from "../../proto/handover/client/v1/client.ts";
import type { ClientEnvironment, GatewayConnection } from "./gateway-connection.ts";
import { messageFor, withHead, withOwnBytes } from "./messages.ts";
import { type Call, type ClientStream, lastCallOf } from "./stream.ts";
import { SessionError } from "./types.ts";

/**
 * Past these limits a call fails as Overloaded. At 60 calls a second they last for over two minutes without a
 * connection.
 */
const kept = { calls: 8_192, bytes: 16 * 2 ** 20 };
/** Latest-wins input leaves the rest of the window to ordinary calls. */
const latestWindow = callWindow.calls - 32;
/** A backlog is reported once it has lasted this long, and again as often. */
const backlogMs = 1_000;

/** Keeps each call until it has been accepted, and sends no faster than the gateway allows. */
export class CallBuffer {
  readonly #connection: GatewayConnection;
  readonly #clock: ClientEnvironment["clock"];
  readonly #onBacklog: (calls: number) => void;
  /** The attached streams that have calls to send. They take turns, so none holds up another. */
  readonly #due = new Set<ClientStream>();
  readonly #kept = { calls: 0, bytes: 0 };
  #inFlight = { calls: 0, bytes: 0 };
  #allowance: TokenBucket | undefined;
  #cancelWait: Cancel | undefined;
  #cancelReport: Cancel | undefined;
  #hasReported = false;

  constructor(connection: GatewayConnection, clock: ClientEnvironment["clock"], onBacklog: (calls: number) => void) {
    this.#connection = connection;
    this.#clock = clock;
    this.#onBacklog = onBacklog;
  }

  /** Returns the call's number. A call that throws here has taken no number, and has replaced no other. */
  add(stream: ClientStream, kind: "send" | "request" | "latest", handler: string, input: unknown): number {
    const { calls } = stream;
    const head = `[${stream.id},${lastCallOf(stream) + 1},`;
    const name = `"${kind === "request" ? kind : "send"}",${JSON.stringify(handler)}`;
    const body = this.checked(name, input, "input", head);
    // The new call goes to the end, and not to the old one's place, so that calls run in the order in which they were made.
    for (let index = stream.fixed - stream.accepted; kind === "latest" && index < calls.length; index++)
      if (calls[index]!.handler === handler) count(this.#kept, calls.splice(index, 1)[0]!, -1);
    if (this.#kept.calls >= kept.calls || this.#kept.bytes >= kept.bytes) {
      throw new SessionError("Overloaded", `${this.#kept.calls} calls are waiting to be accepted`);
    }
    const call = { handler, body, bytes: head.length + body.length };
    calls.push(call);
    count(this.#kept, call, 1);
    const number = lastCallOf(stream);
    if (kind !== "latest") stream.fixed = number;
    this.#pump(stream);
    return number;
  }

  /** A frame that the gateway will take, once `head` is put in front of it. */
  checked(start: string, value: unknown, name: string, head: string = ""): Packed {
    let frame: Packed;
    try {
      frame = withOwnBytes(pack(start, value, name));
    } catch (caught) {
      throw new SessionError("NotSerializable", messageOf(caught));
    }
    const { frameBytes } = this.#connection.terms;
    if (head.length + 3 * frame.length <= frameBytes) return frame;
    const message = messageFor(frame, this.#connection.isBinary);
    const bytes = head.length + (typeof message === "string" ? new TextEncoder().encode(message) : message).length;
    if (bytes > frameBytes)
      throw new SessionError("TooLarge", `the call has ${bytes} bytes, and the limit is ${frameBytes}`);
    return frame;
  }

  /** Forgets a stream's calls up to `number`. */
  accept(stream: ClientStream, number: number): void {
    for (const call of stream.calls.splice(0, number - stream.accepted)) {
      count(this.#kept, call, -1);
      if (++stream.accepted <= stream.sent) count(this.#inFlight, call, -1);
    }
    stream.accepted = Math.max(stream.accepted, number);
    stream.fixed = Math.max(stream.fixed, stream.accepted);
    stream.sent = Math.max(stream.sent, stream.accepted);
    this.#pump(stream);
  }

  /** The stream takes no more calls. Those that wait are dropped, and its requests fail with `error`. */
  end(stream: ClientStream, error: SessionError | undefined): void {
    stream.ending = error;
    for (const request of stream.requests.values()) request.reject(error);
    stream.requests.clear();
    this.accept(stream, lastCallOf(stream));
  }

  /** The connection is gone, so whatever was on its way is to be sent again. */
  rewind(streams: Iterable<ClientStream>): void {
    this.#cancelWait?.();
    this.#cancelWait = this.#allowance = undefined;
    this.#inFlight = { calls: 0, bytes: 0 };
    this.#due.clear();
    for (const stream of streams) {
      stream.isAttached = false;
      stream.sent = stream.accepted;
    }
    this.#watchBacklog();
  }

  #pump(changed?: ClientStream): void {
    const due = this.#due;
    if (changed?.isAttached && changed.sent < lastCallOf(changed)) due.add(changed);
    else due.delete(changed!);
    // A stream that is added again comes up again, after the others.
    for (const stream of due) {
      const window = stream.sent < stream.fixed ? callWindow.calls : latestWindow;
      if (this.#inFlight.calls >= window || this.#inFlight.bytes >= callWindow.bytes) continue;
      if (!this.#takeAllowance()) break;
      // Latest-wins calls go together, or one handler's could keep losing its place to another's.
      if (stream.sent === stream.fixed) stream.fixed = lastCallOf(stream);
      const call = stream.calls[stream.sent++ - stream.accepted]!;
      count(this.#inFlight, call, 1);
      due.delete(stream);
      if (stream.sent < lastCallOf(stream)) due.add(stream);
      this.#connection.send(withHead(`[${stream.id},${stream.sent},`, call.body));
    }
    this.#watchBacklog();
  }

  #takeAllowance(): boolean {
    if (this.#cancelWait !== undefined) return false;
    const { callsPerSecond } = this.#connection.terms;
    const now = this.#clock.now();
    const waitMs = (this.#allowance ??= new TokenBucket(callsPerSecond, callsPerSecond, now)).take(now);
    if (waitMs === 0) return true;
    this.#cancelWait = this.#clock.after(waitMs, () => {
      this.#cancelWait = undefined;
      this.#pump();
    });
    return false;
  }

  /** The calls that wait to be sent although there is a connection, and that no later call can replace. */
  #backlog(): number {
    let calls = 0;
    for (const { fixed, sent } of this.#due) calls += fixed - sent;
    return calls;
  }

  #watchBacklog(): void {
    if (this.#backlog() > 0) {
      this.#cancelReport ??= this.#clock.after(backlogMs, () => {
        this.#cancelReport = undefined;
        this.#hasReported = true;
        this.#watchBacklog();
        this.#onBacklog(this.#backlog());
      });
      return;
    }
    this.#cancelReport?.();
    this.#cancelReport = undefined;
    if (!this.#hasReported) return;
    this.#hasReported = false;
    // The listener may make calls, and the call that led here has yet to return its number.
    this.#clock.after(0, () => this.#onBacklog(0));
  }
}

function count(total: { calls: number; bytes: number }, { bytes }: Call, sign: number): void {
  total.calls += sign;
  total.bytes += sign * bytes;
}

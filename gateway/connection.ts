import { limits } from "../common/limits.ts";
import { TokenBucket } from "../common/token-bucket.ts";
import { Parting } from "../proto/gen/handover/session/v1/session_pb.ts";
import {
  binarySubprotocol,
  type CallFrame,
  callWindow,
  type ClientFrame,
  type CloseCode,
  type GatewayFrame,
  mayResume,
  type Message,
} from "../proto/handover/client/v1/client.ts";
import { Alarm } from "../sdk/link/agenda.ts";
import { loginMs, parseToken } from "../sdk/link/token.ts";
import type { Uplink } from "../sdk/link/uplink.ts";
import { readMessage } from "./frames.ts";
import type { LoginClient, Logins } from "./logins.ts";
import { Outbox, type Outgoing } from "./outbox.ts";
import type { Paced, Pacer } from "./pacer.ts";
import type { GatewaySettings } from "./settings.ts";
import { Stream, type StreamClient } from "./stream.ts";
import type { Streams } from "./streams.ts";

/** What a connection uses of its gateway. */
export interface ConnectionHub {
  readonly settings: GatewaySettings;
  readonly uplink: Pick<Uplink, "clock" | "agenda" | "random">;
  readonly streams: Streams;
  readonly logins: Logins;
  readonly pacer: Pacer;
  /** Returns why there is no seat for the connection, if there is none. */
  seat(connection: Connection): string | undefined;
  watchCongestion(connection: Connection): void;
  forget(connection: Connection, code: CloseCode | undefined): void;
}

/** Who is at the other end, as `authenticate` is told. */
export interface Peer {
  readonly address: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** The way to one client. It loses only a tail. */
export interface ClientSocket {
  /** The client speaks the binary subprotocol. */
  readonly isBinary: boolean;
  send(messages: readonly Outgoing[]): void;
  close(code: CloseCode): void;
  /** The client has begun a session, and has a seat until the connection closes. */
  seated?(): void;
  /** What has been sent and has not left this process. */
  readonly bufferedBytes: number;
}

/** Past this, frames are left with their objects, where a newer state frame replaces an older one. */
const congestionBytes = 256 * 2 ** 10;
const messageBytes = 64 * 2 ** 10;
/** Calls are kept and counted with their bytes in base64, so a binary client's full window can be this much larger. */
const base64Growth = 1.5;
/** About two seconds of a 30 Hz room. A client acknowledges every 16. */
const viewWindow = 64;
export const silentBeats = 3;
/** An Actor's own, its room's, and those of rooms that it has just left. */
const streamsAtOnce = 8 * limits.actorsPerSession;

/** One client's socket. As an alarm, it is the heartbeat. */
export class Connection extends Alarm implements Paced, LoginClient, StreamClient {
  readonly peer: Peer;
  readonly isBinary: boolean;
  flushedAt: number = -Infinity;
  waitingSince: number = Infinity;
  isCongested: boolean = false;

  readonly #gateway: ConnectionHub;
  readonly #socket: ClientSocket;
  readonly #streams = new Map<number, Stream>();
  readonly #allowance: TokenBucket;
  /** By stream: how many view frames have been written, and how many of them the client has read. */
  readonly #views = new Map<number, { written: number; read: number }>();
  readonly #outbox: Outbox;
  #isClosed = false;
  #silence = 0;
  /** Until then it may be without a stream. */
  #idleUntil: number;
  #withdrawLogin: (() => void) | undefined = undefined;
  readonly #unaccepted = { calls: 0, bytes: 0 };
  readonly #unreported = { calls: 0, bytes: 0 };

  constructor(gateway: ConnectionHub, peer: Peer, socket: ClientSocket) {
    super();
    const { frameBytes, callsPerSecond, heartbeatMs } = gateway.settings;
    const { clock, agenda, random } = gateway.uplink;
    const silenceMs = silentBeats * heartbeatMs;
    this.#gateway = gateway;
    this.peer = peer;
    this.#socket = socket;
    this.isBinary = socket.isBinary;
    this.#outbox = new Outbox(socket.isBinary);
    // The network can bunch up a whole window of calls that the client spaced out, and it has other frames to send.
    const burst = 2 * callsPerSecond + callWindow.calls + streamsAtOnce;
    this.#allowance = new TokenBucket(1.25 * callsPerSecond + 20, burst, clock.now());
    this.#idleUntil = clock.now() + silenceMs;
    agenda.set(this, clock.now() + heartbeatMs * (0.5 + random() / 2));
    this.say(0, 0, "hello", { silenceMs, frameBytes, callsPerSecond });
  }

  receive(message: Message): void {
    if (this.#isClosed) return;
    this.#silence = 0;
    if (typeof message !== "string" && !this.isBinary)
      return this.close("Malformed", `a binary message needs the subprotocol ${binarySubprotocol}`);
    const received = readMessage(message);
    if (typeof received === "string") return this.close("Malformed", received);
    const { frame, text } = received;
    if (!this.#isProgress(frame) && !this.admitFrame()) return;
    const fault = this.#handle(frame, text);
    if (fault !== undefined) this.close("Malformed", fault);
  }

  /** Counts a frame against the client's rate, and closes the connection if it is one too many. */
  admitFrame(): boolean {
    const { settings, uplink } = this.#gateway;
    if (this.#allowance.take(uplink.clock.now()) === 0) return true;
    this.close("TooFrequent", `the limit is ${settings.callsPerSecond} calls a second`);
    return false;
  }

  /** `head` and `rest` make one frame. What gathers until the Pacer flushes goes in one system call. */
  write(head: string, rest: Uint8Array): void {
    this.#outbox.add(head, rest);
    this.#flushSoon();
  }

  writeView(stream: number, body: Uint8Array): void {
    const views = this.#views.get(stream);
    if (views === undefined) return;
    views.written++;
    this.#outbox.addView(stream, body);
    this.#flushSoon();
  }

  lagsInViews(stream: number): boolean {
    const views = this.isBinary ? this.#views.get(stream) : undefined;
    return views !== undefined && views.written - views.read >= viewWindow;
  }

  say(...frame: GatewayFrame): void {
    this.write("", Buffer.from(JSON.stringify(frame)));
  }

  flush(): void {
    const messages = this.#outbox.take();
    if (messages.length === 0 || this.#isClosed) return;
    this.#socket.send(messages);
    if (this.#socket.bufferedBytes >= congestionBytes) this.#gateway.watchCongestion(this);
  }

  /** Returns whether it is congested still. */
  measureCongestion(): boolean {
    return (this.isCongested = !this.#isClosed && this.#socket.bufferedBytes >= congestionBytes / 2);
  }

  welcome(actors: { type: string; id: string; token: string }[]): void {
    this.#idleUntil = this.#gateway.uplink.clock.now() + loginMs;
    this.say(0, 0, "welcome", actors);
  }

  takeSeat(): boolean {
    if (this.#isClosed) return false;
    const refusal = this.#gateway.seat(this);
    if (refusal === undefined) this.#socket.seated?.();
    else this.close("Unavailable", refusal);
    return refusal === undefined;
  }

  /** The client only needs to hear of it before its window is full. */
  onAccepted(calls: number, bytes: number): void {
    this.#unaccepted.calls -= calls;
    this.#unaccepted.bytes -= bytes;
    const unreported = this.#unreported;
    unreported.calls += calls;
    unreported.bytes += bytes;
    if (unreported.calls >= callWindow.calls / 4 || unreported.bytes >= callWindow.bytes / 4) this.#reportAccepted();
  }

  /** Tells the client why, and hangs up. */
  close(code: CloseCode, message: string): void {
    if (this.#isClosed) return;
    this.say(0, 0, "close", code, message);
    this.flush();
    this.closed(code);
    this.#socket.close(code);
  }

  /** The socket has closed. There is a code if this side closed it. */
  closed(code?: CloseCode): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#withdrawLogin?.();
    const parting = code === undefined || mayResume(code) ? Parting.UNSPECIFIED : Parting.LOST;
    for (const stream of this.#streams.values()) stream.end(parting);
    this.#streams.clear();
    this.#gateway.forget(this, code);
  }

  ring(): void {
    const { settings, uplink } = this.#gateway;
    const now = uplink.clock.now();
    // Beats are counted, and not time, so a gateway that has stalled does not blame its clients.
    if (this.#silence++ >= silentBeats) return this.close("Silent", "the client did not answer the pings");
    if (this.#streams.size === 0 && now >= this.#idleUntil) return this.close("Silent", "no session began in time");
    uplink.agenda.set(this, now + settings.heartbeatMs);
    for (const stream of this.#streams.values()) stream.check();
    this.#reportAccepted();
    this.say(0, 0, "ping");
  }

  #flushSoon(): void {
    if (this.#outbox.bytes >= messageBytes) this.flush();
    else this.#gateway.pacer.flushSoon(this);
  }

  /** Progress is bounded by what the game sends, so it is free of the rate limit. */
  #isProgress(frame: ClientFrame): boolean {
    if (frame[2] !== "ack") return false;
    const [id, number, , views = 0] = frame;
    return (
      number > (this.#streams.get(id)?.acknowledged ?? Infinity) || views > (this.#views.get(id)?.read ?? Infinity)
    );
  }

  #reportAccepted(): void {
    this.#unreported.calls = this.#unreported.bytes = 0;
    for (const stream of this.#streams.values()) stream.reportAccepted();
  }

  /** Returns what is wrong with the frame, if anything. */
  #handle(frame: ClientFrame, text: string): string | void {
    if (frame[2] === "pong") return;
    if (frame[2] === "login") return this.#logIn(text);
    if (frame[2] === "attach") return this.#attach(frame[0], frame[1], frame[3], frame[4], frame[5] ?? 0);
    const stream = this.#streams.get(frame[0]);
    if (stream === undefined) return `stream ${frame[0]} is not attached to this connection`;
    if (frame[2] === "ack") return this.#acknowledge(stream, frame[1], frame[3]);
    if (frame[2] !== "leave") return this.#call(stream, frame, text);
    this.#streams.delete(stream.id);
    this.#views.delete(stream.id);
    stream.end(Parting.LEFT);
  }

  #acknowledge(stream: Stream, number: number, read: number | undefined): string | void {
    const views = this.#views.get(stream.id)!;
    if (read !== undefined && read > views.written) return `view ${read} has not been sent`;
    views.read = Math.max(views.read, read ?? 0);
    if (!stream.acknowledge(number)) return `frame ${number} has not been sent`;
  }

  #logIn(text: string): string | void {
    if (this.#withdrawLogin !== undefined || this.#streams.size > 0) return "login must be the first frame";
    this.#idleUntil = this.#gateway.uplink.clock.now() + loginMs;
    this.#withdrawLogin = this.#gateway.logins.begin(this, text);
  }

  #attach(id: number, received: number, token: string, attempt: number, accepted: number): string | void {
    if (this.#streams.has(id)) return `stream ${id} is attached already`;
    if (this.#streams.size >= streamsAtOnce) return `a connection has at most ${streamsAtOnce} streams`;
    const name = parseToken(token);
    if (name === undefined) return this.close("SessionLost", "the token is not valid");
    // Each attachment costs its host a replay of the whole backlog.
    const twin = [...this.#streams.values()].find((stream) => stream.isNamed(name));
    if (twin !== undefined) return `that token is attached already, as stream ${twin.id}`;
    const stream = new Stream(this.#gateway.streams, this, id, name, { received, attempt, accepted });
    this.#streams.set(id, stream);
    this.#views.set(id, { written: 0, read: 0 });
    stream.catchUp();
  }

  #call(stream: Stream, [, number]: CallFrame, text: string): string | void {
    if (!stream.isAttached) return `stream ${stream.id} takes no call before it is attached`;
    if (number !== stream.lastCall + 1) return `the next call on stream ${stream.id} is ${stream.lastCall + 1}`;
    const unaccepted = this.#unaccepted;
    const windowBytes = callWindow.bytes * (this.isBinary ? base64Growth : 1);
    if (unaccepted.calls >= callWindow.calls || unaccepted.bytes >= windowBytes) {
      return this.close("TooFrequent", "too many calls are waiting to be accepted");
    }
    if (this.#gateway.streams.callBytes >= limits.pendingBytes)
      return this.close("Unavailable", "this gateway is full");
    unaccepted.calls++;
    unaccepted.bytes += text.length;
    stream.call(text);
  }
}

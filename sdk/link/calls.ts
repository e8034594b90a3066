import { type Clock, sleep } from "../../common/clock.ts";
import { type ErrorCode, fromFailure, HandoverError, toFailure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import type { Call, Result, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Codec } from "../codec/index.ts";
import { ActionAlarm, type Agenda } from "./agenda.ts";
import type { Held } from "./held.ts";
import { decodePayload } from "./payload.ts";
import type { SidecarLink } from "./sidecar-link.ts";

/** The sidecar enforces deadlines. A sidecar that is this much later is taken to have stalled. */
const backstopMs = 2_000;
const sweepGapMs = 100;

export function newCall(key: string, handler: string, payload: Uint8Array, start: Start, timeoutMs: number): Call {
  return {
    $typeName: "handover.model.v1.Call",
    id: 0,
    key,
    handler,
    payload,
    wantsReply: false,
    generation: 0,
    start,
    toSpot: false,
    mayRetire: false,
    traceparent: "",
    tracestate: "",
    timeoutMs,
    origin: 0,
    sender: "",
    sequence: 0,
    after: 0,
  };
}

export const ignore = (): void => {};

export function hasCode(caught: unknown, ...codes: ErrorCode[]): boolean {
  return caught instanceof HandoverError && codes.includes(caught.code);
}

export interface Watchers {
  /** Takes the call until its sender's state is confirmed. It goes when it is released. */
  readonly hold?: (held: Held) => void;
  /** For a numbered send. From then on, nobody counts as waiting for the call. */
  readonly onAccepted?: () => void;
}

class Pending {
  readonly call: Call;
  readonly codec: Codec | undefined;
  readonly deadline: number;
  readonly promise: Promise<unknown>;
  resolve!: (value: unknown) => void;
  reject!: (error: unknown) => void;
  sent: boolean = false;
  /** It waits for the store to have its sender's state. */
  isHeld: boolean = false;
  onAccepted: (() => void) | undefined = undefined;
  /** Nobody waits for its result. */
  isAside: boolean = false;
  unlisten: (() => void) | undefined = undefined;

  constructor(call: Call, codec: Codec | undefined, deadline: number) {
    this.call = call;
    this.codec = codec;
    this.deadline = deadline;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }
}

/** The calls that this app has made and that have no result yet. */
export class Calls {
  readonly #link: SidecarLink;
  readonly #agenda: Agenda;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #pending = new Map<number, Pending>();
  /** Many calls may share a signal. Each listener on it would make the next slower to add, and Node warns past ten. */
  readonly #listening = new Map<AbortSignal, { readonly calls: Set<Pending>; readonly abort: () => void }>();
  readonly #sweeper = new ActionAlarm(() => this.#sweep());
  #lastId = 0;
  #bytes = 0;
  #pauses = 0;
  #aside = 0;
  #quietUntil = -Infinity;
  #unlogged = 0;

  constructor(link: SidecarLink, agenda: Agenda, clock: Clock, log: Log) {
    this.#link = link;
    this.#agenda = agenda;
    this.#clock = clock;
    this.#log = log;
  }

  get isWaiting(): boolean {
    return this.#pending.size - this.#aside + this.#pauses > 0;
  }

  /** The wait between two calls of one operation. */
  pause(waitMs: number): Promise<void> {
    return this.waitFor(sleep(this.#clock, waitMs));
  }

  /** Counts as waiting for something that is no call, so that a fake clock goes on meanwhile. */
  waitFor<Value>(promise: Promise<Value>): Promise<Value> {
    this.#pauses++;
    return promise.finally(() => this.#pauses--);
  }

  /** Throws if the call cannot be made now. */
  check(call: Call, signal?: AbortSignal): void {
    if (this.#link.hasEnded) throw new HandoverError("Closed", "the connection to the fleet has been closed");
    if (signal?.aborted) throw new HandoverError("Aborted", "the call was aborted", { cause: signal.reason });
    if (this.#pending.size >= limits.pendingCalls || this.#bytes + call.payload.length > limits.pendingBytes) {
      throw new HandoverError(
        "Overloaded",
        `this app already has ${this.#pending.size} unsettled calls, with ${this.#bytes} bytes`,
      );
    }
  }

  /** Throws if the call cannot be made. The reply is decoded with `codec`, and dropped without one. */
  start(call: Call, codec: Codec | undefined, signal?: AbortSignal, watchers?: Watchers): Promise<unknown> {
    this.check(call, signal);
    call.id = ++this.#lastId;
    const pending = new Pending(call, codec, this.#clock.now() + call.timeoutMs);
    if (signal !== undefined) this.#listen(pending, signal);
    this.#pending.set(call.id, pending);
    this.#bytes += call.payload.length;
    pending.onAccepted = watchers?.onAccepted;
    if (watchers?.hold !== undefined) watchers.hold(this.#held(pending));
    else if (this.#link.isOpen) this.#send(pending);
    this.#agenda.setAtLatest(this.#sweeper, expiryOf(pending));
    return pending.promise;
  }

  /** Makes a call that nobody waits for, and fails only by rejecting. */
  async post(call: Call): Promise<unknown> {
    const result = this.start(call, undefined);
    this.#setAside(this.#pending.get(call.id));
    return result;
  }

  accepted(id: number): void {
    const pending = this.#pending.get(id);
    this.#setAside(pending);
    pending?.unlisten?.();
    pending?.onAccepted?.();
  }

  /** Tells the sidecar to send a call no further. */
  withdraw(id: number): void {
    const pending = this.#pending.get(id);
    if (pending !== undefined) this.#giveUp(pending, new HandoverError("Aborted", "the call was withdrawn"));
  }

  settle({ id, payload, failure }: Result): void {
    const pending = this.#pending.get(id);
    if (pending === undefined) return;
    if (failure !== undefined) return this.#fail(pending, fromFailure(failure));
    this.#remove(pending);
    try {
      pending.resolve(pending.codec && decodePayload(pending.codec, payload));
    } catch (caught) {
      pending.reject(fromFailure({ ...toFailure(caught), mayHaveRun: true }));
    }
  }

  /** Sends the calls that waited for the link, in order. */
  linkOpened(): void {
    const now = this.#clock.now();
    for (const pending of this.#pending.values()) {
      pending.call.timeoutMs = Math.ceil(pending.deadline - now);
      if (pending.call.timeoutMs > 0) this.#send(pending);
      else
        this.#fail(
          pending,
          new HandoverError("DeadlineExceeded", `${describe(pending.call)} ran out of time waiting for the sidecar`),
        );
    }
  }

  linkLost(reason: string): void {
    for (const pending of this.#pending.values()) {
      this.#fail(
        pending,
        pending.sent
          ? new HandoverError("OutcomeUnknown", `${describe(pending.call)} lost its sidecar: ${reason}`)
          : new HandoverError("Closed", `${describe(pending.call)} was not sent: ${reason}`),
      );
    }
  }

  /** Resolves when the calls made so far have settled, but for the SDK's own between objects, which go where those go. */
  async settled(): Promise<void> {
    const awaited = [...this.#pending.values()].filter(
      ({ call, isAside }) => !isAside && call.sequence === 0 && (call.origin === 0 || !call.handler.startsWith("$")),
    );
    await Promise.allSettled(awaited.map(({ promise }) => promise));
  }

  /** Nobody need await a send, so its failure is logged, at most once a second, and never an unhandled rejection. */
  reportUnawaited(promise: Promise<unknown>, key: string, handler: string, error: unknown): void {
    promise.catch(ignore);
    // The SDK's own messages often race with the end of their object, which settles what they were about.
    if (String(handler).startsWith("$") && hasCode(error, "NotFound", "StaleGeneration")) return;
    this.#unlogged++;
    if (this.#clock.now() < this.#quietUntil) return;
    const code = error instanceof HandoverError ? error.code : undefined;
    this.#log.warn({ key, handler, code, err: error, failures: this.#unlogged }, "a message failed");
    this.#quietUntil = this.#clock.now() + 1_000;
    this.#unlogged = 0;
  }

  #setAside(pending: Pending | undefined): void {
    if (pending === undefined || pending.isAside) return;
    pending.isAside = true;
    this.#aside++;
  }

  #held(pending: Pending): Held {
    const isPending = (): boolean => this.#pending.get(pending.call.id) === pending;
    const fail = ({ code, message }: HandoverError): boolean => {
      const notSent = new HandoverError(
        code === "OutcomeUnknown" ? "Closed" : code,
        `${describe(pending.call)} was not sent: ${message}`,
      );
      if (isPending()) this.#fail(pending, notSent);
      return true;
    };
    const release = (): void => {
      pending.isHeld = false;
      pending.call.timeoutMs = Math.max(1, Math.ceil(pending.deadline - this.#clock.now()));
      if (isPending()) this.#send(pending);
    };
    pending.isHeld = true;
    return { release, giveUp: fail, undo: fail, drop: fail };
  }

  #send(pending: Pending): void {
    pending.sent = true;
    this.#link.send({ case: "call", value: pending.call }, pending.call.payload.length);
  }

  #listen(pending: Pending, signal: AbortSignal): void {
    const listener = this.#listening.get(signal) ?? { calls: new Set(), abort: () => this.#abort(signal) };
    // A listener that is there already is not added again.
    signal.addEventListener("abort", listener.abort);
    this.#listening.set(signal, listener);
    listener.calls.add(pending);
    pending.unlisten = () => {
      pending.unlisten = undefined;
      listener.calls.delete(pending);
      if (listener.calls.size > 0) return;
      this.#listening.delete(signal);
      signal.removeEventListener("abort", listener.abort);
    };
  }

  #abort(signal: AbortSignal): void {
    for (const pending of this.#listening.get(signal)?.calls ?? []) {
      const options = { cause: signal.reason, mayHaveRun: pending.sent };
      this.#giveUp(pending, new HandoverError("Aborted", `${describe(pending.call)} was aborted`, options));
    }
  }

  #sweep(): void {
    const now = this.#clock.now();
    let next = Infinity;
    for (const pending of this.#pending.values()) {
      if (expiryOf(pending) > now) next = Math.min(next, expiryOf(pending));
      else if (pending.isHeld)
        this.#fail(
          pending,
          new HandoverError(
            "StoreUnavailable",
            `${describe(pending.call)} was not sent: the store did not confirm its sender's state in time`,
          ),
        );
      else if (!pending.sent) this.#fail(pending, this.#link.unavailable());
      else
        this.#giveUp(
          pending,
          new HandoverError("DeadlineExceeded", `the sidecar did not answer ${describe(pending.call)} in time`, {
            mayHaveRun: true,
          }),
        );
    }
    if (next < Infinity) this.#agenda.set(this.#sweeper, Math.max(next, now + sweepGapMs));
  }

  #giveUp(pending: Pending, error: HandoverError): void {
    if (pending.sent) this.#link.send({ case: "cancel", value: { id: pending.call.id } });
    this.#fail(pending, error);
  }

  #fail(pending: Pending, error: HandoverError): void {
    const { call } = pending;
    this.#remove(pending);
    if (!call.wantsReply && !pending.isAside) this.reportUnawaited(pending.promise, call.key, call.handler, error);
    pending.reject(error);
  }

  #remove(pending: Pending): void {
    this.#pending.delete(pending.call.id);
    this.#bytes -= pending.call.payload.length;
    if (pending.isAside) this.#aside--;
    pending.unlisten?.();
  }
}

function expiryOf({ deadline, sent }: Pending): number {
  return sent ? deadline + backstopMs : deadline;
}

export function describe({ key, handler }: Call): string {
  return `the call of ${handler} on ${JSON.stringify(key)}`;
}

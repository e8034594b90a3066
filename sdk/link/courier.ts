import { addAbortListener } from "node:events";
import { fromBinary } from "@bufbuild/protobuf";
import { HandoverError, isTransient } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { BacklogSchema, type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type Codec, plainCodec } from "../codec/index.ts";
import { ActionAlarm } from "./agenda.ts";
import { hasCode, ignore, newCall } from "./calls.ts";
import { Errand, type Receiver, retryMs, Route } from "./errand.ts";
import type { Held } from "./held.ts";
import type { Keeper, SavedCourier } from "./keeper.ts";
import { noBytes } from "./payload.ts";
import type { Letter } from "./postbag.ts";
import type { Uplink } from "./uplink.ts";

// Each send has a number, and its sender keeps it until the receiver reports that its turn is confirmed. The receiver
// stores the last number with that turn's effect, so a repeat changes nothing. A call also names the last send ahead of
// it, and a receiver that has not run that send turns the call down as OutOfOrder. So none can pass one that was lost.

/** A repeat waits this long for its receipt. A receiver that is only slow then gets few of them. */
const receiptMs = 10 * 60_000;
/** A receiver keeps a sender's number until the sender has been quiet for this long, and says so. */
const forgetMs = 5_000;

/** `send` throws this where it would otherwise reject, since a turn that does not await it must not go on as if it had sent. */
export class OutboxFull extends HandoverError {}

/** Has one sender's sends run exactly once and in order, whichever host crashes. */
export class Courier {
  readonly #uplink: Uplink;
  #id: string;
  readonly #routes = new Map<string, Route>();
  readonly #forgetting = new ActionAlarm(() => this.#forgetQuiet(forgetMs));
  /** The calls that are out, by their ids. */
  readonly #attempts = new Set<number>();
  #keeper: Keeper | undefined;
  #lastSequence: number;
  #sends = 0;
  #bytes = 0;
  #isClosed = false;

  /** With `saved`, nothing is sent before `resume`. */
  constructor(uplink: Uplink, keeper?: Keeper, saved?: SavedCourier) {
    this.#uplink = uplink;
    this.#keeper = keeper;
    this.#id = saved?.id ?? uplink.newId();
    this.#lastSequence = saved?.lastSequence ?? 0;
    for (const receiver of saved?.receivers ?? []) this.#routeTo(receiver);
    for (const call of fromBinary(BacklogSchema, saved?.sends ?? noBytes).outbox)
      this.#add(Object.assign(new Errand(call, plainCodec, -Infinity), { mayHaveRun: true }));
  }

  /** Some send has no receipt yet. */
  get hasSends(): boolean {
    return this.#sends > 0;
  }

  get isEmpty(): boolean {
    return this.#routes.size === 0;
  }

  /** Whether a call has to go through this courier: it is a send, or it must not pass one. */
  takes({ wantsReply, key }: Call): boolean {
    return !wantsReply || !!this.#routes.get(key)?.errands.size;
  }

  /**
   * An object's send resolves once it is accepted, or at its deadline if the object has stored it. Any other send
   * resolves with its receipt, or once it is accepted and the store has its letter. Throws if the outbox is full.
   */
  start(call: Call, codec: Codec, signal: AbortSignal | undefined): Promise<unknown> {
    const { clock, calls } = this.#uplink;
    calls.check(call, signal);
    if (!call.wantsReply) {
      const isFull = this.#sends >= limits.outboxMessages || this.#bytes + call.payload.length > limits.outboxBytes;
      if (isFull && this.#keeper !== undefined)
        throw new OutboxFull(
          "Overloaded",
          `the object has ${this.#sends} undelivered sends, with ${this.#bytes} bytes`,
        );
      if (this.#sends >= limits.pendingCalls || this.#bytes + call.payload.length > limits.pendingBytes)
        throw new HandoverError(
          "Overloaded",
          `this app has ${this.#sends} undelivered sends, with ${this.#bytes} bytes`,
        );
      call.sequence = ++this.#lastSequence;
    }
    const errand = new Errand(call, codec, clock.now() + call.timeoutMs, signal);
    const promise = (errand.promise = new Promise((resolve, reject) => (errand.settle = { resolve, reject })));
    const route = this.#add(errand);
    if (this.#keeper === undefined) this.#release(route, errand);
    else this.#keeper.hold(this.#heldAtGate(route, errand));
    // That receiver cannot run before this turn has ended, and is confirmed along with it.
    if (errand.isSend && this.#keeper?.isForOwnQueue(call) === true) this.#resolve(errand, undefined);
    return promise;
  }

  /** Makes a send that resolves once the store has its letter, whether or not any host takes it yet. */
  post(call: Call): Promise<unknown> {
    const sent = this.start(call, plainCodec, undefined);
    this.#keepLetters(this.#routeTo(call), call.sequence);
    return sent;
  }

  /**
   * Another copy of the object may have used any later number, and receivers would drop new sends as repeats. The sends
   * that came in the image keep the old id, under which they may have run. Call it before `resume`.
   */
  takeNewId(): void {
    for (const { errands } of this.#routes.values()) for (const { call } of errands) call.sender ||= this.#id;
    this.#id = this.#uplink.newId();
  }

  /** Sends again what came in an image. After a crash, the numbers skip any that a lost turn may have used. */
  resume(hasCrashed: boolean): void {
    if (hasCrashed) this.#lastSequence += 2 ** 24;
    for (const route of this.#routes.values()) {
      for (const errand of route.errands)
        this.#keeper?.hold({ isInImage: true, release: () => this.#release(route, errand) });
      this.#noteIfQuiet(route);
    }
  }

  save(): SavedCourier {
    const routes = [...this.#routes.values()];
    const sends: Uint8Array[] = [];
    for (const { errands } of routes) for (const errand of errands) if (errand.isSend) sends.push(errand.asBacklog);
    const receivers = routes.map(({ receiver }) => receiver);
    return { id: this.#id, lastSequence: this.#lastSequence, receivers, sends: Buffer.concat(sends) };
  }

  /** Its object has been destroyed. What is left is still delivered. */
  outliveKeeper(): void {
    this.#keeper = undefined;
  }

  /** The sends that have no receipt, for the store to keep along with the destruction of their sender. */
  leaveLetters(): Call[] {
    return [...this.#routes.values()].flatMap((route) =>
      [...route.errands].flatMap((errand) => {
        if (!errand.isSend) return [];
        const letter = this.#letterFor(route, errand);
        this.#uplink.postbag.noteKept(letter);
        return letter.call;
      }),
    );
  }

  /** Its object has left this host. With `isCarried`, the sends have gone along. */
  close(isCarried: boolean): void {
    this.#isClosed = true;
    this.#uplink.agenda.clear(this.#forgetting);
    const closed = new HandoverError("OutcomeUnknown", "the sender has left this host");
    for (const { errands } of this.#routes.values()) {
      for (const errand of errands) {
        errand.stopWatching?.();
        if (isCarried && errand.isSend) this.#resolve(errand, undefined);
        else if (errand.isSend || errand.stage !== "out") this.#reject(errand, closed);
      }
    }
    for (const id of this.#attempts) this.#uplink.calls.withdraw(id);
  }

  /** Resolves when every call has had its result, and every send its receipt or `waitMs` more. */
  async finish(waitMs: number): Promise<void> {
    const { calls, clock } = this.#uplink;
    const errands = [...this.#routes.values()].flatMap((route) => [...route.errands]);
    await Promise.allSettled(errands.flatMap(({ promise }) => promise ?? []));
    const isOwing = (): boolean => this.hasSends || [...this.#routes.values()].some(({ letters }) => letters > 0);
    for (const until = clock.now() + waitMs; isOwing() && clock.now() < until;) await calls.pause(retryMs.first);
    this.#forgetQuiet(0);
  }

  #routeTo(receiver: Receiver): Route {
    let route = this.#routes.get(receiver.key);
    if (route === undefined) this.#routes.set(receiver.key, (route = new Route(receiver)));
    return route;
  }

  #add(errand: Errand): Route {
    const route = this.#routeTo(errand.call);
    route.errands.add(errand);
    if (errand.isSend) this.#count(errand, 1);
    errand.needsLetter = errand.isSend && this.#keeper === undefined;
    if (errand.needsLetter) route.unlettered.add(errand);
    return route;
  }

  #remove(route: Route, errand: Errand): void {
    if (!route.errands.delete(errand)) return;
    if (errand.isSend) this.#count(errand, -1);
    if (errand.letter === undefined) route.unlettered.delete(errand);
    else this.#uplink.postbag.drop(errand.letter, () => route.letters--);
    this.#noteIfQuiet(route);
  }

  #letterFor(route: Route, errand: Errand): Letter {
    if (errand.letter !== undefined) return errand.letter;
    route.letters++;
    route.unlettered.delete(errand);
    return (errand.letter = {
      call: { ...errand.call, sender: errand.call.sender || this.#id },
      onKept: () => this.#resolve(errand, undefined),
      onLeftBehind: () => (route.isLeftBehind = true),
    });
  }

  #accepted(route: Route, errand: Errand): void {
    if (errand.needsLetter) this.#keepLetters(route, errand.call.sequence);
    else this.#resolve(errand, undefined);
  }

  /** Whoever delivers a letter must have the earlier sends too, or the receiver would take them for repeats. */
  #keepLetters(route: Route, through: number): void {
    for (const errand of route.unlettered) {
      if (errand.call.sequence > through) break;
      this.#uplink.postbag.keep(this.#letterFor(route, errand));
    }
  }

  #count({ call }: Errand, sign: 1 | -1): void {
    this.#sends += sign;
    this.#bytes += sign * call.payload.length;
    this.#keeper?.changed();
  }

  #heldAtGate(route: Route, errand: Errand): Held {
    const { agenda } = this.#uplink;
    const cancel = (error: HandoverError): boolean => {
      agenda.clear(overdue);
      this.#remove(route, errand);
      this.#reject(errand, new HandoverError(error.code, `the call was not sent: ${error.message}`));
      return true;
    };
    // A send stays in the outbox, since a later image may hold it along with the change that it belongs to.
    const giveUp = (error: HandoverError): boolean => {
      if (!errand.isSend) return cancel(error);
      this.#reject(
        errand,
        new HandoverError(error.code, `the send goes once its sender is saved: ${error.message}`, { mayHaveRun: true }),
      );
      return false;
    };
    const overdue = new ActionAlarm(() =>
      giveUp(new HandoverError("StoreUnavailable", "the store did not confirm the sender's state in time")),
    );
    agenda.set(overdue, errand.deadline);
    const release = (): void => {
      agenda.clear(overdue);
      this.#release(route, errand);
    };
    return { isInImage: errand.isSend, release, giveUp, undo: cancel, drop: () => agenda.clear(overdue) };
  }

  #release(route: Route, errand: Errand): void {
    if (!route.errands.has(errand) || this.#isClosed) return;
    if (route.isRecovering) this.#putOff(route, errand);
    else this.#attempt(route, errand);
  }

  /** The errand goes when its route has recovered. Until then, its caller's deadline and signal are watched here. */
  #putOff(route: Route, errand: Errand): void {
    const { agenda } = this.#uplink;
    const { call, signal, isSend } = errand;
    errand.stage = "ready";
    if (errand.settle === undefined) return;
    const giveUp = (code: "DeadlineExceeded" | "Aborted"): void => {
      errand.stopWatching?.();
      if (code === "DeadlineExceeded" && isSend && this.#keeper?.isStored() === true)
        return this.#resolve(errand, undefined);
      const message = `the call of ${call.handler} on ${JSON.stringify(call.key)} waited behind an undelivered send`;
      this.#remove(route, errand);
      this.#reject(errand, new HandoverError(code, message, { mayHaveRun: errand.mayHaveRun }));
    };
    const overdue = new ActionAlarm(() => giveUp("DeadlineExceeded"));
    const listening = signal && addAbortListener(signal, () => errand.stage === "ready" && giveUp("Aborted"));
    agenda.set(overdue, errand.deadline);
    errand.stopWatching = () => {
      agenda.clear(overdue);
      listening?.[Symbol.dispose]();
    };
  }

  #attempt(route: Route, errand: Errand): void {
    const { calls, clock } = this.#uplink;
    const { isSend, settle, deadline } = errand;
    const ahead = route.lastSendOut;
    const call: Call = {
      ...errand.call,
      wantsReply: true,
      origin: this.#keeper?.origin ?? errand.call.origin,
      sender: errand.call.sender || this.#id,
      after: ahead !== undefined && route.errands.has(ahead) ? ahead.call.sequence : 0,
      timeoutMs: settle === undefined ? receiptMs : Math.max(1, Math.ceil(deadline - clock.now())),
    };
    errand.stage = "out";
    errand.stopWatching?.();
    route.out++;
    if (isSend) route.lastSendOut = errand;
    const returned = (error: unknown, value?: unknown): void => {
      this.#attempts.delete(call.id);
      route.out--;
      if (error === undefined) {
        route.retryMs = retryMs.first;
        this.#remove(route, errand);
        this.#resolve(errand, isSend ? undefined : value);
      } else this.#failed(route, errand, error as HandoverError);
      if (route.isRecovering && route.out === 0) this.#recoverLater(route);
    };
    try {
      const onAccepted = isSend ? () => this.#accepted(route, errand) : undefined;
      calls
        .start(call, isSend ? undefined : errand.codec, errand.signal, { onAccepted })
        .then((value) => returned(undefined, value), returned);
      if (isSend) this.#attempts.add(call.id);
    } catch (caught) {
      route.isRecovering = true;
      queueMicrotask(() => returned(caught));
    }
  }

  #failed(route: Route, errand: Errand, latest: HandoverError): void {
    const { link, clock } = this.#uplink;
    const hidesDoubt = errand.mayHaveRun && !latest.mayHaveRun;
    const error = hidesDoubt ? new HandoverError(latest.code, latest.message, { mayHaveRun: true }) : latest;
    errand.mayHaveRun = error.mayHaveRun;
    if (this.#isClosed) return this.#reject(errand, error);
    // The handler has had its turn, and its host has logged what it threw.
    if (errand.isSend && hasCode(error, "HandlerFailed", "Refused")) {
      this.#remove(route, errand);
      return this.#resolve(errand, undefined);
    }
    if (errand.isSend || hasCode(error, "OutOfOrder")) route.isRecovering = true;
    if (errand.isSend && this.#keeper?.isStored() === true && isTransient(error.code) && clock.now() >= errand.deadline)
      this.#resolve(errand, undefined);
    if (!link.hasEnded && this.#isWorthRepeating(errand, error)) return this.#putOff(route, errand);
    this.#remove(route, errand);
    const isAwaited = errand.settle !== undefined;
    this.#reject(errand, error);
    if (!errand.isSend || link.hasEnded) return;
    const { key, handler } = errand.call;
    // Each is logged, since its sender has counted on it.
    if ((!isAwaited || this.#keeper !== undefined) && !handler.startsWith("$"))
      this.#uplink.log.warn({ key, handler, code: error.code, err: error }, "a send cannot be delivered");
    if (!hasCode(error, "Aborted")) this.#keeper?.onUndeliverable(errand.call, error);
  }

  #isWorthRepeating(errand: Errand, error: HandoverError): boolean {
    if (hasCode(error, "OutOfOrder")) return true;
    if (!errand.isSend) return false;
    if (this.#keeper?.isFrozen() === true && !hasCode(error, "Aborted")) return true;
    // A send that has resolved, or that its sender has stored, is owed.
    if (errand.settle === undefined) return isTransient(error.code) || hasCode(error, "Aborted");
    if (this.#keeper?.isStored() === true) return isTransient(error.code);
    return hasCode(error, "OutcomeUnknown") && this.#uplink.clock.now() < errand.deadline;
  }

  #recoverLater(route: Route): void {
    const { agenda, clock } = this.#uplink;
    const again = (): void => {
      route.isRecovering = false;
      route.lastSendOut = undefined;
      for (const errand of route.errands) {
        if (errand.stage !== "ready" || route.isRecovering || this.#isClosed) break;
        this.#attempt(route, errand);
      }
    };
    if (route.errands.size === 0) return again();
    agenda.set(new ActionAlarm(again), clock.now() + route.retryMs);
    route.retryMs = Math.min(2 * route.retryMs, retryMs.longest);
  }

  /** A send that has resolved is owed, so its caller's deadline and signal no longer count. */
  #resolve(errand: Errand, value: unknown): void {
    errand.stopWatching?.();
    errand.settle?.resolve(value);
    errand.settle = errand.signal = undefined;
  }

  #reject(errand: Errand, error: HandoverError): void {
    const { settle, promise, call, isSend } = errand;
    if (settle === undefined || promise === undefined) return;
    errand.settle = errand.signal = undefined;
    if (isSend) this.#uplink.calls.reportUnawaited(promise, call.key, call.handler, error);
    settle.reject(error);
  }

  #noteIfQuiet(route: Route): void {
    if (route.errands.size > 0 || this.#isClosed) return;
    route.quietSince = this.#uplink.clock.now();
    this.#uplink.agenda.setAtLatest(this.#forgetting, route.quietSince + forgetMs);
  }

  #forgetQuiet(afterMs: number): void {
    const { agenda, calls, clock, link } = this.#uplink;
    const now = clock.now();
    for (const { receiver, errands, out, letters, quietSince, isLeftBehind } of this.#routes.values()) {
      if (errands.size > 0 || isLeftBehind) continue;
      if (out + letters > 0 || now < quietSince + afterMs || this.#keeper?.isFrozen() === true) {
        agenda.setAtLatest(this.#forgetting, now + forgetMs);
        continue;
      }
      this.#routes.delete(receiver.key);
      const call = {
        ...newCall(receiver.key, "$forget", noBytes, Start.NEVER, receiptMs),
        ...receiver,
        sender: this.#id,
      };
      // Sends that are made meanwhile come behind it, and the number spares them.
      call.after = this.#lastSequence;
      const release = (): void => void (link.isOpen && calls.post(call).catch(ignore));
      this.#keeper?.changed();
      // The store has to know first that the sends are delivered, or a crash could have them repeated.
      if (this.#keeper === undefined) release();
      else this.#keeper.hold({ release });
    }
  }
}

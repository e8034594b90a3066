import type { Cancel } from "../../common/clock.ts";
import { type Failure, failure } from "../../common/error.ts";
import { defaultTimeoutMs, limits } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import type { Carried, Moved, Refused, Route } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type Call, type Result, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { Scheduler } from "../scheduler.ts";
import { checkCall, isRequest } from "../units/admission.ts";
import { isFrozen } from "../units/life.ts";
import type { Residents } from "../units/residents.ts";
import type { Resident } from "../units/unit.ts";
import { detachEveryMs, detachPayload, shortQueue } from "./detach.ts";
import { Lane, type OnResult, PendingCall } from "./lane.ts";
import type { Lanes, Locator } from "./locator.ts";
import { timeoutOf } from "./timeout.ts";

/** A route that has not been used for this long, or at most twice as long, is forgotten. */
const routeIdleMs = 5 * 60_000;
/** Past this many routes, the idle ones are forgotten at once. */
const routesKept = 250_000;
const deadlineResolutionMs = 10;
const hostEnded = failure("OutcomeUnknown", "the object's host ended before it answered");

interface RouterNeeds {
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly app: AppChannel;
  readonly session: StoreSession;
  readonly links: MeshLinks;
  readonly residents: Residents;
  newLocator(lanes: Lanes): Locator;
  /** The object in this slot, whose unit is settling, has no more calls in flight. */
  onAnswered(slot: number): void;
}

/** The sending side: keeps each call until a host accepts it, and each request until its reply. */
export class Router implements Lanes {
  readonly locator: Locator;
  readonly calls = new Map<number, PendingCall>();
  admitted = 0;
  private readonly lanes = new Map<string, Lane>();
  /** Lanes that still hold settled calls. */
  private readonly thinned = new Set<Lane>();
  private forgetRoutesAt = routesKept;
  private pendingBytes = 0;
  private lastOwnId = 0;
  private sweepAtMs = Infinity;
  private cancelSweep: Cancel | undefined;
  private readonly needs: RouterNeeds;

  constructor(needs: RouterNeeds) {
    this.needs = needs;
    this.locator = needs.newLocator(this);
    needs.scheduler.every(routeIdleMs, () => this.forgetIdleRoutes());
    needs.scheduler.every(detachEveryMs, () => this.calls.forEach(({ call }) => detachPayload(call)));
  }

  /** Takes a call from the app. */
  submit(call: Call, nowMs: number): void {
    const lane = this.laneTo(call.key);
    const bytes = call.payload.length;
    let refusal: Failure | undefined;
    if (bytes > limits.payloadBytes) {
      refusal = failure("PayloadTooLarge", `the payload has ${bytes} bytes, and the limit is ${limits.payloadBytes}`);
    } else if (lane.held.length >= limits.heldMessages || lane.heldBytes + bytes > limits.heldBytes) {
      refusal = failure(
        "Overloaded",
        `${lane.held.length} messages are already waiting for ${call.key} to accept them`,
      );
    } else if (this.calls.size >= limits.pendingCalls || this.pendingBytes + bytes > limits.pendingBytes) {
      refusal = failure("Overloaded", `this app has ${this.calls.size} unsettled calls`);
    }
    if (refusal !== undefined) return this.needs.app.send({ case: "result", value: { id: call.id, failure: refusal } });
    const pending = new PendingCall(this, call, lane, nowMs + (call.timeoutMs || defaultTimeoutMs));
    call.timeoutMs = 0;
    const origin = call.origin === 0 ? undefined : this.needs.residents.inSlot(call.origin);
    if (origin !== undefined && this.isSendToOwnQueue(call, origin)) {
      // That mailbox may be full or shut until the turn ends, so the turn cannot wait for it.
      this.takeOver(pending);
      // The send counts as accepted, so later calls must not pass it while it waits for the store or follows an old
      // route.
      if (lane.isIdle) lane.link = this.needs.links.toSelf;
    }
    this.admit(pending, origin === undefined || isFrozen(origin.unit.life) ? undefined : origin);
  }

  /** Takes a call that the app here did not make: one of the sidecar's own, or one from an outbox. */
  submitOwn(call: Call, origin: Resident | undefined, timeoutMs: number, onResult: OnResult): void {
    call.id = --this.lastOwnId;
    call.origin = origin?.slot ?? 0;
    const pending = new PendingCall(this, call, this.laneTo(call.key), this.needs.scheduler.now() + timeoutMs);
    pending.onResult = onResult;
    this.admit(pending, origin);
  }

  postponeDeadlines(byMs: number): void {
    for (const pending of this.calls.values()) pending.deadlineMs += byMs;
  }

  /** Sends a message that its sender already takes for accepted. It has no deadline, and a failure is logged. */
  sendFor(sender: Resident | undefined, call: Call): void {
    this.submitOwn(call, sender, Infinity, this.failureLogger(call));
  }

  /** Sends what arrived in the outbox of a unit with these objects. */
  adoptOutbox(objects: readonly Resident[], calls: readonly Call[]): void {
    for (const call of calls) this.sendFor(objects[call.origin], call);
  }

  /** Tells the app that its send is accepted. From then on the send has no deadline, and travels with its sender. */
  takeOver(pending: PendingCall): void {
    if (pending.call.sequence > 0) return this.tellAccepted(pending);
    this.needs.app.send({ case: "result", value: { id: pending.call.id } });
    pending.deadlineMs = Infinity;
    pending.onResult = this.failureLogger(pending.call);
  }

  cancel(id: number): void {
    const pending = this.calls.get(id);
    if (pending === undefined || pending.stage === "packed") return;
    this.settle(pending, failure("Aborted", "the call was aborted", pending.stage !== "held"));
    if (pending.stage !== "held") return;
    // Dropped in bulk, so that aborting many calls does not take quadratic time.
    this.thinned.add(pending.lane);
    this.sweepBy(this.needs.scheduler.now() + deadlineResolutionMs);
  }

  /** Some call is unsettled that a host may yet take or answer. With `ofObjects`, only the sends of objects count. */
  awaitsLiveHosts(ofObjects: boolean): boolean {
    for (const { stage, lane, link, call } of this.calls.values()) {
      if (ofObjects && (call.origin === 0 || isRequest(call) || stage === "accepted")) continue;
      if (stage === "held" ? lane.awaits !== "host" : link !== undefined) return true;
    }
    return false;
  }

  laneTo(key: string): Lane {
    let lane = this.lanes.get(key);
    if (lane === undefined) {
      if (this.lanes.size >= this.forgetRoutesAt) this.forgetIdleRoutes();
      this.lanes.set(key, (lane = new Lane(key)));
    }
    lane.wasUsed = true;
    return lane;
  }

  /** Drops a route that is not worth keeping. */
  forget(lane: Lane): void {
    if (lane.isIdle && this.lanes.get(lane.key) === lane) this.lanes.delete(lane.key);
  }

  /** Takes back a packed call. Its lane may have been forgotten meanwhile. */
  requeue(pending: PendingCall): void {
    pending.lane = this.laneTo(pending.call.key);
    this.hold(pending);
  }

  private hold(pending: PendingCall): void {
    const { lane } = pending;
    pending.stage = "held";
    if (lane.held.length === 0 && lane.link !== undefined && this.hasRoom(lane))
      return this.transmit(pending, lane.link);
    if (lane.held.length >= shortQueue) detachPayload(pending.call);
    lane.held.push(pending);
    lane.heldBytes += pending.call.payload.length;
    this.advance(lane);
  }

  /** Puts calls that were in flight and did not get through back at the front of their lane. */
  holdAgain(lane: Lane, calls: readonly PendingCall[]): void {
    for (const pending of calls) {
      pending.stage = "held";
      if (!pending.isSettled) lane.heldBytes += pending.call.payload.length;
    }
    lane.held = calls.filter(({ isSettled }) => !isSettled).concat(lane.held);
    for (const pending of calls) this.countAnswered(pending);
  }

  /** Sends what the lane holds, or finds out where to. */
  advance(lane: Lane): void {
    const { link, held } = lane;
    if (lane.awaits !== undefined || held.length === 0) return;
    if (link === undefined) return this.locator.locate(lane);
    let count = 0;
    while (count < held.length && this.hasRoom(lane)) {
      const pending = held[count++] as PendingCall;
      lane.heldBytes -= pending.call.payload.length;
      if (!pending.isSettled) this.transmit(pending, link);
    }
    held.splice(0, count);
  }

  /** `last` has been accepted, and so has everything before it in its lane. */
  acceptThrough(last: PendingCall): void {
    const { lane } = last;
    for (let pending: PendingCall | undefined; pending !== last;) {
      pending = lane.inFlight.shift() as PendingCall;
      lane.inFlightBytes -= pending.call.payload.length;
      this.accept(pending);
    }
    if (lane.held.length > 0 && lane.inFlight.length <= limits.inFlightMessages / 2) this.advance(lane);
    else if (last.call.mayRetire) this.forget(lane);
  }

  accept(pending: PendingCall): void {
    pending.stage = "accepted";
    if (!pending.call.wantsReply) this.settle(pending, undefined);
    else if (pending.call.sequence > 0) this.tellAccepted(pending);
    this.countAnswered(pending);
  }

  markInFlight(pending: PendingCall): void {
    pending.stage = "in-flight";
    if (pending.origin !== undefined) pending.origin.unanswered++;
  }

  settle(pending: PendingCall, failed: Failure | undefined, result?: Result): void {
    if (pending.isSettled) return;
    const { id, payload } = pending.call;
    pending.isSettled = true;
    this.calls.delete(id);
    this.pendingBytes -= payload.length;
    pending.origin?.outbound?.delete(pending);
    if (pending.onResult !== undefined) pending.onResult(failed);
    else this.needs.app.send({ case: "result", value: result ?? { id, failure: failed } }, result?.payload.length);
  }

  onResult(result: Result): void {
    const pending = this.calls.get(result.id);
    if (pending === undefined) return;
    this.settle(pending, result.failure, result);
    if (pending.call.mayRetire) this.forget(pending.lane);
  }

  onRefused(link: MeshLink, { key, id, full }: Refused): void {
    link.send({ case: "refusalSeen", value: { key } });
    const lane = this.lanes.get(key);
    const index = lane?.inFlightLink === link ? lane.inFlight.findIndex(({ call }) => call.id === id) : -1;
    if (lane === undefined || index < 0) return;
    const calls = this.takeInFlight(lane);
    lane.awaits = full ? "room" : "route";
    this.holdAgain(lane, calls.splice(index));
    for (const pending of calls) this.accept(pending);
  }

  onRoute(link: MeshLink, route: Route): void {
    const lane = this.lanes.get(route.key);
    if (lane?.link === link && lane.awaits !== undefined) this.locator.onRoute(lane, link, route);
  }

  /** A lane with calls under way learns the new owner from their refusal instead, which keeps their order. */
  onMoved(link: MeshLink, { keys, owner }: Moved): void {
    for (const key of keys) {
      const lane = this.lanes.get(key);
      if (lane?.link === link && lane.isIdle) lane.link = this.needs.links.to(owner);
    }
  }

  onCarried({ ids, holder, epoch }: Carried): void {
    for (const id of ids) {
      const pending = this.calls.get(id);
      if (pending === undefined || epoch < pending.carriedAt) continue;
      pending.carriedAt = epoch;
      pending.link = holder === "" ? undefined : this.needs.links.to(holder);
      if (holder === "") this.locator.wake(pending.call.key);
      // Had that host replied or passed the request on, its farewell would have said so.
      else if (pending.link === undefined) this.settle(pending, hostEnded);
    }
  }

  /** Frames up to `mayHaveArrived` may have reached the peer before it ended. Later frames surely did not. */
  onLinkEnded(link: MeshLink, mayHaveArrived: number): void {
    const affected = [...this.lanes.values()].filter((lane) => lane.link === link);
    for (const lane of affected) {
      lane.link = undefined;
      lane.awaits = "store";
      const calls = this.takeInFlight(lane);
      const first = lane.search?.first;
      if (first !== undefined && first.frameNumber > mayHaveArrived) calls.push(...this.locator.takeFirst(lane));
      // A Spot may have started again before the leave, and a second `$left` changes nothing.
      for (const pending of calls.filter(({ call }) => call.handler !== "$left"))
        if (pending.frameNumber <= mayHaveArrived && pending.link === link) this.settle(pending, hostEnded);
      // A call did get through if another host says that the call was carried there.
      for (const pending of calls) if (pending.carriedAt > 0) this.accept(pending);
      this.holdAgain(
        lane,
        calls.filter(({ stage }) => stage === "in-flight"),
      );
    }
    for (const pending of this.calls.values()) {
      if (pending.stage !== "accepted") continue;
      if (pending.link === link) this.settle(pending, hostEnded);
      else if (pending.starter === link && pending.carriedAt === 0) this.followFirst(pending);
    }
    for (const lane of affected) this.locator.resume(lane);
  }

  /**
   * The host that took an Instance Spot's first request has ended. The next host runs the request before any other if
   * the store still has it. So once a later call has been answered, a reply that has not come was lost.
   */
  followFirst(first: PendingCall): void {
    if (first.isSettled) return;
    const call = createCall({
      key: first.call.key,
      handler: "$find",
      wantsReply: true,
      toSpot: true,
      start: Start.NEVER,
    });
    const timeoutMs = first.deadlineMs - this.needs.scheduler.now();
    this.submitOwn(call, undefined, timeoutMs, () => this.settle(first, hostEnded));
  }

  private tellAccepted(pending: PendingCall): void {
    if (pending.isSettled || pending.onResult !== undefined || pending.countsAsAccepted) return;
    pending.countsAsAccepted = true;
    this.needs.app.send({ case: "accepted", value: { id: pending.call.id } });
  }

  private failureLogger({ key, handler, sequence }: Call): OnResult {
    return (failed) => {
      // The sender of a numbered send has its own copy, and hears what becomes of that.
      if (failed === undefined || sequence > 0) return;
      // A Spot that is gone has no list of members to correct.
      if (handler === "$left" && (failed.code === "NotFound" || failed.code === "UnknownType")) return;
      this.needs.log.warn({ key, handler, ...failed }, "a send that travelled with its sender failed");
    };
  }

  private isSendToOwnQueue(call: Call, { unit }: Resident): boolean {
    if (isRequest(call) || isFrozen(unit.life)) return false;
    const to = this.needs.residents.withKey(call.key);
    return to?.unit === unit && !call.handler.startsWith("$") && checkCall(call, to.type, to.generation) === undefined;
  }

  private admit(pending: PendingCall, origin: Resident | undefined): void {
    pending.ordinal = ++this.admitted;
    this.calls.set(pending.call.id, pending);
    this.pendingBytes += pending.call.payload.length;
    if (origin !== undefined) {
      pending.origin = origin;
      (origin.outbound ??= new Set()).add(pending);
    }
    if (pending.deadlineMs < this.sweepAtMs) this.sweepBy(pending.deadlineMs);
    this.hold(pending);
  }

  private hasRoom(lane: Lane): boolean {
    return (
      lane.awaits === undefined &&
      lane.inFlight.length < limits.inFlightMessages &&
      lane.inFlightBytes < limits.inFlightBytes &&
      // Nothing is accepted behind a call that may end its object, so calls sent behind one would be refused and sent
      // again, over and over.
      lane.inFlight.at(-1)?.call.mayRetire !== true
    );
  }

  private transmit(pending: PendingCall, link: MeshLink): void {
    const { lane, call } = pending;
    this.markInFlight(pending);
    lane.inFlight.push(pending);
    lane.inFlightBytes += call.payload.length;
    pending.link = lane.inFlightLink = link;
    pending.frameNumber = link.send({ case: "call", value: call }, call.payload.length, pending);
  }

  private takeInFlight(lane: Lane): PendingCall[] {
    lane.inFlightBytes = 0;
    return lane.inFlight.splice(0);
  }

  private countAnswered({ origin }: PendingCall): void {
    if (origin !== undefined && --origin.unanswered === 0 && origin.isSettling) this.needs.onAnswered(origin.slot);
  }

  // One timer serves every deadline. Most calls settle long before their deadline, so the timer seldom finds work.
  private sweepBy(atMs: number): void {
    if (atMs >= this.sweepAtMs) return;
    const { scheduler } = this.needs;
    this.cancelSweep?.();
    this.sweepAtMs = atMs;
    this.cancelSweep = scheduler.after(atMs - scheduler.now(), () => this.sweep());
  }

  private sweep(): void {
    const nowMs = this.needs.scheduler.now();
    let nextMs = Infinity;
    for (const pending of this.calls.values()) {
      if (pending.deadlineMs > nowMs || pending.stage === "packed") {
        nextMs = Math.min(nextMs, pending.deadlineMs);
        continue;
      }
      if (pending.stage === "held") this.thinned.add(pending.lane);
      this.settle(pending, timeoutOf(pending, this.needs.links, this.needs.session));
    }
    for (const lane of this.thinned) lane.takeHeld(({ isSettled }) => isSettled);
    this.thinned.clear();
    this.sweepAtMs = Infinity;
    this.sweepBy(Math.max(nextMs, nowMs + Math.max(deadlineResolutionMs, this.calls.size / 1_000)));
  }

  private forgetIdleRoutes(): void {
    for (const lane of this.lanes.values()) {
      if (!lane.wasUsed || this.lanes.size > routesKept / 2) this.forget(lane);
      lane.wasUsed = false;
    }
    this.forgetRoutesAt = Math.max(routesKept, 2 * this.lanes.size);
  }
}

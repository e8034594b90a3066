import type { Random } from "../../common/clock.ts";
import { type Failure, failure } from "../../common/error.ts";
import { sendId, typeOfKey } from "../../common/key.ts";
import { releaseOf } from "../../common/standing.ts";
import type { Route } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { type Call, Kind, Start, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { Batcher } from "../batcher.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { MeshLinks } from "../mesh/links.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Location } from "../store/store.ts";
import { checkCall, firstMessageId, hasHandler, unknownHandler } from "../units/admission.ts";
import type { Lane, PendingCall, Search } from "./lane.ts";
import { hostsFor, isUserSpot, placeNew, triersFor } from "./placement.ts";

/** Refusals that hold for every host of the same release. */
const versionWide = new Set(["StateIncompatible", "SetAside"]);

/** What the locator does to lanes and their calls. `Router` describes each of these. */
export interface Lanes {
  readonly admitted: number;
  laneTo(key: string): Lane;
  forget(lane: Lane): void;
  advance(lane: Lane): void;
  holdAgain(lane: Lane, calls: readonly PendingCall[]): void;
  markInFlight(pending: PendingCall): void;
  accept(pending: PendingCall): void;
  followFirst(first: PendingCall): void;
  settle(pending: PendingCall, failed: Failure | undefined): void;
}

interface LocatorNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly random: Random;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly links: MeshLinks;
  readonly lanes: Lanes;
  /** No host offers the lane's type. Whether this host, which is closing, starts the object all the same. */
  startsHere(lane: Lane): boolean;
  /** No host would start an object that was to be woken. */
  onWakeFailed(key: string, reason: Failure): void;
  /** With `cause`, the object exists and no host can read it. Without, some host has it. */
  onLocated(key: string, cause?: string): void;
}

/** Finds the owner for a lane that has no route, and has the object started where there is none. */
export class Locator {
  private readonly lookups: Batcher<Lane>;
  /** Lanes that wait for a host of their type. */
  private readonly stranded = new Set<Lane>();
  private readonly needs: LocatorNeeds;

  constructor(needs: LocatorNeeds) {
    this.needs = needs;
    this.lookups = new Batcher(needs.scheduler, (lanes) => this.lookUp(lanes));
  }

  locate(lane: Lane): void {
    lane.awaits = "store";
    lane.link = undefined;
    searchOf(lane).attempts++;
    this.lookups.add(lane);
  }

  /** Has an object started although no call waits for it. `denier` is a host that is known not to hold it. */
  wake(key: string, denier?: string): void {
    const lane = this.needs.lanes.laneTo(key);
    if (!lane.isIdle) return;
    Object.assign(searchOf(lane), { wakes: true, denier });
    this.locate(lane);
  }

  /** Looks again, if anything still needs the answer. */
  resume(lane: Lane): void {
    if (lane.held.length > 0 || lane.search?.first !== undefined || lane.search?.wakes === true) this.locate(lane);
    else this.conclude(lane, undefined);
  }

  /** Looks again for lanes that wait for a host. */
  resumeStranded(picks: (lane: Lane) => boolean = () => true): void {
    for (const lane of this.stranded) if (picks(lane) && this.stranded.delete(lane)) this.resume(lane);
  }

  onRoute(lane: Lane, from: MeshLink, { owner, failure: refusal, tookFirst }: Route): void {
    const wasActivation = lane.awaits === "activation";
    for (const first of this.takeFirst(lane)) {
      if (first.call.id === tookFirst) this.needs.lanes.accept(first);
      else this.needs.lanes.holdAgain(lane, [first]);
    }
    const link = owner === "" ? undefined : this.needs.links.to(owner);
    if (link !== undefined) return this.conclude(lane, link);
    const search = searchOf(lane);
    search.denier = wasActivation ? undefined : from.peer;
    if (refusal !== undefined) search.refusals.set(from.peer, refusal);
    this.resume(lane);
  }

  takeFirst({ search }: Lane): PendingCall[] {
    if (search?.first === undefined) return [];
    const { first } = search;
    search.first = undefined;
    return [first];
  }

  private async lookUp(lanes: Lane[]): Promise<void> {
    const { session, directory } = this.needs;
    const keys = lanes.map(({ key }) => key);
    const askedFor = this.needs.lanes.admitted;
    const { settled, locations } = await session.run((store, caller) => store.lookup(caller, keys));
    if (keys.some((key) => !directory.knownTypes.has(typeOfKey(key)))) await directory.refresh();
    else if (locations.some((location) => !location?.owner)) await directory.refreshIfStale();
    lanes.forEach((lane, index) => this.decide(lane, locations[index], settled, askedFor));
  }

  private decide(lane: Lane, location: Location | undefined, settled: boolean, askedFor: number): void {
    const search = searchOf(lane);
    if (!settled && (!location?.owner || search.first !== undefined)) return this.retryLater(lane);
    this.learnFateOfFirst(lane, location);
    if (location?.owner) {
      const link = this.needs.links.to(location.owner);
      if (link === undefined) return this.retryLater(lane);
      // The store names an owner that says it does not hold the object. Only that host can correct the record.
      if (location.owner === search.denier) return this.activate(lane, link, undefined);
      return this.conclude(lane, link);
    }

    const typeName = typeOfKey(lane.key);
    const type = this.needs.directory.knownTypes.get(typeName);
    if (type === undefined && location === undefined) {
      return this.fail(
        lane,
        failure("UnknownType", `no host in the fleet serves the type ${JSON.stringify(typeName)}`),
      );
    }
    if (location === undefined && type !== undefined && !this.failCallsThatCreateNothing(lane, type, askedFor)) {
      return this.locate(lane);
    }
    if (lane.held.length === 0 && !(search.wakes && location !== undefined)) return this.conclude(lane, undefined);
    this.place(lane, location === undefined ? type : undefined);
  }

  /** `newType` is the type of an object that does not exist yet. */
  private place(lane: Lane, newType: TypeInfo | undefined): void {
    const { directory, links, random, incarnationId } = this.needs;
    const { refusals } = searchOf(lane);
    // All hosts have the same store, so one that finds it too full for a new object speaks for the rest.
    const full = newType && [...refusals.values()].find(({ code }) => code === "StoreUnavailable");
    if (full !== undefined) return this.fail(lane, full);
    const typeName = typeOfKey(lane.key);
    const offering = hostsFor(typeName, directory.hosts.values());
    const self = directory.hosts.get(incarnationId);
    if (offering.length === 0 && self !== undefined && this.needs.startsHere(lane)) offering.push(self);
    if (offering.length === 0 && directory.isRemoved(typeName)) {
      const removed = failure("UnknownType", `the latest release has removed the type ${JSON.stringify(typeName)}`);
      return this.fail(lane, removed, newType === undefined);
    }
    const refusalBy = (view: HostView): Failure | undefined =>
      refusals.get(view.info.incarnation) ??
      [...refusals].find(
        ([other, { code }]) => versionWide.has(code) && runsSameApp(directory.hosts.get(other), view, code),
      )?.[1];
    const willing = refusals.size === 0 ? offering : offering.filter((view) => refusalBy(view) === undefined);
    // In a rollout, only some hosts may have the handler that is called.
    const wanted = lane.held.find(({ call }) => !call.handler.startsWith("$"))?.call.handler;
    const able = wanted === undefined ? willing : willing.filter((view) => canRun(view, typeName, wanted));
    const triers = newType === undefined || refusals.size > 0 ? [] : triersFor(newType, directory.onTrial, random);
    const trying = triers.filter((view) => wanted === undefined || canRun(view, typeName, wanted));
    const candidates = [trying, able].find(({ length }) => length > 0) ?? willing;
    const chosen = placeNew(candidates, (peer) => links.isTroubled(peer), random);
    const link = chosen && links.to(chosen.info.incarnation);
    if (chosen !== undefined && link !== undefined) {
      chosen.load++;
      return this.activate(lane, link, newType);
    }

    const reasons = offering.map(refusalBy);
    refusals.clear();
    if (reasons.some((reason) => reason?.code === "TargetUnavailable")) return this.retryLater(lane);
    const [reason] = reasons;
    if (reason !== undefined)
      return this.fail(lane, reason, reason.code === "StateIncompatible" && newType === undefined);
    if (lane.held.length === 0) return this.conclude(lane, undefined);
    lane.awaits = "host";
    if (this.stranded.add(lane).size === 1) void this.watchForHosts();
  }

  private async watchForHosts(): Promise<void> {
    const { scheduler, directory } = this.needs;
    while (this.stranded.size > 0) {
      await scheduler.sleep(200);
      for (const lane of this.stranded) {
        if (lane.held.length === 0 && this.stranded.delete(lane)) this.conclude(lane, undefined);
      }
      await directory.refreshIfStale();
    }
  }

  /** With `newType`, the host makes a record if there is none. */
  private activate(lane: Lane, link: MeshLink, newType: TypeInfo | undefined): void {
    const [head] = lane.held;
    const first = newType?.kind === Kind.INSTANCE_SPOT && head?.call.mayRetire === false ? head : undefined;
    // A User Spot without members never starts by itself.
    const forCreation = newType !== undefined && !isUserSpot(newType) && head?.call.mayRetire === true;
    lane.link = link;
    lane.awaits = "activation";
    const value = { key: lane.key, create: newType !== undefined, first: first?.call, forCreation };
    const frameNumber = link.send({ case: "activate", value }, first?.call.payload.length);
    if (first === undefined) return;
    lane.takeHeld((pending) => pending === first);
    this.needs.lanes.markInFlight(first);
    // The store keeps the first message, so the reply does not depend on the chosen host.
    first.link = undefined;
    first.starter = link;
    first.frameNumber = frameNumber;
    searchOf(lane).first = first;
  }

  /** The host that was given a first message ended without an answer, and only the record can tell what it did. */
  private learnFateOfFirst(lane: Lane, location: Location | undefined): void {
    for (const first of this.takeFirst(lane)) {
      if (location?.firstId !== firstMessageId(this.needs.incarnationId, first.call)) {
        this.needs.lanes.settle(first, failure("OutcomeUnknown", `the host that was to start ${lane.key} has ended`));
      }
      this.needs.lanes.accept(first);
      this.needs.lanes.followFirst(first);
      searchOf(lane).wakes = true;
    }
  }

  /**
   * Fails the held calls ahead of the first that may create the object. Returns false if it met a call that was made
   * after the lookup began, since the object may have been created in between.
   */
  private failCallsThatCreateNothing(lane: Lane, type: TypeInfo, askedFor: number): boolean {
    const hosts = hostsFor(type.name, this.needs.directory.hosts.values());
    const isUnknown = ({ handler }: Call): boolean =>
      hosts.length > 0 && !hosts.some((view) => canRun(view, type.name, handler));
    const refusalOf = (call: Call): Failure | undefined =>
      checkCall(call, type, undefined) ??
      whyNotStarted(call, type) ??
      (isUnknown(call) ? unknownHandler(type, call) : undefined);
    const creator = lane.held.find(({ call, isSettled }) => !isSettled && refusalOf(call) === undefined);
    let isPast = false;
    const failing = lane.takeHeld((pending) => !(isPast ||= pending === creator || pending.ordinal > askedFor));
    for (const pending of failing) this.needs.lanes.settle(pending, refusalOf(pending.call));
    return lane.held[0] === creator;
  }

  private fail(lane: Lane, reason: Failure, isUnreadable: boolean = false): void {
    if (isUnreadable) this.needs.onLocated(lane.key, reason.message);
    if (lane.search?.wakes === true) this.needs.onWakeFailed(lane.key, reason);
    for (const pending of lane.takeHeld(() => true)) this.needs.lanes.settle(pending, failureOf(pending.call, reason));
    this.conclude(lane, undefined);
  }

  private retryLater(lane: Lane): void {
    const delayMs = Math.min(250, 10 * searchOf(lane).attempts);
    this.needs.scheduler.after(delayMs, () => this.resume(lane));
  }

  private conclude(lane: Lane, link: MeshLink | undefined): void {
    lane.link = link;
    lane.awaits = lane.search = undefined;
    if (link === undefined) this.needs.lanes.forget(lane);
    else this.needs.onLocated(lane.key);
    this.needs.lanes.advance(lane);
  }
}

/** The other sends to an object that is set aside wait for it. The one that was the cause would only kill the next host. */
function failureOf(call: Call, reason: Failure): Failure {
  if (call.sequence === 0 || reason.fatalSend !== sendId(call)) return reason;
  return failure("FatalSend", `the turn of this send has killed or blocked the host of ${call.key}`, true);
}

function searchOf(lane: Lane): Search {
  return (lane.search ??= { denier: undefined, refusals: new Map(), first: undefined, wakes: false, attempts: 0 });
}

/**
 * Hosts of one version may serve different types, so a refusal for lack of a member's type says nothing about the other
 * hosts.
 */
function runsSameApp(refuser: HostView | undefined, { info, types }: HostView, code: string): boolean {
  if (refuser === undefined || releaseOf(refuser.info) !== releaseOf(info)) return false;
  return code === "SetAside" || [...types.keys()].every((name) => refuser.types.has(name));
}

function canRun({ types }: HostView, typeName: string, handler: string): boolean {
  const type = types.get(typeName);
  return type !== undefined && hasHandler(type, handler);
}

function whyNotStarted({ key, generation, start }: Call, type: TypeInfo): Failure | undefined {
  if (generation !== 0) return failure("StaleGeneration", `generation ${generation} of ${key} has been destroyed`);
  if (start === Start.NEVER || (start === Start.UNSPECIFIED && isUserSpot(type))) {
    return failure("NotFound", `${key} does not exist`);
  }
  return undefined;
}

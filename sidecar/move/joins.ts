import { type Failure, failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { createMembership, MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { adoptOutbox } from "../routing/outbox.ts";
import { Capture, DropReason, type Join } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { HostState, Kind, Start, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import { canRead, isUserSpot, readsUnconverted } from "../routing/placement.ts";
import { membershipMail } from "../units/mailroom.ts";
import { type Resident, Unit } from "../units/unit.ts";

const recountLeases = 3;
const busy = (what: string): Failure => failure("Busy", `${what} is in the middle of another move`);

/**
 * Changes which Spot an Actor is in. The Spot's host makes the swap and keeps the Spot from moving meanwhile, and the
 * Actor's host does the same for the unit that it leaves. So of a join and a drain that meet, one waits for the other.
 */
export class Joins {
  private recountsUntilMs = -Infinity;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  onJoin(join: Join): void {
    const { residents, app } = this.host;
    const member = residents.inSlot(join.slot);
    if (member === undefined) return;
    const fail = (failed: Failure): void =>
      app.send({ case: "joinFailed", value: { slot: member.slot, failure: failed } });
    if (member.type.kind !== Kind.ACTOR)
      fail(failure("WrongType", `${member.key} is not an Actor, so it cannot join a Spot`));
    else if (member.spot === join.spot) fail(failure("AlreadyExists", `${member.key} is already in that Spot`));
    else if (join.spot === "" || residents.withKey(join.spot) !== undefined)
      this.inTurn(member, join, fail, () => {
        const isOpen = join.spot === "" || !("code" in this.openSpot(join));
        this.aheadOfDrain(member, isOpen, () => this.joinHere(member, join, fail));
      });
    else void this.joinElsewhere(member, join, fail);
  }

  /** Lets the next waiting member set out. The unit has had a turn since the last one left, or has none to take. */
  nextLeaver(unit: Unit): void {
    while (!unit.isLosingMember && unit.leavers !== undefined) unit.leavers.values().next().value?.();
  }

  /** The Spot on this host, if it can take a member right now. */
  openSpot({ spot: key, generation }: Pick<Join, "spot" | "generation">): Resident | Failure {
    const spot = this.host.residents.withKey(key);
    if (spot === undefined || this.host.lifecycle.state !== HostState.SERVING) return busy(key);
    if (!isUserSpot(spot.type)) return failure("WrongType", `${key} is not a Spot that takes members`);
    if (generation !== 0 && generation !== spot.generation)
      return failure("NotFound", `${key} was destroyed after it approved`);
    const { phase, isTaken, isLosingMember } = spot.unit;
    return phase === "loading" || spot.mayRetire || (isTaken && !isLosingMember) ? busy(key) : spot;
  }

  /** The store has made `member` a member of `spot`. Its unit is frozen or has never been opened. */
  enter(member: Resident, spot: Resident | undefined, payload: Uint8Array): void {
    const { residents, mailroom } = this.host;
    const from = member.unit;
    const previousSpot = member.spot;
    const joined = spot?.unit.phase === "gone" ? undefined : spot;
    member.spot = joined?.key ?? "";
    const closing =
      joined?.mayRetire === true &&
      joined.unit.mailbox.some(({ to, call }) => to === joined && call.handler === "$destroy");
    if (from.root === member) this.tellPerActorSpot(member, previousSpot, false);
    const mail = [
      membershipMail(member, "$entered", { spot: member.spot, previousSpot, payload, closing }),
      ...from.takeMailOf(member),
    ];
    const to = joined?.type.kind === Kind.SPOT_WIDE ? joined.unit : from.root === member ? from : new Unit(member);
    this.regroup(member, to);
    if (joined !== undefined) {
      joined.unit.joins++;
      joined.unit.pushBeforeEnd(membershipMail(joined, "$joined", { member: member.key, payload, closing }));
    }
    for (const each of mail) to.push(each);
    if (to.root === member) {
      to.stop = undefined;
      residents.open(to);
    } else {
      residents.assign(to, [member]);
      mailroom.answerWaiters(member.key);
    }
    if (from.root !== member) this.resumeWithout(from, member);
    if (joined !== undefined) mailroom.handOut(joined.unit);
  }

  /** Sends `$left` as the member's own send, which keeps its order, has no deadline and travels in its outbox. */
  tellPerActorSpot(member: Resident, spot: string, destroyed: boolean): void {
    // A member that has come from a SpotWide Spot was announced by that Spot's host.
    if (spot === "" || this.host.directory.knownTypes.get(typeOfKey(spot))?.kind === Kind.SPOT_WIDE) return;
    const payload = encode(MembershipFormat, createMembership({ member: member.key, spot, destroyed }));
    const call = createCall({ key: spot, toSpot: true, handler: "$left", payload, start: Start.NEVER });
    adoptOutbox(this.host, [member], [call]);
  }

  /** A member of a frozen SpotWide unit is no longer on this host, and the rest of the unit goes on. */
  completeLeave(member: Resident, reason: DropReason): void {
    member.unit.takeMailOf(member);
    this.host.residents.remove(member, reason);
    this.resumeWithout(member.unit, member);
  }

  /** Gives up a member's copy. The store has the last word on where it belongs, so its whole unit starts from there. */
  abandonMember(member: Resident): void {
    const { unit } = member;
    unit.takeMailOf(member);
    this.host.residents.abandon(unit, "the store lost track of a join");
  }

  /** A crash can lose a member's word that it has left, so after one the PerActor Spots here ask the store. */
  onHostEnded(): void {
    const { scheduler, settings, residents } = this.host;
    this.recountsUntilMs = scheduler.now() + recountLeases * settings.timings.leaseMs;
    void this.recountMembers([...residents.units]);
  }

  /** So do those that were on their way here at the time. */
  onArrived(units: readonly Unit[]): void {
    if (this.host.scheduler.now() < this.recountsUntilMs) void this.recountMembers(units);
  }

  private async recountMembers(units: readonly Unit[]): Promise<void> {
    const { session, mailroom, scheduler } = this.host;
    const spots = units.filter(({ root, phase }) => root.type.kind === Kind.PER_ACTOR && phase !== "gone");
    if (spots.length === 0) return;
    const joinsBefore = spots.map(({ joins, changes }) => (changes === 0 ? joins : -1));
    const keys = spots.map(({ root }) => root.key);
    // The host's own idea of the era may be old, and until a new one has settled the store lacks members.
    const lists = await session.run(async (store, caller) =>
      (await store.lookup(caller, [])).settled ? store.members(caller, keys) : undefined,
    );
    const unsure = spots.filter((unit, index) => {
      if (lists === undefined || !unit.isFree || unit.joins !== joinsBefore[index]) return true;
      unit.push(membershipMail(unit.root, "$members", { members: lists[index] }));
      mailroom.handOut(unit);
      return false;
    });
    if (unsure.length > 0) scheduler.after(250, () => void this.recountMembers(unsure));
  }

  /** A unit loses one member at a time. Were the others told to try again, their tries would grow with their square. */
  private inTurn(
    { unit, key }: Resident,
    { timeoutMs }: Join,
    fail: (failed: Failure) => void,
    start: () => void,
  ): void {
    if (key === unit.root.key || (!unit.isLosingMember && unit.leavers === undefined)) return start();
    const leavers = (unit.leavers ??= new Set());
    const leaveQueue = (then: () => void): void => {
      cancel?.();
      leavers.delete(setOut);
      if (leavers.size === 0) unit.leavers = undefined;
      then();
    };
    const setOut = (): void => leaveQueue(start);
    const expire = (): void => leaveQueue(() => fail(failure("DeadlineExceeded", "the join ran out of time")));
    const cancel = timeoutMs > 0 ? this.host.scheduler.after(timeoutMs, expire) : undefined;
    leavers.add(setOut);
  }

  /** A self-timed room plays on while a drain waits for its safe point, which may come only once members have left. */
  private aheadOfDrain({ unit }: Resident, maySucceed: boolean, start: () => void): void {
    const goOn = (): void => {
      unit.isLosingMember = false;
      start();
      if (!unit.isLosingMember) this.afterLeave(unit);
    };
    if (maySucceed && this.host.freezer.interrupt(unit, goOn)) unit.isLosingMember = true;
    else start();
  }

  private joinHere(member: Resident, join: Join, fail: (failed: Failure) => void): void {
    const { freezer } = this.host;
    const { unit } = member;
    const spot = join.spot === "" ? undefined : this.openSpot(join);
    if (spot !== undefined && "code" in spot) return fail(spot);
    if (!this.take(member)) return fail(busy(member.key));
    if (spot !== undefined) spot.unit.changes++;
    const finish = (failed: Failure | undefined): void => {
      if (spot !== undefined) this.host.residents.endChange(spot.unit);
      this.give(unit, failed !== undefined);
      if (failed !== undefined) fail(failed);
    };
    freezer.stop(unit, { capture: Capture.NOTHING, member }, (failed) => {
      if (failed !== undefined || !this.isHere(member)) finish(failed ?? busy(member.key));
      else void this.swapHere(member, spot, join.payload).then(finish);
    });
  }

  private async swapHere(
    member: Resident,
    spot: Resident | undefined,
    payload: Uint8Array,
  ): Promise<Failure | undefined> {
    const { session, residents, incarnation } = this.host;
    const { unit, key, epoch } = member;
    const operation = session.newOperation();
    const swap = {
      objects: [{ key, epoch }],
      join: { spot: spot?.key ?? "", shared: spot?.type.kind === Kind.SPOT_WIDE },
    };
    unit.committing = unit.root === member ? "unit" : member;
    const [won] = await session.run((store, caller) => store.swap(caller, operation, incarnation, [swap]));
    unit.committing = undefined;
    if (won === undefined || unit.phase === "gone") return busy(spot?.key ?? key);
    residents.setEpoch(member, won);
    this.enter(member, spot, payload);
    return undefined;
  }

  private async joinElsewhere(member: Resident, join: Join, fail: (failed: Failure) => void): Promise<void> {
    const { session, directory, router, incarnation } = this.host;
    const { settled, locations } = await session.run((store, caller) => store.lookup(caller, [join.spot]));
    const [location] = locations;
    if (location === undefined && settled)
      return fail(failure("NotFound", `${join.spot} was destroyed after it approved`));
    if (!location?.owner) router.locator.wake(join.spot);
    const target = location?.owner ? await directory.find(location.owner) : undefined;
    if (target === undefined || target.info.incarnation === incarnation) return fail(busy(join.spot));

    const { type } = member;
    const reader = target.types.get(type.name);
    if (type.pinned)
      return fail(failure("RelocationDisabled", `${member.key} is pinned, and ${join.spot} is on another host`));
    if (reader === undefined || !canRead(reader, type)) {
      return fail(failure("StateIncompatible", `the host of ${join.spot} cannot read a ${typeOfKey(member.key)}`));
    }
    const readers = readsUnconverted(reader, type) ? [] : [reader];
    const depart = (): void => this.depart(member, join, fail, { peer: target.info.incarnation, readers });
    this.inTurn(member, join, fail, () => this.aheadOfDrain(member, target.info.state === HostState.SERVING, depart));
  }

  private depart(
    member: Resident,
    join: Join,
    fail: (failed: Failure) => void,
    { peer, readers }: { peer: string; readers: TypeInfo[] },
  ): void {
    const { unit } = member;
    const link = this.host.links.to(peer);
    if (link === undefined || !this.take(member)) return fail(busy(member.key));
    this.host.departures.start({
      link,
      units: [unit],
      readers,
      join: { member, joining: { spot: join.spot, generation: join.generation, payload: join.payload } },
      onOutcome: (_, outcome) => {
        this.give(unit, outcome.kind !== "moved");
        if (outcome.kind === "moved") return;
        const isPassing = outcome.kind === "lagged" || ["RelocationFailed", "Aborted"].includes(outcome.failure.code);
        fail(isPassing ? busy(member.key) : outcome.failure);
      },
    });
  }

  private isHere(member: Resident): boolean {
    return this.host.residents.inSlot(member.slot) === member;
  }

  private take(member: Resident): boolean {
    const { unit } = member;
    if (!this.isHere(member) || unit.phase !== "running" || unit.isTaken || this.host.lifecycle.isClosing) return false;
    // It came with its room while a claim of its own was under way. Once it had left, that claim would take its record.
    if (this.host.residents.unsettledKeys.has(member.key)) return false;
    unit.isTaken = unit.isLosingMember = true;
    return true;
  }

  private give(unit: Unit, hasFailed: boolean): void {
    unit.isTaken = unit.isLosingMember = false;
    if (hasFailed) this.host.freezer.thaw(unit);
    this.afterLeave(unit);
  }

  private afterLeave(unit: Unit): void {
    this.host.freezer.endInterruption(unit);
    if (unit.mailbox.length === 0) this.nextLeaver(unit);
  }

  private regroup(member: Resident, to: Unit): void {
    const { units } = this.host.residents;
    const from = member.unit;
    if (from === to) return;
    if (from.root === member) {
      from.phase = "gone";
      units.delete(from);
    } else from.members?.delete(member);
    member.unit = to;
    if (to.root === member) units.add(to);
    else (to.members ??= new Set()).add(member);
  }

  private resumeWithout(unit: Unit, member: Resident): void {
    const left = membershipMail(unit.root, "$left", { member: member.key });
    // The Spot hears of it before its next turn, unless it has not yet heard that the member came.
    const waiting = unit.mailbox.splice(0);
    const position = waiting.findLastIndex(({ call }) => call.handler === "$joined") + 1;
    unit.mailboxBytes = 0;
    for (const mail of waiting.toSpliced(position, 0, left)) unit.push(mail);
    unit.committing = undefined;
    this.host.freezer.thaw(unit);
  }
}

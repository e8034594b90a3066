import { type Failure, failure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { noBytes } from "../../proto/format/index.ts";
import type { Done } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { MeshLink } from "../mesh/link.ts";
import type { MeshLinks } from "../mesh/links.ts";
import { detachEveryMs, detachPayload } from "../routing/detach.ts";
import type { Scheduler } from "../scheduler.ts";
import { checkCall } from "./admission.ts";
import { isFrozen, takesTurns } from "./life.ts";
import type { Residents } from "./residents.ts";
import type { Mail, Resident, Unit } from "./unit.ts";

/** Where a unit went is remembered for this long, or at most twice as long. After that the store says. */
const forwardingMs = 30_000;

/** A full mailbox still admits a sender that has less than 1/`shares` of the limit in it. */
const shares = 64;

interface MailroomNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  /** The turn has ended its object. The listener replies to the call, once the record is gone. */
  onRetired(mail: Mail, done: Done): void;
  /** The app has discarded an object that it could not start. */
  onNeverStarted(object: Resident): void;
  /** A unit has had a turn while some of its members wait to leave. */
  onTurnWithLeavers(unit: Unit): void;
}

/** The receiving side: accepts or refuses each call, feeds the app, and sends the replies. */
export class Mailroom {
  /** Senders that were refused and are owed a Route. */
  private readonly waiters = new Map<string, Set<MeshLink>>();
  private movedTo = new Map<string, string>();
  private movedEarlierTo = new Map<string, string>();
  private readonly needs: MailroomNeeds;

  constructor(needs: MailroomNeeds) {
    this.needs = needs;
    needs.scheduler.every(forwardingMs, () => {
      this.movedEarlierTo = this.movedTo;
      this.movedTo = new Map();
    });
    needs.scheduler.every(detachEveryMs, () => {
      for (const { mailbox } of needs.residents.units) for (const { call } of mailbox) detachPayload(call);
    });
  }

  onCall(link: MeshLink, call: Call): void {
    const { key } = call;
    if (link.refusing.size > 0 && link.refusing.has(key)) return;
    const object = this.needs.residents.withKey(key);
    if (object === undefined || !this.admits(object, link)) return this.refuse(link, call, false);
    const { unit } = object;
    const invalid =
      checkCall(call, object.type, object.generation) ??
      (object.isBlank && !call.mayRetire ? failure("NotFound", `${key} does not exist`) : undefined);
    if (invalid !== undefined) return void link.send({ case: "result", value: { id: call.id, failure: invalid } });
    if (isFilledTo(unit, 1) && (isFilledTo(unit, 2) || hasItsShare(unit, link.peer)))
      return this.refuse(link, call, true);
    object.lastCaller = link.peer;
    // A `getOrCreate` cannot end an object that has started. If it counted as `mayRetire` it would shut the mailbox,
    // and the turn ahead of it may be waiting for a send to get in.
    const isHarmless = call.mayRetire && call.start === Start.ALWAYS && object.hasStarted;
    unit.push({
      to: object,
      caller: link.peer,
      call: isHarmless ? { ...call, mayRetire: false } : call,
      isFirst: false,
    });
    this.handOut(unit);
  }

  /** Hands the app a unit's messages, as far ahead as its credit goes. */
  handOut(unit: Unit): void {
    if (!takesTurns(unit.life)) return;
    const { mailbox } = unit;
    while (
      unit.handed < mailbox.length &&
      unit.handed < limits.creditMessages &&
      unit.handedBytes < limits.creditBytes
    ) {
      const { to, call, isFirst } = mailbox[unit.handed] as Mail;
      // A Spot has to hear of a member that is on its way in before it decides whether it can end.
      if (call.mayRetire && to === unit.root && unit.life.changes > 0) return;
      unit.handed++;
      const { handler, payload, wantsReply, traceparent, tracestate, sender, sequence, after } = call;
      unit.handedBytes += payload.length;
      const value = {
        slot: to.slot,
        handler,
        payload,
        wantsReply,
        traceparent,
        tracestate,
        first: isFirst,
        sender,
        sequence,
        after,
      };
      this.needs.app.send({ case: "run", value }, payload.length);
    }
  }

  /** Throws if the app reports a turn that it was not given. */
  onDone(done: Done): void {
    const object = this.needs.residents.inSlot(done.slot);
    if (object === undefined) return;
    const { unit } = object;
    const mail = unit.mailbox[0];
    if (unit.handed === 0 || mail?.to !== object)
      throw new Error(`the app finished a turn of ${object.key} out of order`);
    unit.mailbox.shift();
    unit.handed--;
    unit.handedBytes -= mail.call.payload.length;
    unit.mailboxBytes -= mail.call.payload.length;
    if (mail.call.mayRetire) object.mayRetire = false;
    if (mail.call.start === Start.ALWAYS) object.isBlank = false;
    if (!object.hasStarted && done.failure === undefined)
      object.hasStarted = mail.call.start === Start.ALWAYS || !mail.call.handler.startsWith("$");
    if (done.retire && mail.call.mayRetire) this.needs.onRetired(mail, done);
    else this.reply(mail, done);
    if (done.retire && !mail.call.mayRetire) return this.needs.onNeverStarted(object);
    this.handOut(unit);
    this.answerWaitersOf(unit);
    if (unit.leavers !== undefined) this.needs.onTurnWithLeavers(unit);
  }

  reply(
    { caller, call }: Mail,
    { payload = noBytes, failure: failed }: { payload?: Uint8Array; failure?: Failure },
  ): void {
    if (!call.wantsReply) return;
    const isTooLarge = payload.length > limits.payloadBytes;
    const value = {
      id: call.id,
      payload: isTooLarge ? noBytes : payload,
      failure: isTooLarge ? tooLarge(payload) : failed,
    };
    this.needs.links.to(caller)?.send({ case: "result", value }, value.payload.length);
  }

  /** Tells callers where their requests went: to `holder`, or with "" into the store. */
  announceCarried(mailbox: readonly Mail[], holder: string): void {
    const notices = new Map<string, { caller: string; ids: number[]; epoch: number }>();
    for (const { to, caller, call } of mailbox) {
      if (!call.wantsReply) continue;
      const group = `${caller} ${to.epoch}`;
      const notice = notices.get(group) ?? { caller, ids: [], epoch: to.epoch };
      notice.ids.push(call.id);
      notices.set(group, notice);
    }
    for (const { caller, ids, epoch } of notices.values()) {
      this.needs.links.to(caller)?.send({ case: "carried", value: { ids, holder, epoch } });
    }
  }

  /** Notes that objects have gone to `owner`, and tells those who are likely to call them next. */
  announceMoved(objects: readonly Resident[], owner: string): void {
    const { directory, links } = this.needs;
    const keysByCaller = new Map<string, string[]>();
    for (const { key, lastCaller } of objects) {
      this.noteWhereabouts(key, owner);
      if (lastCaller === undefined || !directory.hosts.has(lastCaller)) continue;
      if (keysByCaller.get(lastCaller)?.push(key) === undefined) keysByCaller.set(lastCaller, [key]);
    }
    for (const [caller, keys] of keysByCaller) links.to(caller)?.send({ case: "moved", value: { keys, owner } });
  }

  /** Notes where an object went or, without `owner`, that the last note no longer holds. */
  noteWhereabouts(key: string, owner?: string): void {
    this.movedEarlierTo.delete(key);
    if (owner === undefined) this.movedTo.delete(key);
    else this.movedTo.set(key, owner);
  }

  /** `link` is owed a Route for `key`, as soon as there is one to give. */
  addWaiter(link: MeshLink, key: string): void {
    if (this.tryToRoute(link, key)) return;
    this.waiters.set(key, (this.waiters.get(key) ?? new Set<MeshLink>()).add(link));
  }

  /** The key is no longer on its way in or out, so those who wait for it can be told where it is. */
  settleKey(key: string): void {
    this.needs.residents.unsettledKeys.delete(key);
    this.answerWaiters(key);
  }

  answerWaiters(key: string): void {
    const links = this.waiters.get(key);
    if (links === undefined) return;
    for (const link of links) if (this.tryToRoute(link, key)) links.delete(link);
    if (links.size === 0) this.waiters.delete(key);
  }

  answerWaitersOf(unit: Unit): void {
    if (this.waiters.size === 0 || !hasRoom(unit)) return;
    // Walks the shorter of the two lists, since a large room comes here after every turn.
    if (this.waiters.size < (unit.members?.size ?? 0)) {
      for (const key of this.waiters.keys())
        if (this.needs.residents.withKey(key)?.unit === unit) this.answerWaiters(key);
      return;
    }
    this.answerWaiters(unit.root.key);
    for (const { key } of unit.members ?? []) this.answerWaiters(key);
  }

  answerAllWaiters(): void {
    for (const key of this.waiters.keys()) this.answerWaiters(key);
  }

  forgetLink(link: MeshLink): void {
    for (const [key, links] of this.waiters) if (links.delete(link) && links.size === 0) this.waiters.delete(key);
  }

  private admits(object: Resident, link: MeshLink): boolean {
    const { life } = object.unit;
    const { profile, lease, directory } = this.needs;
    if (object.mayRetire || !lease.isValid()) return false;
    const isRunning = takesTurns(life);
    // A room that has paused for one member to leave is going nowhere itself.
    if (!profile.isClosing) return isRunning || (isFrozen(life) && (life.holder?.member ?? object) !== object);
    // Turns that are still running, here or on another host, may need an answer before they can end.
    const isFromObjects = link === this.needs.links.toSelf || directory.hosts.get(link.peer)?.types.size !== 0;
    return isFromObjects && (isRunning || (life.phase === "stopped" && life.holder?.purpose === "closing"));
  }

  private refuse(link: MeshLink, { key, id }: Call, full: boolean): void {
    link.refusing.add(key);
    link.send({ case: "refused", value: { key, id, full } });
    this.addWaiter(link, key);
  }

  private tryToRoute(link: MeshLink, key: string): boolean {
    const { residents, incarnationId } = this.needs;
    const object = residents.withKey(key);
    if (object === undefined ? residents.unsettledKeys.has(key) : !this.admits(object, link) || !hasRoom(object.unit)) {
      return false;
    }
    const owner = object === undefined ? (this.movedTo.get(key) ?? this.movedEarlierTo.get(key)) : incarnationId;
    link.send({ case: "route", value: { key, owner } });
    return true;
  }
}

function tooLarge({ length }: Uint8Array): Failure {
  return failure("PayloadTooLarge", `the reply has ${length} bytes, and the limit is ${limits.payloadBytes}`, true);
}

function isFilledTo({ mailbox, mailboxBytes }: Unit, times: number): boolean {
  return mailbox.length >= times * limits.mailboxMessages || mailboxBytes >= times * limits.mailboxBytes;
}

/**
 * Without a share of its own, a sender would starve behind a nearer sender that refills the mailbox first each time.
 */
function hasItsShare({ mailbox }: Unit, sender: string): boolean {
  let messages = 0;
  let bytes = 0;
  return mailbox.some(({ caller, call }) => {
    if (caller !== sender) return false;
    bytes += call.payload.length;
    return ++messages * shares >= limits.mailboxMessages || bytes * shares >= limits.mailboxBytes;
  });
}

/** Senders are called back at half, so that each refusal is followed by a good run of accepted messages. */
function hasRoom({ mailbox, mailboxBytes }: Unit): boolean {
  return mailbox.length <= limits.mailboxMessages / 2 && mailboxBytes <= limits.mailboxBytes / 2;
}

import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Failure, failure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { encode, noBytes } from "../../proto/format/index.ts";
import { createMembership, MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { Done, MembershipSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import type { Link } from "../mesh/link.ts";
import { checkCall } from "./admission.ts";
import type { Mail, Resident, Unit } from "./unit.ts";

/** Where a unit went is remembered for this long, or at most twice as long. After that the store says. */
const forwardingMs = 30_000;

/** A sender with less than one such part of a full mailbox is still let in. */
const shares = 64;

/** The receiving side: accepts or refuses each call, feeds the app, and sends the replies. */
export class Mailroom {
  /** Senders that were refused and are owed a Route. */
  private readonly waiters = new Map<string, Set<Link>>();
  private movedTo = new Map<string, string>();
  private movedEarlierTo = new Map<string, string>();
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    host.scheduler.every(forwardingMs, () => {
      this.movedEarlierTo = this.movedTo;
      this.movedTo = new Map();
    });
  }

  onCall(link: Link, call: Call): void {
    const { key } = call;
    if (link.refusing.size > 0 && link.refusing.has(key)) return;
    const object = this.host.residents.withKey(key);
    if (object === undefined || !this.admits(object, link)) return this.refuse(link, call, false);
    const { unit } = object;
    const invalid =
      checkCall(call, object.type, object.generation) ??
      (object.isBlank && !call.mayRetire ? failure("NotFound", `${key} does not exist`) : undefined);
    if (invalid !== undefined) return void link.send({ case: "result", value: { id: call.id, failure: invalid } });
    if (isFilledTo(unit, 1) && (isFilledTo(unit, 2) || hasItsShare(unit, link.peer)))
      return this.refuse(link, call, true);
    object.lastCaller = link.peer;
    // A `getOrCreate` would otherwise shut the mailbox, and the turn ahead of it may be waiting for a send to get in.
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
    if (unit.phase !== "running" && unit.phase !== "stopping") return;
    const { mailbox } = unit;
    while (
      unit.handed < mailbox.length &&
      unit.handed < limits.creditMessages &&
      unit.handedBytes < limits.creditBytes
    ) {
      const { to, call, isFirst } = mailbox[unit.handed] as Mail;
      // A Spot has to hear of a member that is on its way in before it decides whether it can end.
      if (call.mayRetire && to === unit.root && unit.changes > 0) return;
      unit.handed++;
      const { handler, payload, wantsReply, traceparent, tracestate } = call;
      unit.handedBytes += payload.length;
      const value = {
        slot: to.slot,
        handler,
        payload,
        wantsReply,
        traceparent,
        tracestate,
        first: isFirst,
      };
      this.host.app.send({ case: "run", value }, payload.length);
    }
  }

  /** Throws if the app reports a turn that it was not given. */
  onDone(done: Done): void {
    const object = this.host.residents.inSlot(done.slot);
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
    if (done.retire && mail.call.mayRetire) this.host.retirement.retire(mail, done);
    else this.reply(mail, done);
    if (done.retire && !mail.call.mayRetire) return this.host.residents.abandon(unit, `${object.key} never started`);
    this.handOut(unit);
    this.answerWaitersOf(unit);
    if (unit.leavers !== undefined) this.host.joins.nextLeaver(unit);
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
    this.host.links.to(caller)?.send({ case: "result", value }, value.payload.length);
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
      this.host.links.to(caller)?.send({ case: "carried", value: { ids, holder, epoch } });
    }
  }

  /** Notes that objects have gone to `owner`, and tells those who are likely to call them next. */
  announceMoved(objects: readonly Resident[], owner: string): void {
    const { directory, links } = this.host;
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
  addWaiter(link: Link, key: string): void {
    if (this.tryToRoute(link, key)) return;
    this.waiters.set(key, (this.waiters.get(key) ?? new Set<Link>()).add(link));
  }

  answerWaiters(key: string): void {
    const links = this.waiters.get(key);
    if (links === undefined) return;
    for (const link of links) if (this.tryToRoute(link, key)) links.delete(link);
    if (links.size === 0) this.waiters.delete(key);
  }

  answerWaitersOf(unit: Unit): void {
    if (this.waiters.size === 0 || !hasRoom(unit)) return;
    // Whichever is shorter, since a large room comes here after every turn.
    if (this.waiters.size < (unit.members?.size ?? 0)) {
      for (const key of this.waiters.keys())
        if (this.host.residents.withKey(key)?.unit === unit) this.answerWaiters(key);
      return;
    }
    this.answerWaiters(unit.root.key);
    for (const { key } of unit.members ?? []) this.answerWaiters(key);
  }

  answerAllWaiters(): void {
    for (const key of this.waiters.keys()) this.answerWaiters(key);
  }

  forgetLink(link: Link): void {
    for (const [key, links] of this.waiters) if (links.delete(link) && links.size === 0) this.waiters.delete(key);
  }

  private admits(object: Resident, link: Link): boolean {
    const { unit, mayRetire } = object;
    const { lifecycle, lease, directory } = this.host;
    if (mayRetire || !lease.isValid()) return false;
    const isRunning = unit.phase === "running" || unit.phase === "stopping";
    // A room that has paused for one member to leave is going nowhere itself.
    if (!lifecycle.isClosing) return isRunning || (unit.phase === "frozen" && (unit.stop?.member ?? object) !== object);
    // Turns that are still running, here or on another host, may need an answer before they can end.
    const isFromObjects = link === this.host.links.toSelf || directory.hosts.get(link.peer)?.types.size !== 0;
    return isFromObjects && (isRunning || (unit.phase === "frozen" && lifecycle.isResting(unit)));
  }

  private refuse(link: Link, { key, id }: Call, full: boolean): void {
    link.refusing.add(key);
    link.send({ case: "refused", value: { key, id, full } });
    this.addWaiter(link, key);
  }

  private tryToRoute(link: Link, key: string): boolean {
    const { residents, incarnation } = this.host;
    const object = residents.withKey(key);
    if (object === undefined ? residents.unsettledKeys.has(key) : !this.admits(object, link) || !hasRoom(object.unit)) {
      return false;
    }
    const owner = object === undefined ? (this.movedTo.get(key) ?? this.movedEarlierTo.get(key)) : incarnation;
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

/** Without a share of its own, a sender would starve behind a nearer one that refills the mailbox first each time. */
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

/** One of the messages about membership that the sidecar itself makes. */
export function membershipMail(
  to: Resident,
  handler: "$joined" | "$left" | "$entered" | "$members",
  membership: MessageInitShape<typeof MembershipSchema>,
): Mail {
  const payload = encode(MembershipFormat, createMembership(membership));
  return { to, caller: "", call: createCall({ key: to.key, handler, payload }), isFirst: false };
}

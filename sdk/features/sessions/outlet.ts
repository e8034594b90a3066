import { callWindow, type StreamFrame } from "../../../proto/handover/client/v1/client.ts";
import type { SessionEnd } from "../../api/sessions.ts";
import { markChanged } from "../../core/checkpoints.ts";
import { durabilityOf } from "../../core/durability.ts";
import { Attachment } from "../../core/feature.ts";
import { addChore } from "../../core/hooks.ts";
import type { LiveObject, Services, TurnSelf } from "../../core/object.ts";
import { Alarm } from "../../link/agenda.ts";
import { ignore } from "../../link/calls.ts";
import type { Access } from "./access.ts";
import { append, framesAfter, newBacklog, rewrite } from "./backlog.ts";
import { failText, isPush, voidText } from "./events.ts";
import type { Kept, Ticket } from "./formats.ts";
import { Inbox, type InboxStream } from "./inbox.ts";
import { type GatewayLine, GatewayLines, type ReportBody } from "./line.ts";
import type { Seen } from "./recovery.ts";

/** Frame numbers travel in 32 bits. */
const lastNumber = 2 ** 32 - 1;
/** So many later calls may run while an answer waits for a store that is away. */
const owedCalls = callWindow.calls / 2;

/** What an Actor, or a PerActor Spot, has to do with clients. */
export interface Sessions {
  /** By secret. */
  readonly outlets: Map<string, Outlet>;
  /** The streams that take pushes: a Spot's by the member's key, and an Actor's own under the empty string. */
  readonly open: Map<string, Outlet>;
  /** In a room: the streams that a broadcast goes to, once a broadcast has looked them up. */
  audience: readonly Outlet[] | undefined;
  tickets: Ticket[];
  /** The Actor had a session when its checkpoint was taken. */
  wasInSession: boolean;
}

export const sessionsOf: Attachment<Sessions> = new Attachment();
const linesByApp = new WeakMap<Services, GatewayLines<Outlet>>();

export function ensureSessions(object: LiveObject): Sessions {
  return (
    sessionsOf.get(object) ??
    sessionsOf.set(object, {
      outlets: new Map(),
      open: new Map(),
      audience: undefined,
      tickets: [],
      wasInSession: false,
    })
  );
}

/** An Actor's session. */
export function ownOutlet(actor: LiveObject): Outlet | undefined {
  return sessionsOf.get(actor)?.open.get("");
}

/** Call it when an object's members or open streams have changed. */
export function forgetAudience({ queue }: LiveObject): void {
  const sessions = sessionsOf.get(queue.root);
  if (sessions !== undefined) sessions.audience = undefined;
}

export function linesOf(services: Services): GatewayLines<Outlet> {
  const lines = linesByApp.get(services) ?? new GatewayLines<Outlet>(services.uplink);
  linesByApp.set(services, lines);
  return lines;
}

/** Ends a stream that has expired or overflowed. */
type GiveUp = (self: TurnSelf, outlet: Outlet, reason: SessionEnd) => unknown;

export function newKept(secret: string, { graceMs, backlogBytes }: Access, member: string): Kept {
  const unattached = { gateway: "", route: 0, attempt: 0, expiresAt: Infinity, handled: 0 };
  const unheard = { session: "", unconfirmed: 0, followed: [] };
  return { secret, graceMs, backlogBytes, member, backlog: newBacklog(), phase: "open", ...unattached, ...unheard };
}

/** An object's end of its stream to one client. As an alarm, it is the end of the grace period. */
export class Outlet extends Alarm implements InboxStream {
  readonly object: LiveObject;
  readonly kept: Kept;
  readonly inbox: Inbox;
  /** It is waiting for its room to answer `$confirm`. */
  isConfirming: boolean = false;
  /** The number of the last view update, and whether the next must not build on that. */
  lastView: number = 0;
  needsSnapshot: boolean = true;
  readonly #giveUp: GiveUp;
  #line: GatewayLine<Outlet> | undefined = undefined;
  /** The last of its frames and reports that are at the gate, with those that follow it. */
  #waiting: (() => void)[] | undefined = undefined;

  constructor(object: LiveObject, kept: Kept, giveUp: GiveUp) {
    super();
    this.object = object;
    this.kept = kept;
    this.inbox = new Inbox(this);
    this.#giveUp = giveUp;
  }

  get isSession(): boolean {
    return this === ownOutlet(this.object);
  }

  /** It is an Actor's session, or a room's stream to a member that is still there. */
  get isOpen(): boolean {
    return this === sessionsOf.get(this.object)?.open.get(this.kept.member);
  }

  /** The key of the Actor whose client is at the other end. */
  get member(): string {
    return this.kept.member || this.object.key;
  }

  get takesViews(): boolean {
    return this.#line !== undefined && this.kept.viewForm !== undefined;
  }

  sendView(body: Uint8Array, isSnapshot: boolean): void {
    const line = this.#line;
    const value = { route: this.kept.route, number: ++this.lastView, isSnapshot, body };
    this.needsSnapshot = false;
    if (!this.#mustWait()) return line?.report({ case: "view", value }, body.length);
    let isUndone = false;
    this.#transmit(true, {
      release: () => isUndone || line?.report({ case: "view", value }, body.length),
      undo: () => {
        isUndone = this.needsSnapshot = true;
        // Views are made after turns, and the state goes back without one.
        this.object.uplink.clock.defer(() => this.later("view", ignore));
      },
    });
  }

  /** `text` is a frame's JSON from its kind on. `ifUndone` takes its place if the turn is undone. */
  emit(text: string, replaces?: string, ifUndone?: string): void {
    if (this.kept.phase === "open") markChanged(this.object);
    this.emitUnsaved(text, replaces, ifUndone);
  }

  /** For a frame that some image holds already, or is about to. */
  emitUnsaved(text: string, replaces?: string, ifUndone?: string): void {
    const { kept } = this;
    if (kept.phase !== "open") return;
    const number = append(kept.backlog, text, replaces);
    if (kept.backlog.bytes > kept.backlogBytes || number === lastNumber) return this.#overflow();
    const line = this.#line;
    const { route, backlog } = kept;
    const isOrdinary = replaces === undefined && isPush(text);
    if (!this.#mustWait()) return line?.push(text, route, number, isOrdinary);
    let sent = text;
    this.#transmit(true, {
      release: () => line?.push(sent, route, number, isOrdinary),
      undo: () => rewrite(backlog, number, (sent = ifUndone ?? (isPush(text) ? voidText : text))),
    });
  }

  answer(call: number, text: string | undefined): void {
    const { kept, object } = this;
    kept.running = undefined;
    this.#giveUpOldAnswers();
    if (text === undefined) return;
    if (durabilityOf(object.queue) !== "real-time")
      return this.emit(text, undefined, failText(call, "HandlerFailed", "the server could not complete the call"));
    // The pushes of a real-time object do not wait, and must not be held up by a frame that does.
    (kept.owed ??= []).push([call, text]);
    this.holdAnswer(call, text);
  }

  /** Sends an owed answer once the store has the state behind it. */
  holdAnswer(call: number, text: string): void {
    const { queue, services } = this.object;
    services.gate.hold(queue, { isInImage: true, release: () => this.#payAnswer(call, text) }, false);
  }

  say(...frame: StreamFrame): void {
    this.emit(JSON.stringify(frame).slice(1));
  }

  /** Takes up what `kept` says, and sends its gateway the frames that it lacks. After a move no gateway has `asked`. */
  plugIn(asked?: Pick<Seen, "forwarded" | "handled">): void {
    const { object, kept } = this;
    const { route, backlog } = kept;
    this.expireAt(kept.expiresAt);
    if (kept.gateway === "") return;
    this.#line = linesOf(object.services).to(kept.gateway);
    this.#line.outlets.set(route, this);
    const { numbers, texts, partial } = framesAfter(backlog, asked?.forwarded ?? backlog.acknowledged);
    const value = {
      route,
      epoch: object.epoch,
      // A call that the client has forgotten counts as run even while it is owed a late answer, as a join is.
      handled: Math.max(this.#reportedCall(), Math.min(asked?.handled ?? 0, kept.handled)),
      unasked: asked === undefined,
      numbers,
      texts: texts.map((text) => Buffer.from(text)),
      partial,
      lastView: this.#reportedView(),
    };
    this.#report({ case: "replay", value }, backlog.bytes);
  }

  reportPosition(resend: boolean): void {
    const { route, backlog } = this.kept;
    const [handled, lastView] = [this.#reportedCall(), this.#reportedView()];
    this.#report({ case: "position", value: { route, sent: backlog.sent, handled, resend, lastView } });
  }

  /** Has its gateway look for the stream now, and not at the next heartbeat. */
  reportAbsence(): void {
    this.#line?.report({ case: "position", value: { route: this.kept.route, absent: true } });
  }

  unplug(): void {
    this.#line?.outlets.delete(this.kept.route);
    this.#line = undefined;
    this.object.uplink.agenda.clear(this);
  }

  expireAt(at: number): void {
    this.kept.expiresAt = at;
    if (at < Infinity) this.object.uplink.agenda.set(this, at);
  }

  /** Runs `perform` in the object's next turn, unless the stream is gone by then. */
  later(name: string, perform: (self: TurnSelf) => unknown): void {
    const { object } = this;
    if (object.gone) return;
    const ifPresent = (self: TurnSelf): unknown =>
      sessionsOf.get(object)?.outlets.has(this.kept.secret) && perform(self);
    addChore(object, name, ifPresent);
    object.queue.pump();
  }

  ring(): void {
    const { clock } = this.object.uplink;
    this.later("onSessionEnd", (self) => this.kept.expiresAt <= clock.now() && this.#giveUp(self, this, "expired"));
  }

  #payAnswer(call: number, text: string): void {
    const { kept } = this;
    if (kept.owed?.[0]?.[0] !== call) return;
    kept.owed.shift();
    if (kept.owed.length === 0) kept.owed = undefined;
    // The answer is in the checkpoint as owed, so sending it is no change that needs another.
    this.emitUnsaved(text);
  }

  /** An owed answer keeps all later calls in the client's window, which would stop its input while the store is away. */
  #giveUpOldAnswers(): void {
    const { kept, object } = this;
    if (kept.owed === undefined || !object.services.gate.isStalled(object.queue)) return;
    for (const [call] of kept.owed.filter(([number]) => number + owedCalls <= kept.handled))
      this.#payAnswer(call, failText(call, "OutcomeUnknown", "the call has run, and the store has not confirmed it"));
  }

  /** The gateway keeps a call whose answer is unconfirmed, since a crash could have it run again. */
  #reportedCall(): number {
    const { handled, owed, running } = this.kept;
    return Math.min(handled, (owed?.[0]?.[0] ?? running ?? Infinity) - 1);
  }

  /** A host of 0.1.0 has not kept the client's form. A gateway that lacks the view named here attaches again, and tells it. */
  #reportedView(): number {
    return this.kept.viewForm === undefined ? this.lastView + 1 : this.needsSnapshot ? 0 : this.lastView;
  }

  #report(body: ReportBody, bytes?: number): void {
    const line = this.#line;
    if (this.#mustWait()) this.#transmit(false, { release: () => line?.report(body, bytes) });
    else line?.report(body, bytes);
  }

  #mustWait(): boolean {
    return this.#waiting !== undefined || durabilityOf(this.object.queue) === "confirmed";
  }

  /** What a real-time object says waits only for what it said while it was still confirmed, and goes along with that. */
  #transmit(isUrgent: boolean, { release, undo }: { release: () => void; undo?: () => void }): void {
    const { queue, services } = this.object;
    if (durabilityOf(queue) !== "confirmed") return void this.#waiting?.push(release);
    const releases = (this.#waiting = [release]);
    const releaseAll = (): void => {
      if (this.#waiting === releases) this.#waiting = undefined;
      for (const each of releases) each();
    };
    services.gate.hold(queue, { isInImage: true, release: releaseAll, undo }, isUrgent);
  }

  #overflow(): void {
    const { object, kept } = this;
    object.uplink.log.warn({ key: object.key, bytes: kept.backlog.bytes }, "a client fell too far behind");
    this.#line?.report({ case: "lost", value: { route: kept.route } });
    this.unplug();
    kept.phase = "lost";
    kept.backlog = newBacklog();
    this.later("onSessionEnd", (self) => this.#giveUp(self, this, "lost"));
  }
}

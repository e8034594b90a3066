import type { StreamFrame } from "../../../proto/handover/client/v1/client.ts";
import type { SessionEnd } from "../../api/sessions.ts";
import { Attachment } from "../../core/feature.ts";
import { addChore } from "../../core/hooks.ts";
import type { LiveObject, Services, TurnSelf } from "../../core/object.ts";
import { Alarm } from "../../link/agenda.ts";
import type { Access } from "./access.ts";
import { append, framesAfter, newBacklog } from "./backlog.ts";
import type { Kept, Ticket } from "./formats.ts";
import { Inbox, type InboxStream } from "./inbox.ts";
import { type GatewayLine, GatewayLines } from "./line.ts";

/** Frame numbers travel in 32 bits. */
const lastNumber = 2 ** 32 - 1;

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
  readonly #giveUp: GiveUp;
  #line: GatewayLine<Outlet> | undefined = undefined;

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

  /** `text` is a frame's JSON from its kind on. */
  emit(text: string, replaces?: string): void {
    const { kept } = this;
    if (kept.phase !== "open") return;
    const number = append(kept.backlog, text, replaces);
    if (kept.backlog.bytes > kept.backlogBytes || number === lastNumber) this.#overflow();
    else this.#line?.push(text, kept.route, number);
  }

  say(...frame: StreamFrame): void {
    this.emit(JSON.stringify(frame).slice(1));
  }

  /** Takes up what `kept` says, and sends its gateway the frames after `forwarded`. */
  plugIn(forwarded: number): void {
    const { object, kept } = this;
    const { route, handled, backlog } = kept;
    this.expireAt(kept.expiresAt);
    if (kept.gateway === "") return;
    this.#line = linesOf(object.services).to(kept.gateway);
    this.#line.outlets.set(route, this);
    const { numbers, texts, partial } = framesAfter(backlog, forwarded);
    const value = {
      route,
      epoch: object.epoch,
      handled,
      numbers,
      texts: texts.map((text) => Buffer.from(text)),
      partial,
    };
    this.#line.report({ case: "replay", value }, backlog.bytes);
  }

  reportPosition(resend: boolean): void {
    const { route, backlog, handled } = this.kept;
    this.#line?.report({ case: "position", value: { route, sent: backlog.sent, handled, resend } });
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

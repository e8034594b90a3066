import type { StreamFrame } from "../../proto/handover/client/v1/client.ts";
import { Alarm } from "../runtime/agenda.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import type { TurnSelf } from "../runtime/self.ts";
import type { Access } from "./access.ts";
import { append, type Backlog, framesAfter, newBacklog } from "./backlog.ts";
import { Inbox } from "./inbox.ts";
import type { Line } from "./line.ts";
import { abandon } from "./streams.ts";

/** Frame numbers travel in 32 bits. */
const lastNumber = 2 ** 32 - 1;

/** The part of an Outlet that moves with its object. */
export interface Kept {
  readonly secret: string;
  readonly graceMs: number;
  readonly backlogBytes: number;
  backlog: Backlog;
  /** The number of the client's last call that has run. */
  handled: number;
  /** Empty while no gateway is attached. */
  gateway: string;
  route: number;
  attempt: number;
  /** When the stream is given up. Infinity while it is open and attached. */
  expiresAt: number;
  /** A "closing" stream has had its last frame, and waits for the client to take it. */
  phase: "open" | "closing" | "lost";
  /** In a room: whose stream it is, and the secret of that Actor's own stream once the Actor has told it. */
  readonly member: string;
  session: string;
  /** In an Actor: how often it has told a PerActor room of this session since one last confirmed it. */
  unconfirmed: number;
  /** In an Actor: the latest tokens of rooms that its client has been given. */
  followed: string[];
}

export function newKept(secret: string, { graceMs, backlogBytes }: Access, member: string): Kept {
  const unattached = { gateway: "", route: 0, attempt: 0, expiresAt: Infinity, handled: 0 };
  const unheard = { session: "", unconfirmed: 0, followed: [] };
  return { secret, graceMs, backlogBytes, member, backlog: newBacklog(), phase: "open", ...unattached, ...unheard };
}

/** An object's end of its stream to one client. As an alarm, it is the end of the grace period. */
export class Outlet extends Alarm {
  readonly object: LiveObject;
  readonly kept: Kept;
  readonly inbox: Inbox;
  /** It is waiting for its room to answer `$confirm`. */
  isConfirming: boolean = false;
  #line: Line | undefined = undefined;

  constructor(object: LiveObject, kept: Kept) {
    super();
    this.object = object;
    this.kept = kept;
    this.inbox = new Inbox(this);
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
    this.#line = object.runtime.switchboard.lineTo(kept.gateway);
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
    this.object.runtime.agenda.clear(this);
  }

  expireAt(at: number): void {
    this.kept.expiresAt = at;
    if (at < Infinity) this.object.runtime.agenda.set(this, at);
  }

  /** Runs `perform` in the object's next turn, unless the stream is gone by then. */
  later(name: string, perform: (self: TurnSelf) => unknown): void {
    const { object } = this;
    if (object.gone) return;
    const ifPresent = (self: TurnSelf): unknown => object.sessions?.outlets.has(this.kept.secret) && perform(self);
    object.unit.addChore({ object, name, perform: ifPresent });
    object.unit.pump();
  }

  ring(): void {
    const { clock } = this.object.runtime;
    this.later("onSessionEnd", (self) => this.kept.expiresAt <= clock.now() && abandon(self, this, "expired"));
  }

  #overflow(): void {
    const { object, kept } = this;
    object.runtime.log.warn({ key: object.key, bytes: kept.backlog.bytes }, "a client fell too far behind");
    this.#line?.report({ case: "lost", value: { route: kept.route } });
    this.unplug();
    kept.phase = "lost";
    kept.backlog = newBacklog();
    this.later("onSessionEnd", (self) => abandon(self, this, "lost"));
  }
}

import {
  createAck,
  createClientCall,
  createToHost,
  ToHostFormat,
} from "../proto/gen/handover/session/v1/session_format.ts";
import type { Report, ToHost } from "../proto/gen/handover/session/v1/session_pb.ts";
import { ActionAlarm } from "../sdk/link/agenda.ts";
import type { Uplink } from "../sdk/link/uplink.ts";
import { sendNotice } from "../sdk/link/notices.ts";
import type { Stream, StreamTable } from "./stream.ts";

/** Acknowledgements gather for this long, and a repair waits this long for a Replay that is on its way anyhow. */
const gatherMs = 25;
/** A notice goes as soon as its calls have this much, so that the host works on them while the next are being read. */
const noticeBytes = 64 * 2 ** 10;
/**
 * Each notice wakes three more processes, which costs as much as dozens of calls do. So a gateway that gets a crowd of calls
 * in each period lets them gather until the period ends, or until there are plenty. A quieter one never waits, and one
 * stream's calls in a row count once, so that a lone client is no crowd however quickly it calls.
 */
const gathering = { periodMs: 4, crowd: 8, plenty: 96 };

/** All the streams of a gateway, by route. */
export class Streams implements StreamTable {
  readonly uplink: Uplink;
  callBytes: number = 0;
  readonly #byRoute = new Map<number, Stream>();
  readonly #errands = new ActionAlarm(() => this.#runErrands());
  /** Each with whether it wants a check. */
  #acks = new Map<Stream, boolean>();
  #repairs = new Set<Stream>();
  #lastRoute = 0;
  /** What has gathered, by host. */
  readonly #notices = new Map<string, ToHost>();
  #noticeBytes = 0;
  #noticeCalls = 0;
  readonly #periodEnd = new ActionAlarm(() => this.#flush());
  readonly #period = { endsAt: 0, calls: 0, lastCaller: -1, isCrowded: false };

  constructor(uplink: Uplink) {
    this.uplink = uplink;
  }

  get incarnation(): string {
    return this.uplink.link.welcome?.incarnation ?? "";
  }

  add(stream: Stream): number {
    do this.#lastRoute = (this.#lastRoute + 1) >>> 0;
    while (this.#byRoute.has(this.#lastRoute));
    this.#byRoute.set(this.#lastRoute, stream);
    return this.#lastRoute;
  }

  remove(stream: Stream): void {
    this.#byRoute.delete(stream.route);
    // Its last calls must not be overtaken by its Detach.
    this.#flush();
  }

  receive(from: string, body: Report["body"]): void {
    const streams = this.#byRoute;
    switch (body.case) {
      case "push": {
        const { text, targets, ordinary } = body.value;
        for (let index = 0; index < targets.length; index += 2) {
          streams.get(targets[index]!)?.onPush(targets[index + 1]!, text, ordinary);
        }
        return;
      }
      case "view":
        return streams.get(body.value.route)?.onView(from, body.value);
      case "replay":
        return streams.get(body.value.route)?.onReplay(from, body.value);
      case "position":
        return streams.get(body.value.route)?.onPosition(from, body.value);
      case "lost":
        return streams.get(body.value.route)?.onLost();
      default:
        return;
    }
  }

  hostEnded(incarnation: string): void {
    for (const stream of this.#byRoute.values()) if (stream.owner === incarnation) stream.loseOwner();
  }

  /** With no owner it does nothing, since a Replay will come. */
  callSoon({ owner, route }: Stream, number: number, frame: string): void {
    if (owner === "") return;
    this.#noticeTo(owner).calls.push(createClientCall({ route, number, frame }));
    if (route !== this.#period.lastCaller) this.#period.calls++;
    this.#period.lastCaller = route;
    if ((this.#noticeBytes += frame.length) >= noticeBytes || ++this.#noticeCalls >= gathering.plenty) this.#flush();
  }

  acknowledgeSoon(stream: Stream, check: boolean): void {
    this.#acks.set(stream, check || this.#acks.get(stream) === true);
    this.#arm();
  }

  repairSoon(stream: Stream): void {
    this.#repairs.add(stream);
    this.#arm();
  }

  #arm(): void {
    if (!this.#errands.isSet) this.uplink.agenda.set(this.#errands, this.uplink.clock.now() + gatherMs);
  }

  #noticeTo(host: string): ToHost {
    let notice = this.#notices.get(host);
    if (notice !== undefined) return notice;
    if (this.#notices.size === 0) this.#flushSoon();
    this.#notices.set(host, (notice = createToHost({})));
    return notice;
  }

  #flushSoon(): void {
    const { clock, agenda } = this.uplink;
    const period = this.#period;
    const now = clock.now();
    if (now >= period.endsAt) {
      period.isCrowded = period.calls >= gathering.crowd && now < period.endsAt + gathering.periodMs;
      period.calls = 0;
      period.endsAt = now + gathering.periodMs;
    }
    if (period.isCrowded) agenda.set(this.#periodEnd, period.endsAt);
    else clock.defer(this.#flush);
  }

  readonly #flush = (): void => {
    if (this.#notices.size === 0) return;
    for (const [host, notice] of this.#notices) sendNotice(this.uplink, host, ToHostFormat, notice);
    this.#notices.clear();
    this.#noticeBytes = this.#noticeCalls = 0;
    this.uplink.link.flush();
  };

  #runErrands(): void {
    for (const [{ owner, route, acknowledged }, check] of this.#acks) {
      if (owner !== "") this.#noticeTo(owner).acks.push(createAck({ route, acknowledged, check }));
    }
    this.#acks = new Map();
    const repairs = this.#repairs;
    this.#repairs = new Set();
    for (const stream of repairs) stream.catchUp();
  }
}

import { type Ack, type Report, ToHostSchema } from "../proto/gen/handover/session/v1/session_pb.ts";
import { ActionAlarm } from "../sdk/runtime/agenda.ts";
import type { Runtime } from "../sdk/runtime/runtime.ts";
import { sendNotice } from "../sdk/sessions/notices.ts";
import type { Stream } from "./stream.ts";

/** Acknowledgements gather for this long, and a repair waits this long for a Replay that is on its way anyhow. */
const gatherMs = 25;

/** All the streams of a gateway, by route. */
export class Streams {
  readonly runtime: Runtime;
  readonly #byRoute = new Map<number, Stream>();
  readonly #errands = new ActionAlarm(() => this.#runErrands());
  /** Each with whether it wants a check. */
  #acks = new Map<Stream, boolean>();
  #repairs = new Set<Stream>();
  #lastRoute = 0;

  constructor(runtime: Runtime) {
    this.runtime = runtime;
  }

  get incarnation(): string {
    return this.runtime.link.welcome?.incarnation ?? "";
  }

  /** Returns its route. */
  add(stream: Stream): number {
    do this.#lastRoute = (this.#lastRoute + 1) >>> 0;
    while (this.#byRoute.has(this.#lastRoute));
    this.#byRoute.set(this.#lastRoute, stream);
    return this.#lastRoute;
  }

  remove(stream: Stream): void {
    this.#byRoute.delete(stream.route);
  }

  receive(from: string, body: Report["body"]): void {
    const streams = this.#byRoute;
    switch (body.case) {
      case "push": {
        const { text, targets } = body.value;
        for (let index = 0; index < targets.length; index += 2) {
          streams.get(targets[index]!)?.onPush(targets[index + 1]!, text);
        }
        return;
      }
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

  acknowledgeSoon(stream: Stream, check: boolean): void {
    this.#acks.set(stream, check || this.#acks.get(stream) === true);
    this.#arm();
  }

  repairSoon(stream: Stream): void {
    this.#repairs.add(stream);
    this.#arm();
  }

  #arm(): void {
    if (!this.#errands.isSet) this.runtime.agenda.set(this.#errands, this.runtime.clock.now() + gatherMs);
  }

  #runErrands(): void {
    const byOwner = new Map<string, Ack[]>();
    for (const [{ owner, route, acknowledged }, check] of this.#acks) {
      if (owner === "") continue;
      if (!byOwner.has(owner)) byOwner.set(owner, []);
      byOwner.get(owner)?.push({ $typeName: "handover.session.v1.Ack", route, acknowledged, check });
    }
    this.#acks = new Map();
    for (const [owner, acks] of byOwner) {
      sendNotice(this.runtime, owner, ToHostSchema, { $typeName: "handover.session.v1.ToHost", logins: [], acks });
    }
    const repairs = this.#repairs;
    this.#repairs = new Set();
    for (const stream of repairs) stream.catchUp();
  }
}

import { limits } from "../common/limits.ts";
import type { AppBatch, AppFrame } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Notice } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "./host.ts";

/** Frames that are no effect of any object, and so pass whatever the lease says. */
const harmless = new Set<AppFrame["body"]["case"]>(["clock", "trace", "vitals", "control"]);

/** Takes the app's frames to the parts that handle them, and withholds them while the lease is stale. */
export class AppInbox {
  private readonly withheld = new Set<AppFrame>();
  /** Those of them that are calls from outside any object, by id. */
  private readonly outsideCalls = new Map<number, AppFrame>();
  /** Traced objects that are in a turn, the latest last. */
  private readonly inTurn = new Set<number>();
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  /** Throws if the app breaks the protocol. */
  receive({ frames }: AppBatch): void {
    const { host } = this;
    const withholds = host.serves && !host.lease.isValid();
    const nowMs = host.scheduler.now();
    for (const frame of frames) {
      if (host.hasEnded) return;
      if (withholds && !harmless.has(frame.body.case)) this.withhold(frame);
      else this.dispatch(frame, nowMs);
    }
  }

  releaseWithheld(): void {
    const nowMs = this.host.scheduler.now();
    const frames = [...this.withheld];
    this.withheld.clear();
    this.outsideCalls.clear();
    for (const frame of frames) this.dispatch(frame, nowMs);
  }

  /** The root of the unit that most likely killed the app, if it has been under suspicion. */
  suspect(): string | undefined {
    return this.host.residents.inSlot([...this.inTurn].at(-1) ?? 0)?.unit.root.key;
  }

  /** Objects stop with the lease, but the rest of the app goes on calling, so what it gives up must not pile up here. */
  private withhold(frame: AppFrame): void {
    const { body } = frame;
    if (body.case === "call" && body.value.origin === 0) this.outsideCalls.set(body.value.id, frame);
    if (body.case === "cancel" && this.outsideCalls.has(body.value.id)) {
      this.withheld.delete(this.outsideCalls.get(body.value.id) as AppFrame);
      this.outsideCalls.delete(body.value.id);
    } else this.withheld.add(frame);
  }

  private dispatch({ body }: AppFrame, nowMs: number): void {
    const { host } = this;
    switch (body.case) {
      case "call":
        return host.router.submit(body.value, nowMs);
      case "done":
        return host.mailroom.onDone(body.value);
      case "cancel":
        return host.router.cancel(body.value.id);
      case "loaded":
        return host.loader.onLoaded(body.value);
      case "frozen":
        return host.freezer.onFrozen(body.value);
      case "checkpoint":
        return host.checkpoints.onCheckpoint(body.value);
      case "join":
        return host.joins.onJoin(body.value);
      case "idle":
        return host.parker.onIdle(body.value.unit);
      case "clock":
        return host.lease.readAppClock(body.value.nowMs);
      case "vitals":
        host.checkpoints.uncapturedMs = body.value.uncapturedMs;
        return host.environment.observer?.reported(body.value);
      case "trace":
        this.inTurn.delete(body.value.slot);
        if (body.value.running) this.inTurn.add(body.value.slot);
        return;
      case "notice":
        return this.pass(body.value);
      case "control":
        return host.surroundings.onControl(host, body.value);
      case "hello":
        throw new Error("the app said Hello twice");
      case undefined: // From an SDK that is one release ahead.
        return;
    }
  }

  private pass({ incarnation, payload }: Notice): void {
    const link = this.host.links.to(incarnation);
    if (link === undefined) this.host.app.send({ case: "hostEnded", value: { incarnation } });
    else if (link.backlogBytes < limits.noticeBacklogBytes && payload.length <= limits.noticeBytes) {
      link.send({ case: "notice", value: { payload } }, payload.length);
    }
  }
}

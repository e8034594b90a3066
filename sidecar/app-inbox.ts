import { limits } from "../common/limits.ts";
import type { AppBatch, AppFrame, Control } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Notice } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { Inspections } from "./admin/inspections.ts";
import type { AppChannel } from "./app-channel.ts";
import type { AppWatch } from "./app-watch.ts";
import type { Observer } from "./environment.ts";
import type { Lease } from "./fleet/lease.ts";
import type { Reporter } from "./health/reporter.ts";
import type { LetterWriter } from "./letters/letter-writer.ts";
import type { JoinRequests } from "./membership/join-requests.ts";
import type { MeshLinks } from "./mesh/links.ts";
import type { Router } from "./routing/router.ts";
import type { Scheduler } from "./scheduler.ts";
import type { Evidence } from "./units/blame.ts";
import type { CheckpointWriter } from "./units/checkpoints.ts";
import type { Lives } from "./units/lives.ts";
import type { Loader } from "./units/loader.ts";
import type { Mailroom } from "./units/mailroom.ts";
import type { Parker } from "./units/parking.ts";
import type { Residents } from "./units/residents.ts";

/** Frames that carry no effect of any object, and so pass even while the lease is stale. */
const harmless = new Set<AppFrame["body"]["case"]>(["clock", "trace", "vitals", "busy", "control", "inspected"]);

interface AppInboxNeeds {
  readonly scheduler: Scheduler;
  readonly observer: Observer | undefined;
  readonly app: AppChannel;
  readonly appWatch: AppWatch;
  readonly evidence: Evidence;
  readonly inspections: Inspections;
  readonly reporter: Reporter;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  readonly router: Router;
  readonly mailroom: Mailroom;
  readonly lives: Lives;
  readonly loader: Loader;
  readonly checkpoints: CheckpointWriter;
  readonly letters: LetterWriter;
  readonly parker: Parker;
  readonly joinRequests: JoinRequests;
  /** The app offers types. A plain caller has no objects, and so nothing to withhold. */
  readonly serves: boolean;
  onControl(control: Control): void;
}

/** Takes the app's frames to the parts that handle them, and withholds them while the lease is stale. */
export class AppInbox {
  private readonly withheld = new Set<AppFrame>();
  /** The withheld frames that are calls from outside any object, by id. */
  private readonly outsideCalls = new Map<number, AppFrame>();
  /** The app has background work whose outcome is not yet safe. */
  isAppBusy = false;
  private readonly needs: AppInboxNeeds;

  constructor(needs: AppInboxNeeds) {
    this.needs = needs;
  }

  /** Throws if the app breaks the protocol. */
  receive({ frames }: AppBatch): void {
    const { needs } = this;
    needs.appWatch.onHeard();
    const withholds = needs.serves && !needs.lease.isValid();
    const nowMs = needs.scheduler.now();
    for (const frame of frames) {
      if (needs.scheduler.isStopped) return;
      const kind = frame.body.case;
      if (!withholds || harmless.has(kind) || (kind === "notice" && needs.lease.playsOn())) this.dispatch(frame, nowMs);
      else this.withhold(frame);
    }
  }

  releaseWithheld(): void {
    const nowMs = this.needs.scheduler.now();
    const frames = [...this.withheld];
    this.withheld.clear();
    this.outsideCalls.clear();
    for (const frame of frames) this.dispatch(frame, nowMs);
  }

  /** Notices carry the pushes of the real-time units that play on. */
  releaseNotices(): void {
    for (const frame of this.withheld)
      if (frame.body.case === "notice" && this.withheld.delete(frame)) this.pass(frame.body.value);
  }

  /**
   * Objects stop with the lease, but the rest of the app goes on calling, so the calls that it cancels must not pile up
   * here.
   */
  private withhold(frame: AppFrame): void {
    const { body } = frame;
    if (body.case === "call" && body.value.origin === 0) this.outsideCalls.set(body.value.id, frame);
    if (body.case === "cancel" && this.outsideCalls.has(body.value.id)) {
      this.withheld.delete(this.outsideCalls.get(body.value.id) as AppFrame);
      this.outsideCalls.delete(body.value.id);
    } else this.withheld.add(frame);
  }

  private dispatch({ body }: AppFrame, nowMs: number): void {
    const { needs } = this;
    switch (body.case) {
      case "call":
        return needs.router.submit(body.value, nowMs);
      case "done":
        return needs.mailroom.onDone(body.value);
      case "cancel":
        return needs.router.cancel(body.value.id);
      case "loaded":
        if (body.value.failure !== undefined) needs.reporter.onRestoreFailed(body.value.failure.message);
        return needs.loader.onLoaded(body.value);
      case "frozen":
        return needs.lives.onFrozen(body.value);
      case "checkpoint":
        return needs.checkpoints.onCheckpoint(body.value);
      case "letters":
        return needs.letters.onLetters(body.value);
      case "abandon": {
        const unit = needs.residents.inSlot(body.value.unit)?.unit;
        return unit && needs.lives.abandon(unit, body.value.reason);
      }
      case "join":
        return needs.joinRequests.onJoin(body.value);
      case "idle":
        return needs.parker.onIdle(body.value.unit);
      case "clock":
        return needs.lease.readAppClock(body.value.nowMs);
      case "vitals":
        needs.checkpoints.uncapturedMs = body.value.uncapturedMs;
        needs.reporter.onVitals(body.value);
        return needs.observer?.reported(body.value);
      case "trace":
        return needs.evidence.onTrace(body.value);
      case "inspected":
        return needs.inspections.onInspected(body.value);
      case "busy":
        return void (this.isAppBusy = body.value.isBusy);
      case "notice":
        return this.pass(body.value);
      case "control":
        return needs.onControl(body.value);
      case "hello":
        throw new Error("the app said Hello twice");
      case undefined: // From an SDK that is one release ahead.
        return;
    }
  }

  private pass({ incarnation, payload, topic }: Notice): void {
    const link = this.needs.links.to(incarnation);
    if (link === undefined) this.needs.app.send({ case: "hostEnded", value: { incarnation } });
    else if (link.backlogBytes < limits.noticeBacklogBytes && payload.length <= limits.noticeBytes) {
      link.send({ case: "notice", value: { payload, topic } }, payload.length);
    }
  }
}

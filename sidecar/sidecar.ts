import type { Cancel } from "../common/clock.ts";
import { type Failure, failure, messageOf } from "../common/error.ts";
import { appProtocol, oldestAppProtocol, type Wire } from "../common/wire.ts";
import { Mode, type ShutdownResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { createSidecarBatch } from "../proto/gen/handover/app/v1/app_format.ts";
import type { AppBatch, Control, Hello, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { Admin, type Administered } from "./admin/admin.ts";
import { answerControl } from "./admin/control.ts";
import type { Environment } from "./environment.ts";
import { Guidance } from "./guidance.ts";
import { Incarnation, type Surroundings } from "./incarnation.ts";
import { acceptStream } from "./mesh/listener.ts";
import type { Settings } from "./settings.ts";
import type { Ending } from "./store/store.ts";

const endingRetryMs = 250;

/** A sidecar without its I/O: one incarnation for each app connection, of which at most one serves types. */
export class Sidecar implements Surroundings, Administered {
  readonly settings: Settings;
  readonly environment: Environment;
  readonly admin = new Admin(this);
  readonly guidance: Guidance;
  readonly crashedAtMs: number[] = [];
  /** The latest incarnation that served types. It may have ended. */
  served: Incarnation | undefined;
  /** How the host was stopped, until an app serves again. */
  shutdown: ShutdownResponse | undefined;
  /** A termination or a Shutdown is under way. */
  isStopping = false;
  /**
   * The process is going to exit, so no app may begin to serve. Otherwise an app may, as after a failed liveness probe.
   */
  isExiting = false;
  /** It has begun to end its last incarnations. */
  isClosed = false;
  /** The kubelet has called the preStop hook of the app's container, since an app last began to serve. */
  isAppBeingKilled = false;
  private readonly incarnations = new Map<string, Incarnation>();
  private readonly endings = new Map<string, Cancel>();

  constructor(settings: Settings, environment: Environment) {
    this.settings = settings;
    this.environment = environment;
    this.guidance = new Guidance(settings, environment.clock);
  }

  get serving(): Incarnation | undefined {
    return this.served?.hasEnded === false ? this.served : undefined;
  }

  /** Any incarnation through which the store and the fleet can be reached. */
  get anyIncarnation(): Incarnation | undefined {
    return [this.serving, ...this.incarnations.values()].find(
      (incarnation) => incarnation?.isReady === true && !incarnation.hasEnded,
    );
  }

  acceptApp(app: Wire<SidecarBatch>): Wire<AppBatch> {
    let incarnation: Incarnation | undefined;
    let isRefused = false;
    return {
      send: (batch) => {
        if (isRefused || incarnation?.hasEnded === true) return;
        if (incarnation === undefined) {
          const [first] = batch.frames;
          incarnation = this.greet(first?.body.case === "hello" ? first.body.value : undefined, app);
          isRefused = incarnation === undefined;
          return;
        }
        try {
          if (!incarnation.isWelcomed && batch.frames.some(({ body }) => body.case !== "clock"))
            throw new Error("the app did not wait for Welcome");
          incarnation.parts.appInbox.receive(batch);
        } catch (error) {
          this.environment.log.error({ err: error }, "a frame from the app could not be handled");
          void incarnation.end(failure("SidecarUnavailable", messageOf(error)));
        }
      },
      close: (reason) => void incarnation?.loseApp(`the link to the app ended: ${reason}`),
    };
  }

  acceptPeer(peer: Wire<LinkResponse>): Wire<LinkRequest> {
    return acceptStream(peer, this.settings.fleet, (id) => this.incarnations.get(id));
  }

  /** Empties the serving host within the grace period, and stops it. */
  async terminate(): Promise<void> {
    const { clock } = this.environment;
    const deadlineMs = clock.now() + this.settings.gracePeriodMs;
    await this.admin.relocate({ mode: Mode.TERMINATION });
    await this.admin.shutdown({ timeoutMs: Math.max(1, Math.floor(deadlineMs - clock.now())) });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all(
      [...this.incarnations.values()].map((incarnation) =>
        incarnation.end(failure("SidecarUnavailable", "the sidecar is exiting")),
      ),
    );
    for (const cancel of this.endings.values()) cancel();
  }

  recordEnding(ending: Ending): Promise<void> {
    const { store, clock } = this.environment;
    return new Promise((resolve) => {
      const attempt = async (): Promise<void> => {
        this.endings.set(ending.incarnation, () => {});
        try {
          await store.end(ending);
          this.endings.delete(ending.incarnation);
          this.anyIncarnation?.parts.lease.renewNow();
          resolve();
        } catch {
          if (this.isClosed) resolve();
          else
            this.endings.set(
              ending.incarnation,
              clock.after(endingRetryMs, () => void attempt()),
            );
        }
      };
      void attempt();
    });
  }

  onControl(incarnation: Incarnation, control: Control): void {
    if (control.request.case === "terminate") void this.terminate();
    else void answerControl(this.admin, incarnation.parts.app, control);
  }

  onEnded(incarnation: Incarnation): void {
    this.incarnations.delete(incarnation.id);
  }

  private greet(hello: Hello | undefined, app: Wire<SidecarBatch>): Incarnation | undefined {
    if (hello !== undefined) this.endPrevious(hello.previousIncarnation);
    const serves = (hello?.offering?.types.length ?? 0) > 0;
    const refusal = this.refusalOf(hello, serves);
    if (hello === undefined || refusal !== undefined) {
      app.send(createSidecarBatch({ frames: [{ body: { case: "goodbye", value: refusal ?? {} } }] }));
      app.close(refusal?.failure.message ?? "refused");
      return undefined;
    }
    const incarnation = new Incarnation(this.newIncarnationId(), hello, app, this);
    this.incarnations.set(incarnation.id, incarnation);
    if (serves) {
      this.served = incarnation;
      this.shutdown = undefined;
      this.isAppBeingKilled = false;
    }
    void incarnation.start().then(() => this.endPredecessors(incarnation));
    return incarnation;
  }

  private refusalOf(
    hello: Hello | undefined,
    serves: boolean,
  ): { failure: Failure; final?: boolean; stopped?: boolean } | undefined {
    if (hello === undefined || hello.protocol < oldestAppProtocol || hello.protocol > appProtocol) {
      const message = `the sidecar expects a Hello of protocol ${oldestAppProtocol} to ${appProtocol}, and got ${hello?.protocol ?? "none"}`;
      return { failure: failure("InvalidArgument", message), final: true };
    }
    if (this.isClosed) return { failure: failure("SidecarUnavailable", "the sidecar is exiting") };
    // An app that was between two connections is the one that was meant to stop. A new app may serve once the stop has
    // ended.
    const stopped = this.isExiting || hello.previousIncarnation !== "";
    if (serves && (this.isExiting || this.isStopping || (stopped && this.shutdown !== undefined))) {
      return { failure: failure("Closed", "the host is stopping"), stopped };
    }
    if (!serves || this.serving === undefined) return undefined;
    // Not final: the other may be this app's predecessor, whose end the sidecar has yet to notice.
    return { failure: failure("AlreadyExists", "another app is already serving through this sidecar") };
  }

  /** The app says that it has discarded this incarnation, which is proof enough that it has ended. */
  private endPrevious(id: string): void {
    const incarnation = this.incarnations.get(id);
    if (incarnation !== undefined) void incarnation.end(failure("SidecarUnavailable", "the app has connected again"));
    else if (id !== "" && !this.endings.has(id)) void this.recordEnding({ incarnation: id });
  }

  /** This process holds the address, so an earlier sidecar that had it under the same host id is gone. */
  private endPredecessors({ parts: { directory } }: Incarnation): void {
    for (const [id, { info }] of directory.hosts) {
      const isSamePlace = info.hostId === this.settings.hostId && info.address === this.settings.address;
      if (isSamePlace && !this.incarnations.has(id)) this.endPrevious(id);
    }
  }

  private newIncarnationId(): string {
    const part = (): string =>
      Math.floor(this.environment.random() * 36 ** 6)
        .toString(36)
        .padStart(6, "0");
    return part() + part() + part();
  }
}

import { type Failure, failure } from "../common/error.ts";
import { releaseOf } from "../common/standing.ts";
import type { Wire } from "../common/wire.ts";
import type { Control, Hello, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import { createOffering } from "../proto/gen/handover/model/v1/model_format.ts";
import { HostState } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { Environment } from "./environment.ts";
import type { Guidance } from "./guidance.ts";
import { type Parts, wireParts } from "./parts.ts";
import type { Settings } from "./settings.ts";
import type { Ending } from "./store/store.ts";

/** What an incarnation needs of the sidecar that outlives it. */
export interface Surroundings {
  readonly settings: Settings;
  readonly environment: Environment;
  readonly guidance: Guidance;
  /** When it lost its apps that served, the oldest first. */
  readonly crashedAtMs: number[];
  readonly isClosed: boolean;
  readonly isAppBeingKilled: boolean;
  /** Keeps trying until the store has recorded the ending. */
  recordEnding(ending: Ending): Promise<void>;
  onControl(incarnation: Incarnation, control: Control): void;
  onEnded(incarnation: Incarnation): void;
}

/** How long the end of an incarnation waits for the store before it goes on without. */
const endingMs = 1_000;
/** How long a new app waits for the store before it is told that the store does not answer. */
const registrationMs = 5_000;
/** How long a crash counts in the host's report, and how many do at most. */
const crashMs = 10 * 60_000;
const crashesKept = 10;

/** All that the sidecar holds for one connection of one app, from its Hello to its end. */
export class Incarnation {
  /** Its name in the store and on the wire, where the field is called `incarnation`. */
  readonly id: string;
  readonly parts: Parts;
  /** When it ended because its app was blocked for too long. */
  appGivenUpAtMs: number | undefined;
  isWelcomed = false;
  private readonly surroundings: Surroundings;
  private readonly tracesCode: boolean;
  private blame: Ending["blame"];
  private onClosed: () => void = () => {};
  private readonly closed = new Promise<void>((resolve) => (this.onClosed = resolve));
  private readonly closeListeners = new Set<() => void>();

  constructor(id: string, hello: Hello, appWire: Wire<SidecarBatch>, surroundings: Surroundings) {
    this.id = id;
    this.surroundings = surroundings;
    this.tracesCode = hello.protocol > 1;
    this.parts = wireParts({
      incarnationId: id,
      offering: hello.offering ?? createOffering({}),
      confirmsAnswers: hello.protocol > 1,
      appWire,
      settings: surroundings.settings,
      environment: surroundings.environment,
      guidance: surroundings.guidance,
      crashes: () =>
        surroundings.crashedAtMs.filter((atMs) => surroundings.environment.clock.now() - atMs < crashMs).length,
      onControl: (control) => surroundings.onControl(this, control),
      // The fleet has gone on without this incarnation, so nothing more of it may get out.
      onDead: () => void this.finish(failure("SidecarUnavailable", "the fleet has marked this host dead"), false),
      onAppGivenUp: (reason) => {
        this.appGivenUpAtMs = surroundings.environment.clock.now();
        void this.loseApp(reason);
      },
      stopIncarnation: (waitMs) => this.finish(undefined, true, waitMs),
    });
    this.parts.lease.readAppClock(hello.nowMs);
  }

  get isReady(): boolean {
    return this.parts.profile.isReady;
  }

  get hasEnded(): boolean {
    return this.parts.scheduler.isStopped;
  }

  /** Resolves once the app has been welcomed, and never if the incarnation ends first. */
  async start(): Promise<void> {
    const { scheduler, session, directory, lease, lifecycle, app, residents } = this.parts;
    const { environment, settings } = this.surroundings;
    const giveUp = (): void => {
      const cause = session.trouble ?? "it does not answer";
      void this.end(failure("StoreUnavailable", `the sidecar cannot register with the store: ${cause}`));
    };
    const keepTrying = scheduler.after(registrationMs, giveUp);
    await session.register();
    keepTrying();
    this.whenClosed(environment.store.onReconnect(() => lease.renewNow()));
    await directory.refresh();
    // Nobody is sent here before the first lease, and the app is welcomed only once others can see that it serves.
    await Promise.all([lease.publish(), this.parts.upkeep.start()]);
    lifecycle.enter(HostState.SERVING);
    await lease.publish();
    const { hostId, appVersion, fleet } = settings;
    this.isWelcomed = true;
    if (residents.types.size > 0) this.parts.appWatch.start();
    app.send({ case: "welcome", value: { incarnation: this.id, hostId, appVersion, fleet } });
    this.parts.providers.start();
    environment.log.info({ incarnation: this.id, types: [...residents.types.keys()] }, "an app has connected");
  }

  /** Runs `listener` when the incarnation has ended and said its farewells. Returns how to withdraw the listener. */
  whenClosed(listener: () => void): () => void {
    this.closeListeners.add(listener);
    return () => this.closeListeners.delete(listener);
  }

  /** Ends at once. The objects that are still here come back on other hosts, from their checkpoints. */
  end(reason: Failure): Promise<void> {
    return this.finish(reason, true);
  }

  /** Like `end`, for an app that has died or hangs, which the code of one of its units may have caused. */
  loseApp(reason: string): Promise<void> {
    const { settings, environment } = this.surroundings;
    // An older app reports a turn that only waits as running.
    const blame = this.hasEnded || !this.tracesCode ? undefined : this.parts.evidence.blame();
    if (blame !== undefined)
      environment.log.error({ key: blame.key }, "the app was running this unit's code when it ended");
    this.blame = blame && { ...blame, appVersion: releaseOf(settings) };
    const { crashedAtMs } = this.surroundings;
    if (!this.hasEnded && this.parts.profile.offersTypes && crashedAtMs.push(environment.clock.now()) > crashesKept)
      crashedAtMs.shift();
    return this.end(failure("SidecarUnavailable", reason));
  }

  /** Without a reason, the host has been shut down. The store gets up to `waitMs` to take the farewells. */
  private async finish(reason: Failure | undefined, mayStillSpeak: boolean, waitMs: number = endingMs): Promise<void> {
    if (this.hasEnded) return this.closed;
    const hasStopped = reason === undefined;
    const { id: incarnation, surroundings } = this;
    const { scheduler, links, app, residents } = this.parts;
    const { log, clock } = surroundings.environment;
    const objects = residents.size;
    log[objects > 0 ? "error" : "info"]({ incarnation, objects, cause: reason?.message }, "an incarnation has ended");
    scheduler.stop();
    const recorded = surroundings.recordEnding({
      incarnation,
      blame: this.blame,
      farewells: mayStillSpeak ? links.farewells() : undefined,
    });
    const sayGoodbye = (): void => {
      app.send({
        case: "goodbye",
        value: {
          failure: reason,
          stopped: hasStopped,
          exits: surroundings.isClosed,
          killsApp: surroundings.isAppBeingKilled,
        },
      });
      app.close(reason?.message ?? "the host has stopped");
    };
    if (!hasStopped) sayGoodbye();
    // Peers that heard before the store did would look the objects up in vain.
    await new Promise<void>((resolve) => void recorded.then(clock.after(waitMs, resolve)).then(resolve));
    links.close(mayStillSpeak);
    for (const listener of Array.from(this.closeListeners)) listener();
    const close = (): void => {
      if (hasStopped) sayGoodbye();
      surroundings.onEnded(this);
      this.onClosed();
    };
    // The app may itself have asked for the shutdown. The answer to that follows this method's end, and has to go first.
    if (hasStopped) clock.after(0, close);
    else close();
  }
}

import { type Failure, failure } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import type { Wire } from "../common/wire.ts";
import { encode } from "../proto/format/index.ts";
import type { Control, Hello, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Frame } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { createHostInfo, createOffering, HostInfoFormat } from "../proto/gen/handover/model/v1/model_format.ts";
import { type HostInfo, HostState, type Offering } from "../proto/gen/handover/model/v1/model_pb.ts";
import { AppChannel } from "./app-channel.ts";
import { AppInbox } from "./app-inbox.ts";
import type { Environment } from "./environment.ts";
import { Directory, type HostView } from "./fleet/directory.ts";
import { Lease } from "./fleet/lease.ts";
import { StoreSession } from "./fleet/store-session.ts";
import { Lifecycle } from "./lifecycle/lifecycle.ts";
import type { Advice } from "./lifecycle/targets.ts";
import type { Link } from "./mesh/link.ts";
import { Links } from "./mesh/links.ts";
import { Arrivals } from "./move/arrival.ts";
import { Departures } from "./move/departures.ts";
import { Joins } from "./move/joins.ts";
import { Router } from "./routing/router.ts";
import { Scheduler } from "./scheduler.ts";
import type { Settings } from "./settings.ts";
import type { Ending } from "./store/store.ts";
import { Activations } from "./units/activation.ts";
import { Checkpoints } from "./units/checkpoints.ts";
import { Freezer } from "./units/freezer.ts";
import { Loader } from "./units/loader.ts";
import { Mailroom } from "./units/mailroom.ts";
import { Parker } from "./units/parking.ts";
import { Residents } from "./units/residents.ts";
import { Retirement } from "./units/retirement.ts";
import { Waker } from "./units/waker.ts";

/** What an incarnation needs of the sidecar that outlives it. */
export interface Surroundings {
  readonly settings: Settings;
  readonly environment: Environment;
  readonly advice: Advice;
  /** Keeps trying until the store has it. */
  recordEnding(ending: Ending): Promise<void>;
  onControl(host: Host, control: Control): void;
  onEnded(host: Host): void;
}

/** How long the end of an incarnation waits for the store before it goes on without. */
const endingMs = 1_000;
/** How long a new app waits for the store before it is told. */
const registrationMs = 5_000;

/** One incarnation: all that the sidecar holds for one connection of one app. It wires the parts together. */
export class Host {
  readonly incarnation: string;
  readonly surroundings: Surroundings;
  readonly settings: Settings;
  readonly environment: Environment;
  readonly log: Log;
  readonly offering: Offering;
  readonly scheduler: Scheduler;
  readonly app: AppChannel;
  readonly inbox: AppInbox;
  readonly session: StoreSession;
  readonly lease: Lease;
  readonly directory: Directory;
  readonly links: Links;
  readonly router: Router;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly loader: Loader;
  readonly activations: Activations;
  readonly freezer: Freezer;
  readonly checkpoints: Checkpoints;
  readonly parker: Parker;
  readonly retirement: Retirement;
  readonly waker: Waker;
  readonly departures: Departures;
  readonly arrivals: Arrivals;
  readonly joins: Joins;
  readonly lifecycle: Lifecycle;
  isWelcomed = false;
  hasEnded = false;
  private onClosed: () => void = () => {};
  private readonly closed = new Promise<void>((resolve) => (this.onClosed = resolve));
  private readonly closeListeners = new Set<() => void>();

  constructor(incarnation: string, hello: Hello, app: Wire<SidecarBatch>, surroundings: Surroundings) {
    this.incarnation = incarnation;
    this.surroundings = surroundings;
    this.settings = surroundings.settings;
    this.environment = surroundings.environment;
    this.log = this.environment.log;
    this.offering = hello.offering ?? createOffering({});
    this.scheduler = new Scheduler(this.environment.clock);
    this.app = new AppChannel(app, this.scheduler);
    this.inbox = new AppInbox(this);
    this.session = new StoreSession(this);
    this.lease = new Lease(this);
    this.directory = new Directory(this);
    this.links = new Links(this);
    this.router = new Router(this);
    this.residents = new Residents(this);
    this.mailroom = new Mailroom(this);
    this.loader = new Loader(this);
    this.activations = new Activations(this);
    this.freezer = new Freezer(this);
    this.checkpoints = new Checkpoints(this);
    this.parker = new Parker(this);
    this.retirement = new Retirement(this);
    this.waker = new Waker(this);
    this.departures = new Departures(this);
    this.arrivals = new Arrivals(this);
    this.joins = new Joins(this);
    this.lifecycle = new Lifecycle(this);
    this.lease.readAppClock(hello.nowMs);
  }

  get isReady(): boolean {
    return this.lifecycle.state !== HostState.PREPARING;
  }

  get serves(): boolean {
    return this.offering.types.length > 0;
  }

  info(): HostInfo {
    const { incarnation, offering, lifecycle } = this;
    const { hostId, address, appVersion } = this.settings;
    const departing = this.surroundings.advice.departing || lifecycle.isTerminating;
    return createHostInfo({
      incarnation,
      hostId,
      address,
      appVersion,
      offering,
      departing,
      state: lifecycle.state,
    });
  }

  encodedInfo(): Uint8Array {
    return encode(HostInfoFormat, this.info());
  }

  /** Resolves once the app has been welcomed, and never if the incarnation ends first. */
  async start(): Promise<void> {
    const giveUp = (): void => {
      const cause = this.session.trouble ?? "it does not answer";
      void this.end(failure("StoreUnavailable", `the sidecar cannot register with the store: ${cause}`));
    };
    const keepTrying = this.scheduler.after(registrationMs, giveUp);
    await this.session.register();
    keepTrying();
    this.whenClosed(this.environment.store.onReconnect(() => this.lease.renewNow()));
    await this.directory.refresh();
    // Nobody is sent here before the first lease, and the app is welcomed only once others can see that it serves.
    await this.lease.publish();
    this.lifecycle.enter(HostState.SERVING);
    await this.lease.publish();
    const { incarnation, settings } = this;
    const { hostId, appVersion, fleet } = settings;
    this.isWelcomed = true;
    this.app.send({ case: "welcome", value: { incarnation, hostId, appVersion, fleet } });
    this.log.info({ incarnation, types: this.offering.types.map(({ name }) => name) }, "an app has connected");
  }

  /** Runs `listener` when the incarnation has ended and said its farewells. Returns how to withdraw it. */
  whenClosed(listener: () => void): () => void {
    this.closeListeners.add(listener);
    return () => this.closeListeners.delete(listener);
  }

  onPeerFrame(link: Link, { body }: Frame): void {
    switch (body.case) {
      case "call":
        return this.mailroom.onCall(link, body.value);
      case "result":
        return this.router.onResult(body.value);
      case "refused":
        return this.router.onRefused(link, body.value);
      case "refusalSeen":
        return void link.refusing.delete(body.value.key);
      case "route":
        return this.router.onRoute(link, body.value);
      case "moved":
        return this.router.onMoved(link, body.value);
      case "activate":
        return this.activations.onActivate(link, body.value);
      case "carried":
        return this.router.onCarried(body.value);
      case "notice":
        return this.app.send(
          { case: "notice", value: { incarnation: link.peer, payload: body.value.payload } },
          body.value.payload.length,
        );
      case "offer":
        return this.arrivals.onOffer(link, body.value);
      case "offerAnswer":
        return this.departures.find(link, body.value.move)?.onOfferAnswer(body.value);
      case "chunk":
        return this.arrivals.onChunk(link, body.value);
      case "restored":
        return this.departures.find(link, body.value.move)?.onRestored(body.value.failures);
      case "cutover":
        return this.arrivals.onCutover(link, body.value.move);
      case "swapped":
        return this.departures.onSwapped(link, body.value);
      case "abort": {
        this.arrivals.onAbort(link, body.value.move);
        const declined = failure("TargetUnavailable", "the target gave the move up");
        return this.departures.find(link, body.value.move)?.handle({ kind: "declined", failure: declined });
      }
      case undefined: // From a peer that is one release ahead.
        return;
    }
  }

  onLeaseRegained(): void {
    this.inbox.releaseWithheld();
    this.mailroom.answerAllWaiters();
  }

  onFleetChanged(): void {
    this.router.locator.resumeStranded();
    this.waker.reconsider();
  }

  onHostEnded(incarnation: string, view: HostView | undefined): void {
    void this.links.onEnded(incarnation);
    if (view?.types.size !== 0) this.joins.onHostEnded();
  }

  onLinkEnded(link: Link, mayHaveArrived: number): void {
    this.mailroom.forgetLink(link);
    this.router.onLinkEnded(link, mayHaveArrived);
    this.departures.onLinkEnded(link);
    this.arrivals.decline(link);
    this.app.send({ case: "hostEnded", value: { incarnation: link.peer } });
    // Its objects may be orphans now, and the renewal says so.
    this.lease.renewNow();
  }

  /** Ends in good order, after a Shutdown. It waits up to `waitMs` for the store to take its farewells. */
  stop(waitMs: number): Promise<void> {
    return this.finish(undefined, true, waitMs);
  }

  /** Ends with whatever the host still holds, which comes back elsewhere from its checkpoints. */
  end(reason: Failure): Promise<void> {
    return this.finish(reason, true);
  }

  /** The fleet has gone on without this host, so nothing more of it may get out. */
  endAsDead(): void {
    void this.finish(failure("SidecarUnavailable", "the fleet has marked this host dead"), false);
  }

  /** Without a reason, the host has been shut down. */
  private async finish(reason: Failure | undefined, mayStillSpeak: boolean, waitMs: number = endingMs): Promise<void> {
    if (this.hasEnded) return this.closed;
    const hasStopped = reason === undefined;
    const { incarnation, surroundings, links, app } = this;
    const objects = this.residents.size;
    this.log[objects > 0 ? "error" : "info"](
      { incarnation, objects, cause: reason?.message },
      "an incarnation has ended",
    );
    this.hasEnded = true;
    this.scheduler.stop();
    const suspect = this.inbox.suspect();
    const blame = suspect === undefined ? undefined : { key: suspect, appVersion: this.settings.appVersion };
    const recorded = surroundings.recordEnding({
      incarnation,
      blame,
      farewells: mayStillSpeak ? links.farewells() : undefined,
    });
    const sayGoodbye = (): void => {
      app.send({ case: "goodbye", value: { failure: reason, stopped: hasStopped } });
      app.close(reason?.message ?? "the host has stopped");
    };
    if (!hasStopped) sayGoodbye();
    // Peers that heard before the store did would look the objects up in vain.
    await new Promise<void>(
      (resolve) => void recorded.then(this.environment.clock.after(waitMs, resolve)).then(resolve),
    );
    links.close(mayStillSpeak);
    for (const listener of Array.from(this.closeListeners)) listener();
    const close = (): void => {
      if (hasStopped) sayGoodbye();
      surroundings.onEnded(this);
      this.onClosed();
    };
    // The app may itself have asked for the shutdown. Its answer follows this method's end, and has to go first.
    if (hasStopped) this.environment.clock.after(0, close);
    else close();
  }
}

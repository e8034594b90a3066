import { failure } from "../common/error.ts";
import { releaseOf } from "../common/standing.ts";
import type { Wire } from "../common/wire.ts";
import type { Control, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Offering } from "../proto/gen/handover/model/v1/model_pb.ts";
import { Inspections } from "./admin/inspections.ts";
import { AppChannel } from "./app-channel.ts";
import { AppInbox } from "./app-inbox.ts";
import { AppWatch } from "./app-watch.ts";
import { Vacancies } from "./backup/vacancies.ts";
import type { Environment } from "./environment.ts";
import { assertOwnership } from "./fleet/assertion.ts";
import { HostDirectory } from "./fleet/directory.ts";
import { Lease } from "./fleet/lease.ts";
import { Profile } from "./fleet/profile.ts";
import { ProviderNews } from "./fleet/providers.ts";
import { Pulses } from "./fleet/pulses.ts";
import { StoreSession } from "./fleet/store-session.ts";
import type { Guidance } from "./guidance.ts";
import { Reporter } from "./health/reporter.ts";
import { LetterWriter } from "./letters/letter-writer.ts";
import { Postman } from "./letters/postman.ts";
import { Closing } from "./lifecycle/closing.ts";
import { Drain, type DrainPlan } from "./lifecycle/drain.ts";
import { Lifecycle } from "./lifecycle/lifecycle.ts";
import { RelocateOperation } from "./lifecycle/relocation.ts";
import type { OperatorAdvice } from "./lifecycle/targets.ts";
import { type MoveUnits, unitMover } from "./lifecycle/unit-mover.ts";
import { JoinRequests } from "./membership/join-requests.ts";
import { Memberships } from "./membership/memberships.ts";
import { Dialler } from "./mesh/dialler.ts";
import { MeshLinks } from "./mesh/links.ts";
import { Arrivals } from "./move/arrival.ts";
import { Departures } from "./move/departures.ts";
import { PeerInbox } from "./peer-inbox.ts";
import { Locator } from "./routing/locator.ts";
import { Router } from "./routing/router.ts";
import { Scheduler } from "./scheduler.ts";
import type { Settings } from "./settings.ts";
import { Activations } from "./units/activation.ts";
import { Evidence } from "./units/blame.ts";
import { CheckpointWriter } from "./units/checkpoints.ts";
import { Lives } from "./units/lives.ts";
import { Loader } from "./units/loader.ts";
import { Mailroom } from "./units/mailroom.ts";
import { Parker } from "./units/parking.ts";
import { Residents } from "./units/residents.ts";
import { Retirement } from "./units/retirement.ts";
import { Waker } from "./units/waker.ts";
import { type Upkeep, wireUpkeep } from "./upkeep.ts";

/** What the parts of one incarnation are made from, and what they can ask of it. */
interface Materials {
  readonly incarnationId: string;
  readonly offering: Offering;
  readonly confirmsAnswers: boolean;
  readonly appWire: Wire<SidecarBatch>;
  readonly settings: Settings;
  readonly environment: Environment;
  readonly guidance: Guidance;
  /** How often the sidecar has lost an app of late. */
  readonly crashes: () => number;
  readonly onControl: (control: Control) => void;
  /** The fleet has marked the incarnation dead. */
  readonly onDead: () => void;
  readonly onAppGivenUp: (reason: string) => void;
  readonly stopIncarnation: (waitMs: number) => Promise<void>;
}

/** The parts that are used from outside: by the incarnation itself, the admin service and tests. No part gets this. */
export interface Parts {
  readonly scheduler: Scheduler;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly links: MeshLinks;
  readonly residents: Residents;
  readonly router: Router;
  readonly mailroom: Mailroom;
  readonly checkpoints: CheckpointWriter;
  readonly memberships: Memberships;
  readonly arrivals: Arrivals;
  readonly lifecycle: Lifecycle;
  readonly appInbox: AppInbox;
  readonly appWatch: AppWatch;
  readonly evidence: Evidence;
  readonly inspections: Inspections;
  readonly upkeep: Upkeep;
  readonly providers: ProviderNews;
  readonly moveUnits: MoveUnits;
  readonly vacancies: Vacancies;
}

const endedHostsReported = 1_000;

/**
 * Makes the parts of one incarnation, from the bottom up. A part is given the parts below it that it uses. Where it has
 * to reach a part above it, it declares a function, and gets that here.
 */
export function wireParts(materials: Materials): Parts {
  const { incarnationId, offering, settings, environment, guidance, crashes, onControl, onDead, stopIncarnation } =
    materials;
  const { clock, random, log, store, observer } = environment;
  const { timings, fleet } = settings;
  const advice = (): OperatorAdvice => guidance.advice;
  const scheduler = new Scheduler(clock);
  const app = new AppChannel(materials.appWire, scheduler);
  const { confirmsAnswers } = materials;
  const isDeparting = (): boolean => advice().departing;
  const profile = new Profile({ incarnationId, settings, offering, confirmsAnswers, isDeparting });
  const residents = new Residents(offering);

  // The store and the fleet.
  const session: StoreSession = new StoreSession({
    incarnationId,
    timings,
    scheduler,
    log,
    store,
    profile,
    onDead,
    memories: () => ({
      highestEpoch: residents.highestEpoch,
      known: [...directory.hosts.keys()],
      ended: directory.recentlyEnded(endedHostsReported),
    }),
    assertOwnership: (ask) =>
      assertOwnership({ residents, lives, unconfirmed: () => departures.unconfirmedUnits() }, ask),
    onReturned: () => {
      app.send({ case: "resave", value: {} });
      lease.renewNow();
    },
  });
  const directory: HostDirectory = new HostDirectory({
    incarnationId,
    timings,
    scheduler,
    session,
    onFleetChanged: () => {
      locator.resumeStranded();
      waker.reconsider();
      upkeep.onFleetChanged();
      providers.review();
    },
    onHostEnded: (peer, view) => {
      pulses.forget(peer);
      providers.review();
      void links.onEnded(peer);
      if (view?.types.size !== 0) memberships.onHostEnded();
    },
  });
  const providers = new ProviderNews(app, directory);
  const holds = (): boolean => guidance.policy.holds;
  const reporter = new Reporter({ timings, scheduler, session, directory, residents, crashes, holds });
  const pulses: Pulses = new Pulses({
    scheduler,
    send: (peer, value) => links.to(peer)?.send({ case: "pulse", value }),
    reachesStore: () => !lease.isOverdue(),
    onAnswer: () => lease.weighOutage(),
  });
  const lease: Lease = new Lease({
    incarnationId,
    timings,
    scheduler,
    log,
    observer,
    app,
    profile,
    session,
    directory,
    pulses,
    load: () => residents.size,
    report: () => reporter.encoded(),
    troubledPeers: () => links.troubledPeers(),
    onRegained: () => {
      appInbox.releaseWithheld();
      mailroom.answerAllWaiters();
    },
    onPlayingOn: () => appInbox.releaseNotices(),
    onWakeful: () => waker.wake(),
    onLettersLeft: (writers) => postman.onLettersLeft(writers),
  });
  const links: MeshLinks = new MeshLinks({
    incarnationId,
    timings,
    scheduler,
    log,
    session,
    directory,
    newDialler: (link) =>
      new Dialler(link, {
        incarnationId,
        fleet,
        timings,
        scheduler,
        log,
        network: environment,
        directory,
        lease,
        onDead,
        onUnreachable: () => departures.onUnreachable(link),
      }),
    awaitsReplies: () => router.calls.size > 0,
    onFrame: (link, frame) => peerInbox.receive(link, frame),
    onLinkEnded: (link, mayHaveArrived) => {
      peerInbox.onLinkEnded(link, mayHaveArrived);
      // The peer's objects may be orphans now, and the renewal says so.
      lease.renewNow();
    },
  });

  // Calls.
  const router: Router = new Router({
    scheduler,
    log,
    app,
    session,
    links,
    residents,
    newLocator: (lanes) =>
      new Locator({
        incarnationId,
        scheduler,
        random,
        session,
        directory,
        links,
        lanes,
        startsHere: (lane) => lifecycle.startsFor(lane),
        onWakeFailed: (key, reason) => waker.onFailure(key, reason),
        onLocated: (key, cause) => reporter.onLocated(key, cause),
      }),
    onAnswered: (slot) => {
      const sender = residents.inSlot(slot);
      if (sender !== undefined) lives.reconsider(sender.unit);
    },
  });
  const { locator } = router;
  const mailroom: Mailroom = new Mailroom({
    incarnationId,
    scheduler,
    app,
    profile,
    directory,
    lease,
    links,
    residents,
    onRetired: (mail, done) => retirement.retire(mail, done),
    onNeverStarted: ({ unit, key }) => lives.abandon(unit, `${key} never started`),
    onTurnWithLeavers: (unit) => joinRequests.nextLeaver(unit),
  });
  const letters = new LetterWriter({ incarnationId, app, session });
  const postman = new Postman({ incarnationId, scheduler, log, observer, session, directory, router });

  // Units.
  const hasOlderApps = (): boolean => directory.hasOlderApps;
  const lives = new Lives({ incarnationId, scheduler, log, app, residents, mailroom, router, hasOlderApps });
  const loader = new Loader(app);
  const checkpoints = new CheckpointWriter({
    scheduler,
    observer,
    app,
    session,
    residents,
    onDone: (done) => mailroom.onDone(done),
  });
  const parker = new Parker({ scheduler, observer, session, residents, mailroom, router, lives });
  const waker = new Waker({ scheduler, log, profile, session, residents, locator });
  const memberships = new Memberships({
    timings,
    scheduler,
    profile,
    session,
    directory,
    residents,
    mailroom,
    router,
    lives,
  });
  const retirement = new Retirement({ scheduler, session, residents, mailroom, lives, memberships, letters });
  const activations = new Activations({
    incarnationId,
    release: releaseOf(settings),
    directory,
    lease,
    scheduler,
    log,
    observer,
    session,
    residents,
    mailroom,
    router,
    lives,
    loader,
    memberships,
    whyNotStart: (type, asker, isNew) =>
      lifecycle.startsObjects(type, asker, isNew)
        ? upkeep.probation.refusalOf(type)
        : failure("TargetUnavailable", "the host takes no new objects"),
  });

  // Moves and joins.
  const departures = new Departures({
    incarnationId,
    timings,
    scheduler,
    log,
    observer,
    session,
    directory,
    residents,
    mailroom,
    router,
    lives,
    memberships,
  });
  const arrivals = new Arrivals({
    timings,
    scheduler,
    log,
    app,
    profile,
    session,
    lease,
    residents,
    mailroom,
    router,
    lives,
    loader,
    memberships,
  });
  const joinRequests = new JoinRequests({
    incarnationId,
    scheduler,
    app,
    profile,
    session,
    directory,
    links,
    locator,
    residents,
    lives,
    memberships,
    departures,
  });

  // Emptying the host.
  const newDrain = (plan: DrainPlan): Drain =>
    new Drain(
      { scheduler, log, random, profile, session, directory, lease, links, residents, lives, parker, departures },
      plan,
    );
  const lifecycle: Lifecycle = new Lifecycle({
    incarnationId,
    settings,
    scheduler,
    log,
    app,
    profile,
    directory,
    lease,
    links,
    residents,
    router,
    arrivals,
    departures,
    stopIncarnation,
    isAppBusy: () => appInbox.isAppBusy,
    withdrawFromTrial: () => upkeep.probation.withdraw(),
    newClosing: () => new Closing({ scheduler, log, residents, mailroom, router, lives, parker }),
    newRelocation: (order) =>
      new RelocateOperation(
        {
          incarnationId,
          settings,
          scheduler,
          log,
          observer,
          advice,
          profile,
          session,
          directory,
          lease,
          links,
          residents,
          lifecycle,
          newDrain,
        },
        order,
      ),
  });

  // Frames from outside.
  const peerInbox = new PeerInbox({ pulses, app, router, mailroom, activations, arrivals, departures });
  const appWatch = new AppWatch({
    scheduler,
    log,
    hungMs: timings.hungMs,
    limitMs: timings.hangLimitMs,
    isTerminating: () => profile.isTerminating || profile.isClosing,
    largestImageBytes: () => Math.max(0, ...residents.typicalBytes.values()),
    ask: () => lease.tellApp(),
    onHung: (isHung) => lifecycle.onHung(isHung),
    onGivenUp: materials.onAppGivenUp,
  });
  const evidence = new Evidence(scheduler, residents);
  const inspections = new Inspections({ scheduler, app, appWatch, isUnderstood: confirmsAnswers });
  const moveUnits = unitMover(scheduler, profile, newDrain);
  const upkeep: Upkeep = wireUpkeep({
    ...materials,
    scheduler,
    random,
    log,
    profile,
    session,
    directory,
    lease,
    residents,
    reporter,
    appWatch,
    moveUnits,
  });
  const appInbox: AppInbox = new AppInbox({
    reporter,
    appWatch,
    evidence,
    inspections,
    serves: offering.types.length > 0,
    scheduler,
    observer,
    app,
    lease,
    links,
    residents,
    router,
    mailroom,
    lives,
    loader,
    checkpoints,
    letters,
    parker,
    joinRequests,
    onControl,
  });

  return {
    scheduler,
    app,
    profile,
    session,
    directory,
    lease,
    links,
    residents,
    router,
    mailroom,
    checkpoints,
    memberships,
    arrivals,
    lifecycle,
    appInbox,
    appWatch,
    evidence,
    inspections,
    upkeep,
    providers,
    moveUnits,
    vacancies: new Vacancies({ incarnationId, scheduler, log, session, residents, mailroom, lives }),
  };
}

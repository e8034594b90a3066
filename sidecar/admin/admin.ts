import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { HandoverError } from "../../common/error.ts";
import { isInGoodStanding } from "../../common/standing.ts";
import * as wire from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState, Kind } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type BackupCalls, backupCalls } from "../backup/calls.ts";
import type { Environment } from "../environment.ts";
import type { Guidance } from "../guidance.ts";
import { describeUnknownFleet } from "../health/description.ts";
import type { Incarnation } from "../incarnation.ts";
import { blocked } from "../lifecycle/progress.ts";
import type { OnProgress } from "../lifecycle/relocation.ts";
import type { Settings } from "../settings.ts";
import { describe, judge } from "./fleet.ts";
import { ObjectsAdmin } from "./objects.ts";

type Request<Schema extends Parameters<typeof create>[0]> = MessageInitShape<Schema>;

/** What the admin service reads and sets in its sidecar. `Sidecar` describes each of these. */
export interface Administered {
  readonly settings: Settings;
  readonly environment: Pick<Environment, "clock">;
  readonly serving: Incarnation | undefined;
  readonly served: Incarnation | undefined;
  readonly anyIncarnation: Incarnation | undefined;
  readonly guidance: Guidance;
  shutdown: wire.ShutdownResponse | undefined;
  isStopping: boolean;
  recordEnding(ending: { readonly incarnation: string }): Promise<void>;
}

/** Long enough for the app's liveness probe to fail six times, and too short to cost a slow restart its life as well. */
const restartMs = 75_000;

/** The admin service of admin.proto, without its transport. */
export class Admin {
  readonly backup: BackupCalls = backupCalls(async (work) => {
    const incarnation = this.reachable();
    return untilEnded(incarnation, work(incarnation.parts), notReady);
  });
  private readonly sidecar: Administered;

  constructor(sidecar: Administered) {
    this.sidecar = sidecar;
  }

  async relocate(
    init: Request<typeof wire.RelocateRequestSchema>,
    onProgress?: OnProgress,
  ): Promise<wire.RelocateResponse> {
    const { sidecar } = this;
    const request = create(wire.RelocateRequestSchema, init);
    const isTermination = request.mode === wire.Mode.TERMINATION;
    sidecar.isStopping ||= isTermination;
    const { serving: incarnation, served } = sidecar;
    if (incarnation?.isReady === false && isTermination)
      await incarnation.end({ code: "Closed", message: "the host is terminating" });
    if (incarnation === undefined || !incarnation.isReady) {
      const last = served?.parts.lifecycle.relocation;
      if (last?.isTermination === true && last.result !== undefined) return last.result;
      const onlyCalls = served === undefined && sidecar.anyIncarnation !== undefined;
      if (isTermination || onlyCalls) return create(wire.RelocateResponseSchema, { outcome: wire.Outcome.RELOCATED });
      if (sidecar.shutdown !== undefined)
        return blocked({ reason: "ShutdownRequested", detail: "the host has stopped" }, 0);
      return blocked({ reason: "RuntimeNotReady", detail: "no app is serving through this sidecar" }, 0);
    }
    const ended = { reason: "RuntimeNotReady", detail: "the link to the app ended during the relocation" };
    return untilEnded(incarnation, incarnation.parts.lifecycle.relocate(request, onProgress), () =>
      blocked(ended, incarnation.parts.residents.units.size),
    );
  }

  async shutdown({ timeoutMs = 0 }: Request<typeof wire.ShutdownRequestSchema> = {}): Promise<wire.ShutdownResponse> {
    const { sidecar } = this;
    const incarnation =
      sidecar.serving ?? (sidecar.served?.parts.profile.state === HostState.STOPPED ? sidecar.served : undefined);
    const cutShort = (): wire.ShutdownResponse => {
      const abandoned = incarnation?.parts.residents.units.size ?? 0;
      return sidecar.shutdown ?? create(wire.ShutdownResponseSchema, { forced: abandoned > 0, abandoned });
    };
    sidecar.isStopping = true;
    if (incarnation?.isReady === false) await incarnation.end({ code: "Closed", message: "the host is shutting down" });
    const response =
      incarnation?.isReady === true
        ? await untilEnded(incarnation, incarnation.parts.lifecycle.shutdown(timeoutMs), cutShort)
        : cutShort();
    sidecar.isStopping = false;
    return (sidecar.shutdown = response);
  }

  async resume(): Promise<wire.ResumeResponse> {
    const incarnation = this.sidecar.serving;
    if (incarnation?.isReady === true)
      await untilEnded(incarnation, incarnation.parts.lifecycle.resume(), () => HostState.STOPPED);
    return create(wire.ResumeResponseSchema, { state: this.state() });
  }

  async advise(init: Request<typeof wire.AdviseRequestSchema>): Promise<wire.AdviseResponse> {
    const { guidance, serving } = this.sidecar;
    const wasDeparting = guidance.advice.departing;
    guidance.take(create(wire.AdviseRequestSchema, init));
    if (serving?.isReady === true) {
      if (guidance.advice.departing !== wasDeparting) void serving.parts.lease.publish();
      void serving.parts.upkeep.probation.review();
    }
    return create(wire.AdviseResponseSchema);
  }

  status(): wire.StatusResponse {
    const { serving: incarnation, served, anyIncarnation, settings } = this.sidecar;
    const { hostId, address, appVersion, revision, fleet } = settings;
    const units = [...(incarnation?.parts.residents.units ?? [])];
    const actors = units.reduce(
      (sum, { root, members }) => sum + (root.type.kind === Kind.ACTOR ? 1 : (members?.size ?? 0)),
      0,
    );
    return create(wire.StatusResponseSchema, {
      host:
        incarnation?.isReady === true
          ? incarnation.parts.profile.info()
          : { hostId, address, appVersion, revision, state: this.state() },
      fleet,
      units: units.length,
      actors,
      spots: (incarnation?.parts.residents.size ?? 0) - actors,
      pinnedUnits: units.filter(({ isPinned }) => isPinned).length,
      queuedMessages: units.reduce((sum, { mailbox }) => sum + mailbox.length, 0),
      deepestMailbox: units.reduce((most, { mailbox }) => Math.max(most, mailbox.length), 0),
      checkpointAgeMs: incarnation?.parts.checkpoints.ageMs(),
      hungMs: served?.parts.profile.isHung === true ? served.parts.appWatch.silentMs : 0,
      load: incarnation?.parts.residents.load(),
      storeReachable: anyIncarnation?.parts.lease.storeIsReachable(),
      leaseRemainingMs: anyIncarnation?.parts.lease.remainingMs(),
      relocation: served?.parts.lifecycle.relocation?.report(),
    });
  }

  async describeFleet(): Promise<wire.DescribeFleetResponse> {
    const { anyIncarnation, served } = this.sidecar;
    if (anyIncarnation === undefined)
      return describeUnknownFleet(served?.isWelcomed === false ? served.parts.session.trouble : undefined);
    return describe(anyIncarnation.parts, (answer) => this.objects().askStore(answer));
  }

  async judge({ release = "", accepts = false }: Request<typeof wire.JudgeRequestSchema>): Promise<wire.JudgeResponse> {
    const releases = await this.objects().askStore(judge(this.reachable().parts.directory, release.trim(), accepts));
    return create(wire.JudgeResponseSchema, { releases });
  }

  async listHosts(): Promise<wire.ListHostsResponse> {
    const { directory } = this.reachable().parts;
    await this.objects().askStore(directory.refresh());
    const hosts = [...directory.hosts.values()].map(({ info, reportedLoad }) => ({
      host: info,
      objects: reportedLoad,
    }));
    return create(wire.ListHostsResponseSchema, { hosts });
  }

  async listObjects(init: Request<typeof wire.ListObjectsRequestSchema>): Promise<wire.ListObjectsResponse> {
    return this.objects().list(create(wire.ListObjectsRequestSchema, init));
  }

  async inspect(init: Request<typeof wire.InspectRequestSchema>): Promise<wire.InspectResponse> {
    const inspecting = this.objects().inspect(create(wire.InspectRequestSchema, init));
    return untilEnded(this.reachable(), inspecting, notReady);
  }

  async move(init: Request<typeof wire.MoveRequestSchema>): Promise<wire.MoveResponse> {
    const incarnation = this.reachable();
    const result = await untilEnded(incarnation, this.objects().move(create(wire.MoveRequestSchema, init)), notReady);
    return create(wire.MoveResponseSchema, { result });
  }

  async destroy({
    key = "",
    generation = 0,
  }: Request<typeof wire.DestroyRequestSchema>): Promise<wire.DestroyResponse> {
    const incarnation = this.reachable();
    await untilEnded(incarnation, this.objects().destroy(key, generation), notReady);
    return create(wire.DestroyResponseSchema);
  }

  async release({ key = "" }: Request<typeof wire.ReleaseRequestSchema>): Promise<wire.ReleaseResponse> {
    return create(wire.ReleaseResponseSchema, { released: await this.objects().release(key) });
  }

  async reportEnded({
    hostId,
    address,
  }: Request<typeof wire.ReportEndedRequestSchema>): Promise<wire.ReportEndedResponse> {
    const { directory } = this.reachable().parts;
    const objects = this.objects();
    const { settings } = this.sidecar;
    if (hostId === settings.hostId && address === settings.address) {
      throw new HandoverError("InvalidArgument", "that host is this one, and it has not ended");
    }
    await objects.askStore(directory.refresh());
    const ended = [...directory.hosts.values()].filter(
      ({ info }) => info.hostId === hostId && info.address === address,
    );
    await objects.askStore(
      Promise.all(ended.map(({ info: { incarnation } }) => this.sidecar.recordEnding({ incarnation }))),
    );
    return create(wire.ReportEndedResponseSchema);
  }

  /** The serving host's state, which unlike `status` costs nothing. */
  state(): HostState {
    const { serving, served, shutdown } = this.sidecar;
    if (serving?.isReady === true) return serving.parts.profile.shownState;
    if (shutdown !== undefined) return HostState.STOPPED;
    return served?.appGivenUpAtMs === undefined ? HostState.PREPARING : HostState.HUNG;
  }

  /** Why the serving host is not to be given objects, although its state allows it. */
  whyClosed(): string | undefined {
    const position = this.sidecar.serving?.parts.profile.position;
    return position === undefined || isInGoodStanding(position)
      ? undefined
      : `${position.cause?.code}: ${position.cause?.message}`;
  }

  /** The app has stood at a breakpoint for this long, which is not to count against its calls. */
  excusePause(pausedMs: number): void {
    this.sidecar.serving?.parts.router.postponeDeadlines(pausedMs);
  }

  /** The app has been given up as blocked, and no app has served since. */
  wantsAppRestarted(): boolean {
    const { served, environment } = this.sidecar;
    return environment.clock.now() - (served?.appGivenUpAtMs ?? -Infinity) < restartMs;
  }

  private objects(): ObjectsAdmin {
    const { settings, environment } = this.sidecar;
    const { scheduler, profile, session, directory, residents, router, memberships, moveUnits, inspections } =
      this.reachable().parts;
    const { clock } = environment;
    return new ObjectsAdmin({
      settings,
      clock,
      scheduler,
      profile,
      session,
      directory,
      residents,
      router,
      memberships,
      moveUnits,
      inspections,
    });
  }

  private reachable(): Incarnation {
    return this.sidecar.anyIncarnation ?? notReady();
  }
}

function notReady(): never {
  throw new HandoverError("SidecarUnavailable", "no app is connected to this sidecar, so ask another host's");
}

/** What an incarnation was doing never finishes once it has ended. */
function untilEnded<Answer>(incarnation: Incarnation, work: Promise<Answer>, otherwise: () => Answer): Promise<Answer> {
  let withdraw: () => void;
  const ended = new Promise<void>((resolve) => (withdraw = incarnation.whenClosed(resolve)));
  // A host that stops in good order finishes its work right after it has closed.
  const instead = ended.then(() => (incarnation.parts.profile.state === HostState.STOPPED ? work : otherwise()));
  return Promise.race([work, instead]).finally(() => withdraw());
}

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { HandoverError } from "../../common/error.ts";
import * as wire from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState, Kind } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import { blocked } from "../lifecycle/progress.ts";
import type { OnProgress } from "../lifecycle/relocation.ts";
import type { Sidecar } from "../sidecar.ts";
import { askStore, destroyObject, inspectObject, listObjects, moveUnits } from "./objects.ts";

type Request<Schema extends Parameters<typeof create>[0]> = MessageInitShape<Schema>;

/** The admin service of admin.proto, without its transport. */
export class Admin {
  private readonly sidecar: Sidecar;

  constructor(sidecar: Sidecar) {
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
    const { serving: host, served } = sidecar;
    if (host?.isReady === false && isTermination)
      await host.end({ code: "Closed", message: "the host is terminating" });
    if (host === undefined || !host.isReady) {
      const last = served?.lifecycle.relocation;
      if (last?.isTermination === true && last.result !== undefined) return last.result;
      const onlyCalls = served === undefined && sidecar.anyHost !== undefined;
      if (isTermination || onlyCalls) return create(wire.RelocateResponseSchema, { outcome: wire.Outcome.RELOCATED });
      if (sidecar.shutdown !== undefined)
        return blocked({ reason: "ShutdownRequested", detail: "the host has stopped" }, 0);
      return blocked({ reason: "RuntimeNotReady", detail: "no app is serving through this sidecar" }, 0);
    }
    const ended = { reason: "RuntimeNotReady", detail: "the link to the app ended during the relocation" };
    return untilEnded(host, host.lifecycle.relocate(request, onProgress), () =>
      blocked(ended, host.residents.units.size),
    );
  }

  async shutdown({ timeoutMs = 0 }: Request<typeof wire.ShutdownRequestSchema> = {}): Promise<wire.ShutdownResponse> {
    const { sidecar } = this;
    const host =
      sidecar.serving ?? (sidecar.served?.lifecycle.state === HostState.STOPPED ? sidecar.served : undefined);
    const cutShort = (): wire.ShutdownResponse => {
      const abandoned = host?.residents.units.size ?? 0;
      return sidecar.shutdown ?? create(wire.ShutdownResponseSchema, { forced: abandoned > 0, abandoned });
    };
    sidecar.isStopping = true;
    if (host?.isReady === false) await host.end({ code: "Closed", message: "the host is shutting down" });
    const response =
      host?.isReady === true ? await untilEnded(host, host.lifecycle.shutdown(timeoutMs), cutShort) : cutShort();
    sidecar.isStopping = false;
    return (sidecar.shutdown = response);
  }

  async resume(): Promise<wire.ResumeResponse> {
    const host = this.sidecar.serving;
    if (host?.isReady === true) await untilEnded(host, host.lifecycle.resume(), () => HostState.STOPPED);
    return create(wire.ResumeResponseSchema, { state: this.state() });
  }

  async advise(init: Request<typeof wire.AdviseRequestSchema>): Promise<wire.AdviseResponse> {
    const { sidecar } = this;
    const wasDeparting = sidecar.advice.departing;
    sidecar.advice = create(wire.AdviseRequestSchema, init);
    if (sidecar.advice.departing !== wasDeparting && sidecar.serving?.isReady === true)
      void sidecar.serving.lease.publish();
    return create(wire.AdviseResponseSchema);
  }

  status(): wire.StatusResponse {
    const { serving: host, served, anyHost, settings } = this.sidecar;
    const { hostId, address, appVersion, fleet } = settings;
    const units = [...(host?.residents.units ?? [])];
    const actors = units.reduce(
      (sum, { root, members }) => sum + (root.type.kind === Kind.ACTOR ? 1 : (members?.size ?? 0)),
      0,
    );
    return create(wire.StatusResponseSchema, {
      host: host?.isReady === true ? host.info() : { hostId, address, appVersion, state: this.state() },
      fleet,
      units: units.length,
      actors,
      spots: (host?.residents.size ?? 0) - actors,
      pinnedUnits: units.filter(({ isPinned }) => isPinned).length,
      queuedMessages: units.reduce((sum, { mailbox }) => sum + mailbox.length, 0),
      deepestMailbox: units.reduce((most, { mailbox }) => Math.max(most, mailbox.length), 0),
      checkpointAgeMs: host?.checkpoints.ageMs(),
      storeReachable: anyHost?.lease.storeIsReachable(),
      leaseRemainingMs: anyHost?.lease.remainingMs(),
      relocation: served?.lifecycle.relocation?.report(),
    });
  }

  async listHosts(): Promise<wire.ListHostsResponse> {
    const host = this.reachable();
    await askStore(host, host.directory.refresh());
    const hosts = [...host.directory.hosts.values()].map(({ info, reportedLoad }) => ({
      host: info,
      objects: reportedLoad,
    }));
    return create(wire.ListHostsResponseSchema, { hosts });
  }

  async listObjects(init: Request<typeof wire.ListObjectsRequestSchema>): Promise<wire.ListObjectsResponse> {
    return listObjects(this.reachable(), create(wire.ListObjectsRequestSchema, init));
  }

  async inspect({ key = "" }: Request<typeof wire.InspectRequestSchema>): Promise<wire.InspectResponse> {
    return inspectObject(this.reachable(), key);
  }

  async move(init: Request<typeof wire.MoveRequestSchema>): Promise<wire.MoveResponse> {
    const host = this.reachable();
    const result = await untilEnded(host, moveUnits(host, create(wire.MoveRequestSchema, init)), notReady);
    return create(wire.MoveResponseSchema, { result });
  }

  async destroy({
    key = "",
    generation = 0,
  }: Request<typeof wire.DestroyRequestSchema>): Promise<wire.DestroyResponse> {
    const host = this.reachable();
    await untilEnded(host, destroyObject(host, key, generation), notReady);
    return create(wire.DestroyResponseSchema);
  }

  async reportEnded({
    hostId,
    address,
  }: Request<typeof wire.ReportEndedRequestSchema>): Promise<wire.ReportEndedResponse> {
    const host = this.reachable();
    const { settings } = this.sidecar;
    if (hostId === settings.hostId && address === settings.address) {
      throw new HandoverError("InvalidArgument", "that host is this one, and it has not ended");
    }
    await askStore(host, host.directory.refresh());
    const ended = [...host.directory.hosts.values()].filter(
      ({ info }) => info.hostId === hostId && info.address === address,
    );
    await askStore(
      host,
      Promise.all(ended.map(({ info: { incarnation } }) => this.sidecar.recordEnding({ incarnation }))),
    );
    return create(wire.ReportEndedResponseSchema);
  }

  /** The serving host's state, which unlike `status` costs nothing. */
  state(): HostState {
    const { serving, shutdown } = this.sidecar;
    if (serving?.isReady === true) return serving.lifecycle.state;
    return shutdown === undefined ? HostState.PREPARING : HostState.STOPPED;
  }

  private reachable(): Host {
    return this.sidecar.anyHost ?? notReady();
  }
}

function notReady(): never {
  throw new HandoverError("SidecarUnavailable", "no app is connected to this sidecar");
}

/** What an incarnation was doing never finishes once it has ended. */
function untilEnded<Answer>(host: Host, work: Promise<Answer>, otherwise: () => Answer): Promise<Answer> {
  let withdraw: () => void;
  const ended = new Promise<void>((resolve) => (withdraw = host.whenClosed(resolve)));
  // A host that stops in good order finishes its work right after it has closed.
  const instead = ended.then(() => (host.lifecycle.state === HostState.STOPPED ? work : otherwise()));
  return Promise.race([work, instead]).finally(() => withdraw());
}

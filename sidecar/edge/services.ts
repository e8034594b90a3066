import { type PeerCertificate, TLSSocket } from "node:tls";
import type { HostPort } from "../../common/address.ts";
import { HandoverError } from "../../common/error.ts";
import { GrpcServer, type GrpcHandlers, unitSizedMessages } from "../../common/grpc.ts";
import { hasIdentity, identities } from "../../common/identity.ts";
import { listenOn } from "../../common/listen.ts";
import type { Log } from "../../common/log.ts";
import type { Security } from "../../common/security.ts";
import type { Connect } from "../../common/wire.ts";
import { AdminService, type CollectResponse, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { LinkRequest, LinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Sidecar } from "../sidecar.ts";
import { Mesh } from "./mesh.ts";
import { sharedPort } from "./port.ts";

export interface GrpcServices {
  /** With the real port. */
  readonly address: string;
  readonly mesh: Mesh;
  /** Resolves once every connection has been flushed and closed. */
  close(): Promise<void>;
}

/** The mesh and the admin service, on one port. Throws InvalidArgument when the address cannot be had. */
export async function startServices(
  listen: HostPort,
  acceptPeer: Connect<LinkRequest, LinkResponse>,
  admin: GrpcHandlers<typeof AdminService>,
  security: Security | undefined,
  log: Log,
): Promise<GrpcServices> {
  const refuses = (peer: PeerCertificate | undefined, wanted: string | undefined, refusal: string): boolean => {
    if (wanted === undefined || hasIdentity(peer, wanted)) return false;
    log.warn({ caller: peer?.subjectaltname, refusal }, "refused a caller");
    return true;
  };
  const grpc = new GrpcServer(unitSizedMessages).add(AdminService, admin, ({ peer }) => {
    const refusal = "the admin service takes only the operator";
    if (refuses(peer, security && identities.operator, refusal)) throw new HandoverError("Refused", refusal);
  });
  const mesh = new Mesh(security);
  const port = sharedPort(security?.identity, {
    grpc: (socket) => grpc.accept(socket),
    mesh(socket) {
      const refusal = "the mesh takes only sidecars of its own fleet";
      const peer = socket instanceof TLSSocket ? socket.getPeerCertificate() : undefined;
      if (refuses(peer, security?.fleetIdentity, refusal)) mesh.refuse(socket, refusal);
      else mesh.accept(socket, acceptPeer);
    },
  });
  const address = await listenOn(port, listen, log);
  const close = async (): Promise<void> => {
    port.close();
    await Promise.all([grpc.close(), mesh.close()]);
    port.cutOff();
  };
  return { address, mesh, close };
}

export function adminHandlers(
  core: () => Sidecar,
  collect: () => CollectResponse | undefined,
  shutdown: GrpcHandlers<typeof AdminService>["shutdown"],
): GrpcHandlers<typeof AdminService> {
  return {
    async relocate(request, emit) {
      emit(
        await core().admin.relocate(request, (progress) => progress.outcome === Outcome.UNSPECIFIED && emit(progress)),
      );
    },
    shutdown,
    resume: () => core().admin.resume(),
    advise: (request) => core().admin.advise(request),
    status: () => core().admin.status(),
    describeFleet: () => core().admin.describeFleet(),
    judge: (request) => core().admin.judge(request),
    collect: () => collect() ?? {},
    listHosts: () => core().admin.listHosts(),
    listObjects: (request) => core().admin.listObjects(request),
    inspect: (request) => core().admin.inspect(request),
    move: (request) => core().admin.move(request),
    destroy: (request) => core().admin.destroy(request),
    release: (request) => core().admin.release(request),
    listStored: (request) => core().admin.backup.listStored(request),
    exportUnits: (request) => core().admin.backup.exportUnits(request),
    importUnits: (request) => core().admin.backup.importUnits(request),
    rouse: (request) => core().admin.backup.rouse(request),
    purge: (request) => core().admin.backup.purge(request),
    purgeRemains: (request) => core().admin.backup.purgeRemains(request),
    vacate: (request) => core().admin.backup.vacate(request),
    endVacancy: (request) => core().admin.backup.endVacancy(request),
    reportEnded: (request) => core().admin.reportEnded(request),
  };
}

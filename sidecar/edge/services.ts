import { HandoverError } from "../../common/error.ts";
import { GrpcServer, type CallContext, type Handlers } from "../../common/grpc.ts";
import type { Log } from "../../common/log.ts";
import type { Security } from "../../common/security.ts";
import { AdminService, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { MeshService } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Sidecar } from "../sidecar.ts";
import { guarded } from "./guard.ts";
import { meshOptions } from "./mesh.ts";

/** The mesh and the admin service, for one port. The core needs that port to be made, so it is looked up per call. */
export function createServices(
  core: () => Sidecar,
  admin: Handlers<typeof AdminService>,
  security: Security | undefined,
  log: Log,
): GrpcServer {
  const only =
    (role: "fleet" | "operator", refusal: string) =>
    ({ peer }: CallContext): void => {
      if (security === undefined || security.roleOf(peer) === role) return;
      log.warn({ caller: peer?.subjectaltname, refusal }, "refused a caller");
      throw new HandoverError("Refused", refusal);
    };
  const link = guarded((peer: Parameters<Sidecar["acceptPeer"]>[0]) => core().acceptPeer(peer), "peer", log);
  return new GrpcServer(meshOptions)
    .add(MeshService, { link }, only("fleet", "the mesh takes only sidecars of its own fleet"))
    .add(AdminService, admin, only("operator", "the admin service takes only the operator"));
}

/** `onShutdown` is given the Shutdown's end, as it begins. */
export function adminHandlers(
  core: () => Sidecar,
  onShutdown: (ended: Promise<unknown>) => void,
): Handlers<typeof AdminService> {
  return {
    async relocate(request, emit) {
      emit(
        await core().admin.relocate(request, (progress) => progress.outcome === Outcome.UNSPECIFIED && emit(progress)),
      );
    },
    shutdown(request) {
      const ended = core().admin.shutdown(request);
      onShutdown(ended);
      return ended;
    },
    resume: () => core().admin.resume(),
    advise: (request) => core().admin.advise(request),
    status: () => core().admin.status(),
    listHosts: () => core().admin.listHosts(),
    listObjects: (request) => core().admin.listObjects(request),
    inspect: (request) => core().admin.inspect(request),
    move: (request) => core().admin.move(request),
    destroy: (request) => core().admin.destroy(request),
    reportEnded: (request) => core().admin.reportEnded(request),
  };
}

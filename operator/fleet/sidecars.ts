import { HandoverError } from "../../common/error.ts";
import { dialGrpc, type GrpcClient } from "../../common/grpc.ts";
import { identities, identityChannelOptions, type RotatingIdentity } from "../../common/identity.ts";
import { AdminService } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { HostPod } from "./host-pod.ts";

export type AdminClient = GrpcClient<typeof AdminService>;

/** For calls that a healthy sidecar answers at once. */
export const quickly = { timeoutMs: 2_000 } as const;

/** One connection to each sidecar. It checks the pod's UID, so a reused IP address never drains the wrong pod. */
export class Sidecars {
  readonly #identity: RotatingIdentity;
  readonly #clients = new Map<string, { readonly address: string; readonly admin: AdminClient }>();

  constructor(identity: RotatingIdentity) {
    this.#identity = identity;
  }

  of({ uid, name, address }: HostPod): AdminClient {
    if (address === undefined) throw new HandoverError("SidecarUnavailable", `${name} has no address yet`);
    const known = this.#clients.get(uid);
    if (known?.address === address) return known.admin;
    this.forget(uid);
    const credentials = this.#identity.channelCredentials(identities.pod(uid));
    const admin = dialGrpc(AdminService, address, credentials, identityChannelOptions);
    this.#clients.set(uid, { address, admin });
    return admin;
  }

  forget(uid: string): void {
    this.#clients.get(uid)?.admin.close();
    this.#clients.delete(uid);
  }
}

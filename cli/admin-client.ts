import { HandoverError } from "../common/error.ts";
import { dialGrpc, type GrpcClient, unitSizedMessages } from "../common/grpc.ts";
import { AdminService, type StatusResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";

export type AdminClient = GrpcClient<typeof AdminService>;

export interface AdminConnection {
  readonly admin: AdminClient;
  /** The sidecar's status when the connection was made. */
  readonly status: StatusResponse;
  close(): Promise<void>;
}

/** How long a sidecar may take to answer, beyond the time that it was given for the work. */
export const answerMs = 5_000;

/**
 * Asks for the status at once. Otherwise an address that swallows packets would be reported only after a command's
 * whole timeout.
 */
export async function connectAdmin(address: string): Promise<AdminConnection> {
  const admin = dialGrpc(AdminService, address, undefined, unitSizedMessages);
  const status = await admin.status({}, { timeoutMs: answerMs }).catch(async (cause: HandoverError) => {
    admin.close();
    if (cause.code !== "SidecarUnavailable" && cause.code !== "DeadlineExceeded") throw cause;
    throw new HandoverError("SidecarUnavailable", `no sidecar answers at ${cause.message}`, { cause });
  });
  return { admin, status, close: async () => admin.close() };
}

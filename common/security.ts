import type { ChannelCredentials, ChannelOptions, ServerCredentials } from "@grpc/grpc-js";
import type { PeerCertificate } from "node:tls";

/** The certificates of one process. They rotate inside the credentials, without dropping a connection. */
export interface Security {
  readonly server: ServerCredentials;
  /** For dialling the mesh. Accepts only servers of the same fleet. */
  readonly channel: ChannelCredentials;
  readonly channelOptions: ChannelOptions;
  /** Who a verified client is. The mesh takes only "fleet", and the admin service only "operator". */
  roleOf(peer: PeerCertificate | undefined): "fleet" | "operator" | "stranger";
  close(): void;
}

// Stands where a sidecar does. It decodes each batch, and encodes its frames again for the other side.
import { expose, given } from "../rig/worker.ts";
import { batchedStream, listenSocket, listenStream } from "./links.ts";

export interface RelaySettings {
  readonly socket: string;
  readonly port: number;
  readonly otherPort: number;
}

const { socket, port, otherPort } = given<RelaySettings>();
await listenStream(port, await listenSocket(socket, batchedStream(otherPort)));
expose({});

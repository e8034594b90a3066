import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { type HostPort, formatAddress } from "./address.ts";
import { HandoverError, messageOf } from "./error.ts";
import type { Log } from "./log.ts";

/** Resolves with the address, in which a port of 0 has become the real one. Throws InvalidArgument if it cannot. */
export async function listenOn(server: Server, address: HostPort, log: Log): Promise<string> {
  await once(server.listen(address.port, address.host || undefined), "listening").catch((cause: unknown) => {
    const message = `cannot listen on ${formatAddress(address)}: ${messageOf(cause)}`;
    throw new HandoverError("InvalidArgument", message, { cause });
  });
  server.on("error", (err) => log.warn({ err }, "could not accept a connection"));
  return formatAddress({ ...address, port: (server.address() as AddressInfo).port });
}

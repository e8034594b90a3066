import { lookup } from "node:dns/promises";
import { BlockList, isIPv6 } from "node:net";
import { formatAddress, parseAddress, type HostPort } from "../../common/address.ts";
import { HandoverError, messageOf } from "../../common/error.ts";

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8);
loopback.addAddress("::1", "ipv6");

export function isEveryInterface({ host }: HostPort): boolean {
  return host === "" || host === "0.0.0.0" || host === "::";
}

/** The address to bind for `text`, with its name resolved. Only a sidecar with certificates may go beyond loopback. */
export async function bindable(text: string, mayLeaveLoopback: boolean): Promise<HostPort> {
  const { host, port } = parseAddress(text);
  const refuse = (why: string): never => {
    throw new HandoverError("InvalidArgument", `cannot listen on ${formatAddress({ host, port })}: ${why}`);
  };
  const ip = host === "" ? "" : (await lookup(host).catch((error) => refuse(messageOf(error)))).address;
  if (!mayLeaveLoopback && (ip === "" || !loopback.check(ip, isIPv6(ip) ? "ipv6" : "ipv4"))) {
    refuse("without certificates a sidecar listens on loopback only, such as 127.0.0.1");
  }
  return { host: ip, port };
}

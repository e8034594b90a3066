import { isIPv6 } from "node:net";
import { HandoverError } from "./error.ts";

export interface HostPort {
  /** Empty for every interface. An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

/** Reads `HOST:PORT`. An IPv6 host may come without brackets, as it does from `$(POD_IP):7700` in a pod spec. */
export function parseAddress(text: string): HostPort {
  const [, written, digits] = /^(.*):(\d{1,5})$/.exec(text.trim()) ?? [];
  const host = written?.replace(/^\[(.*)\]$/, "$1");
  const port = Number(digits);
  if (host === undefined || port > 65_535 || !(isIPv6(host) || /^[\w.-]*$/.test(host))) {
    throw new HandoverError("InvalidArgument", `${JSON.stringify(text)} is not HOST:PORT, such as 127.0.0.1:7700`);
  }
  return { host, port };
}

export function formatAddress({ host, port }: HostPort): string {
  return isIPv6(host) ? `[${host}]:${port}` : `${host}:${port}`;
}

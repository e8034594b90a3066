import { BlockList, isIP, SocketAddress } from "node:net";
import { HandoverError } from "../common/error.ts";

/** The proxies whose `X-Forwarded-For` is believed. */
export class TrustedProxies {
  readonly #ranges = new BlockList();

  /** Throws InvalidArgument for an entry that is neither an address nor a CIDR range. */
  constructor(ranges: readonly string[]) {
    for (const range of ranges) {
      const [, address = "", bits] = /^([^/]+)(?:\/(\d+))?$/.exec(range.trim()) ?? [];
      const width = isIP(address) === 4 ? 32 : 128;
      if (isIP(address) === 0 || Number(bits ?? width) > width) {
        const problem = `the trusted proxy ${JSON.stringify(range)} is not an address or a range, such as 10.0.0.0/8`;
        throw new HandoverError("InvalidArgument", problem);
      }
      this.#ranges.addSubnet(address, Number(bits ?? width), familyOf(address));
    }
  }

  has(address: string): boolean {
    return this.#ranges.check(address, familyOf(address));
  }

  /**
   * Each proxy appends its own peer to the header, and the client can have written all that comes before. So the
   * client is the last entry that is not a trusted proxy.
   */
  clientOf(peer: string, forwardedFor: string = ""): string {
    let client = peer;
    for (const entry of forwardedFor.split(",").reverse()) {
      const earlier = this.has(client) ? withoutPort(entry.trim()) : "";
      if (isIP(earlier) === 0) break;
      client = canonical(earlier);
    }
    return client;
  }
}

/** What counts as one address in the limits: an IPv4 address, or the IPv6 /48 that a single customer can be given. */
export function siteOf(address: string): string {
  if (isIP(address) !== 6) return address;
  const written = canonical(address);
  if (isIP(written) === 4) return written;
  const groups = written.split("::", 1)[0]!.split(":");
  return `${[0, 1, 2].map((place) => groups[place] || "0").join(":")}::/48`;
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}

/** One spelling for each address. An IPv4 address that is written as IPv6 becomes plain. */
function canonical(address: string): string {
  const written = new SocketAddress({ address: address.split("%", 1)[0], family: familyOf(address) }).address;
  return written.replace(/^::ffff:(?=.*\.)/, "");
}

/** Some proxies append the client's port. */
function withoutPort(entry: string): string {
  return /^\[(.+)\](?::\d+)?$/.exec(entry)?.[1] ?? /^([\d.]+):\d+$/.exec(entry)?.[1] ?? entry;
}

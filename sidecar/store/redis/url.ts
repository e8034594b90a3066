import type { HostPort } from "../../../common/address.ts";
import { HandoverError } from "../../../common/error.ts";

export interface Credentials {
  readonly username?: string;
  readonly password?: string;
}

export interface RedisUrl extends Credentials {
  readonly topology: "standalone" | "sentinel" | "cluster";
  readonly tls: boolean;
  /** The server, the Sentinels, or some of the Cluster's nodes. */
  readonly addresses: readonly [HostPort, ...HostPort[]];
  readonly database: number;
  /** The name under which Sentinels know the primary. */
  readonly primaryName: string;
  readonly sentinel: Credentials;
}

// `URL` cannot hold several hosts. The credentials run to the last "@", so a password may hold one, or "/", "?" or "#".
const shape = /^redis(s?)(?:\+(sentinel|cluster))?:\/\/(?:(.*)@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/is;

/** Throws InvalidArgument. No message quotes the URL, since any part of a mistyped one may be the password. */
export function parseRedisUrl(url: string): RedisUrl {
  const match = shape.exec(url.trim());
  if (match === null) {
    throw invalid("must start with redis://, redis+sentinel:// or redis+cluster://, or with rediss for TLS");
  }
  const [, secure, kind = "standalone", userInfo = "", hosts = "", path = "", query = ""] = match;
  const topology = kind.toLowerCase() as RedisUrl["topology"];
  const defaultPort = topology === "sentinel" ? 26379 : 6379;
  const [first = "", ...others] = hosts.split(",");
  if (topology === "standalone" && others.length > 0) {
    throw invalid("names several hosts, which needs redis+sentinel:// or redis+cluster://");
  }

  const segments = path.split("/").filter((segment) => segment !== "");
  const primaryName = topology === "sentinel" ? segments.shift() : "";
  if (primaryName === undefined) throw invalid("must name the primary, as in redis+sentinel://host:26379/mymaster");
  const database = segments.join("/") || "0";
  if (!/^\d{1,9}$/.test(database)) throw invalid("has a path that is not a database number");
  if (topology === "cluster" && Number(database) !== 0) throw invalid("names a database, and a Cluster has only 0");

  const sentinel: { username?: string; password?: string } = {};
  for (const parameter of query === "" ? [] : query.split("&")) {
    const [, field, value = ""] = /^sentinel(Username|Password)=(.*)$/s.exec(parameter) ?? [];
    if (field === undefined || topology !== "sentinel") {
      throw invalid("has an unknown parameter: there are only sentinelUsername and sentinelPassword, for Sentinel");
    }
    sentinel[field === "Username" ? "username" : "password"] = decode(value);
  }

  const [username = "", ...password] = userInfo.split(":");
  return {
    topology,
    tls: secure !== "",
    addresses: [parseAddress(first, defaultPort), ...others.map((other) => parseAddress(other, defaultPort))],
    database: Number(database),
    primaryName: decode(primaryName),
    username: decode(username) || undefined,
    password: decode(password.join(":")) || undefined,
    sentinel,
  };
}

function parseAddress(text: string, defaultPort: number): HostPort {
  const [, ipv6, name, portText] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(.*))?$/i.exec(text.trim()) ?? [];
  const host = ipv6 ?? name;
  if (host === undefined) throw invalid("has a missing or malformed host");
  const port = Number(portText ?? defaultPort);
  if (!/^\d+$/.test(portText ?? "0") || port < 1 || port > 65_535) {
    throw invalid("has a port that is not a number from 1 to 65535");
  }
  return { host, port };
}

function decode(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw invalid('has a "%" that starts no escape: write it as %25');
  }
}

function invalid(problem: string): HandoverError {
  return new HandoverError("InvalidArgument", `the Redis URL ${problem}`);
}

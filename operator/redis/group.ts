import { hash } from "node:crypto";
import type { ServerGroup } from "../store-access.ts";

/** The chart's redis.sh has the same ports, name and user. */
export const redisPort = 6379;
const primaryName = "handover";
const sentinelUser = "fleet";

/** Hosts that each run a Redis and a Sentinel. */
export function sentinelGroup(hosts: readonly string[], adminPassword: string): ServerGroup {
  const sentinelPassword = hash("sha256", `sentinel:${adminPassword}`);
  const query = `sentinelUsername=${sentinelUser}&sentinelPassword=${sentinelPassword}`;
  return {
    servers: hosts.map((host) => ({ host, port: redisPort })),
    urlFor: (username, password) =>
      `redis+sentinel://${username}:${password}@${hosts.join(",")}/${primaryName}?${query}`,
  };
}

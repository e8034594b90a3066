import { HandoverError } from "../../../common/error.ts";
import type { RedisUrl } from "./url.ts";

/** The way out where no setting helps. */
export const otherServer =
  "use Redis 7 or Valkey with no proxy in front, such as the chart's own. Redis Cloud, Redis Enterprise, Azure Managed Redis and Dragonfly do not work";

/** Throws unless the server whose `INFO` this is can be a fleet's store. `where` names it. */
export function checkServer(info: string, topology: RedisUrl["topology"], where: string): void {
  const field = (name: string): string => new RegExp(`^${name}:(.*?)\r?$`, "m").exec(info)?.[1] ?? "";
  const unfit = (problem: string): HandoverError => new HandoverError("InvalidArgument", `${where} ${problem}`);

  if (field("dragonfly_version") !== "")
    throw unfit(`is Dragonfly, which runs no script with a #!lua header: ${otherServer}`);
  const mode = field("(?:redis|server)_mode");
  if (mode === "sentinel") throw unfit("is a Sentinel: use redis+sentinel://HOST:PORT/NAME");
  if (mode === "cluster" && topology !== "cluster") throw unfit("is a Cluster node: use redis+cluster://HOST:PORT");
  const version = field("redis_version");
  if (Number.parseInt(version) < 7) throw unfit(`is version ${version}, and handover needs 7.0 or later`);
  if (field("master_replid") === "")
    throw unfit(`hides its replication id, so a failover would go unnoticed: ${otherServer}`);
  // The volatile policies drop only keys that expire, and none of ours does.
  const policy = field("maxmemory_policy");
  if (policy !== "noeviction" && !policy.startsWith("volatile-")) {
    throw unfit(`has maxmemory-policy ${JSON.stringify(policy)}, which can drop live objects: set it to noeviction`);
  }
  if (field("role") !== "master") throw new HandoverError("StoreUnavailable", `${where} is a replica, not the primary`);
}

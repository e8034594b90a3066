import type { HostPod } from "../fleet/host-pod.ts";
import { labels } from "../names.ts";

const fleetsNamed = 5;

/** What evicting the bundled Redis's only pod would cost, or undefined if nothing. */
export function costOfRedisEviction(pods: readonly HostPod[]): string | undefined {
  const fleets = fleetsUsingRedis(pods);
  return (
    fleets &&
    `RedisInUse: this is the only pod of Redis, and without it nothing is answered in ${fleets}. Set redis.replicas=3, stop those fleets, or delete the pod.`
  );
}

/** What removing the bundled Redis would cost, or undefined if nothing. */
export function costOfUninstall(pods: readonly HostPod[]): string | undefined {
  const fleets = fleetsUsingRedis(pods);
  return (
    fleets &&
    `RedisInUse: uninstalling removes Redis, which would freeze ${fleets}. Stop those fleets first, which parks their objects, or uninstall with --no-hooks.`
  );
}

/** A terminating host counts, since it needs Redis to hand over. A gateway holds no objects. */
function fleetsUsingRedis(pods: readonly HostPod[]): string | undefined {
  const users = pods.filter((pod) => pod.hasSidecar && !pod.ended && pod.labels[labels.component] !== "gateway");
  const fleets = [...new Set(users.map(({ fleet }) => fleet))].sort();
  if (fleets.length === 0) return undefined;
  const more = fleets.length > fleetsNamed ? ` and ${fleets.length - fleetsNamed} more` : "";
  return fleets.slice(0, fleetsNamed).join(", ") + more;
}

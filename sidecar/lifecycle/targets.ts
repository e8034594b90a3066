import { canRead } from "../../common/compatibility.ts";
import { type HostInfo, HostState, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostView } from "../fleet/directory.ts";
import { bestRanked, weightOf } from "../routing/placement.ts";

/** What only Kubernetes knows. */
export interface OperatorAdvice {
  readonly wantedVersion: string;
  readonly replacementComing: boolean;
  readonly wantedHosts: number;
  readonly departing: boolean;
}

/** Which hosts a drain may use at this moment. */
export interface TargetRule {
  /** Only hosts of this version. */
  readonly version?: string;
  /** This version before any other. */
  readonly preferredVersion?: string;
  readonly hostId?: string;
  readonly excludedHosts: ReadonlySet<string>;
  /** Better hosts are on their way: leave out departing hosts, and hosts with this many objects per unit of weight. */
  readonly awaitingShare?: number;
}

export type Choice =
  | { readonly hosts: readonly HostView[] }
  | { readonly reason: "TargetUnavailable" | "StateIncompatible"; readonly detail: string };

/** A host may be filled this far past an even share, since units do not divide evenly and loads are stale. */
const shareSlack = 1.15;

/** The best hosts for a unit that holds objects of `types`, or why there are none. */
export function chooseTargets(
  source: HostInfo,
  types: readonly TypeInfo[],
  hosts: readonly HostView[],
  rule: TargetRule,
): Choice {
  const { version, preferredVersion, hostId, excludedHosts, awaitingShare } = rule;
  const serving = hosts.filter(
    ({ info, types: offered }) =>
      info.incarnation !== source.incarnation &&
      info.state === HostState.SERVING &&
      !excludedHosts.has(info.hostId) &&
      (version === undefined || info.appVersion === version) &&
      (hostId === undefined || info.hostId === hostId) &&
      types.every(({ name }) => offered.has(name)),
  );
  const names = types.map(({ name }) => name).join(", ");
  const wanted = `${hostId === undefined ? "other host" : `host ${hostId}`}${version === undefined ? "" : ` of version ${version}`}`;
  if (serving.length === 0) return { reason: "TargetUnavailable", detail: `no ${wanted} is serving the type ${names}` };
  const reads = (host: HostView, type: TypeInfo): boolean => canRead(host.types.get(type.name) as TypeInfo, type);
  const able = serving.filter((host) => types.every((type) => reads(host, type)));
  if (able.length === 0) {
    const unread = types.filter((type) => !serving.every((host) => reads(host, type)));
    const which = unread.map(({ name, writes }) => `${name} (stateVersion ${writes.join(" or ")})`).join(", ");
    return { reason: "StateIncompatible", detail: `no ${wanted} can read the state of the type ${which}` };
  }
  const open = able.filter(
    ({ info, load }) => awaitingShare === undefined || (!info.departing && load / weightOf(info) < awaitingShare),
  );
  if (open.length === 0) return { reason: "TargetUnavailable", detail: "waiting for a replacement host" };
  const group = source.offering?.maintenanceGroup ?? "";
  const rankOf = ({ info }: HostView): number =>
    (info.departing ? 4 : 0) +
    (group !== "" && info.offering?.maintenanceGroup === group ? 2 : 0) +
    (preferredVersion !== undefined && info.appVersion !== preferredVersion ? 1 : 0);
  return { hosts: bestRanked(open, rankOf) };
}

/** `hosts` are in the order of registration. While `mayWait`, a replacement that is on its way is waited for. */
export function terminationRule(
  source: HostView,
  hosts: readonly HostView[],
  { wantedVersion, replacementComing, wantedHosts }: OperatorAdvice,
  mayWait: boolean,
): Omit<TargetRule, "excludedHosts"> {
  const peers = hosts.filter(({ types }) => [...source.types.keys()].some((name) => types.has(name)));
  const serving = peers.filter(({ info }) => info.state === HostState.SERVING && !info.departing);
  const preferredVersion = wantedVersion === "" ? serving.at(-1)?.info.appVersion : wantedVersion;
  const arrived = serving.filter(({ info }) => info.appVersion === preferredVersion);
  if (!mayWait || !replacementComing || arrived.length >= Math.max(wantedHosts, 1)) return { preferredVersion };
  const total = peers.reduce((sum, { load }) => sum + load, 0);
  const share = wantedHosts === 0 ? Infinity : (total / wantedHosts / weightOf(source.info)) * shareSlack;
  return { version: preferredVersion, awaitingShare: Math.max(share, 1) };
}

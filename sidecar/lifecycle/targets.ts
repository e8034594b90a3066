import { canRead } from "../../common/compatibility.ts";
import { isOpen, releaseOf } from "../../common/standing.ts";
import type { AdviseRequest } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { Verdict, type Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { type HostInfo, HostState, Standing, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostView } from "../fleet/directory.ts";
import { findRelease } from "../releases/verdicts.ts";
import { bestRanked, weightOf } from "../routing/placement.ts";

/** What only Kubernetes knows. */
export type OperatorAdvice = Omit<AdviseRequest, "$typeName">;

/** Which hosts a drain may use at this moment. */
export interface TargetRule {
  /** Only hosts of this version. */
  readonly version?: string;
  /** This version before any other. */
  readonly preferredVersion?: string;
  /** Narrows either version to one release. */
  readonly revision?: string;
  readonly hostId?: string;
  readonly excludedHosts?: ReadonlySet<string>;
  /** Hosts whose release is on trial count too. */
  readonly takesTrial?: boolean;
  /** Better hosts are on their way: leave out departing hosts, and hosts with this many objects per unit of weight. */
  readonly awaitingShare?: number;
}

export type Choice =
  | { readonly hosts: readonly HostView[] }
  | { readonly reason: "TargetUnavailable" | "StateIncompatible" | "ReleaseRejected"; readonly detail: string };

/** A host may be filled this far past an even share, since units do not divide evenly and loads are stale. */
const shareSlack = 1.15;

/** The best hosts for a unit that holds objects of `types`, or why there are none. */
export function chooseTargets(
  source: HostInfo,
  types: readonly TypeInfo[],
  hosts: readonly HostView[],
  rule: TargetRule,
): Choice {
  const { version, preferredVersion, revision, hostId, excludedHosts, takesTrial, awaitingShare } = rule;
  const matching = hosts.filter(
    ({ info, types: offered }) =>
      info.incarnation !== source.incarnation &&
      info.state === HostState.SERVING &&
      excludedHosts?.has(info.hostId) !== true &&
      (version === undefined || runs(info, version, revision)) &&
      (hostId === undefined || info.hostId === hostId) &&
      types.every(({ name }) => offered.has(name)),
  );
  const names = types.map(({ name }) => name).join(", ");
  const wanted = `${hostId === undefined ? "other host" : `host ${hostId}`}${version === undefined ? "" : ` of version ${version}`}`;
  const serving = matching.filter(({ info }) => isOpen(info) || (takesTrial && info.standing === Standing.ON_TRIAL));
  if (serving.length === 0 && matching.length > 0)
    return whyClosed(matching, version !== undefined || hostId !== undefined);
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
    (preferredVersion !== undefined && !runs(info, preferredVersion, revision) ? 1 : 0);
  return { hosts: bestRanked(open, rankOf) };
}

/** Why none of these serving hosts takes a move. A rejection is final only for hosts that were asked for by name. */
function whyClosed(hosts: readonly HostView[], areNamed: boolean): Choice {
  const isPassing = ({ info }: HostView): boolean =>
    info.standing === Standing.UNREADY || info.standing === Standing.ON_TRIAL;
  const host = hosts.find(isPassing) ?? (hosts[0] as HostView);
  const { hostId, standing, cause } = host.info;
  const detail = `${hostId}, of the release ${releaseOf(host.info)}, takes no objects: ${cause?.message}`;
  if (standing === Standing.REFUSED) return { reason: "StateIncompatible", detail };
  return { reason: isPassing(host) || !areNamed ? "TargetUnavailable" : "ReleaseRejected", detail };
}

/** A host whose pod is from before there were revisions may be of any. */
export function runs(info: HostInfo, version: string, revision: string = ""): boolean {
  return info.appVersion === version && (revision === "" || info.revision === "" || info.revision === revision);
}

/** `hosts` are in the order of registration. While `mayWait`, a replacement that is on its way is waited for. */
export function terminationRule(
  source: HostView,
  hosts: readonly HostView[],
  verdicts: Verdicts,
  { wantedVersion, wantedRevision: revision, replacementComing, wantedHosts }: OperatorAdvice,
  mayWait: boolean,
): TargetRule {
  const peers = hosts.filter(({ types }) => [...source.types.keys()].some((name) => types.has(name)));
  const serving = peers.filter(({ info }) => isOpen(info) && !info.departing);
  const preferredVersion = wantedVersion === "" ? serving.at(-1)?.info.appVersion : wantedVersion;
  const isWanted = ({ info }: HostView): boolean => runs(info, preferredVersion ?? "", revision);
  const isHopeless =
    findRelease(verdicts, { name: releaseOf({ appVersion: wantedVersion, revision }), types: [...source.types.keys()] })
      ?.verdict === Verdict.REJECTED || peers.some((host) => isWanted(host) && host.info.standing === Standing.REFUSED);
  // With nowhere else to go, the replacement may be of the host's own release after all.
  if (isHopeless && mayWait && replacementComing && serving.length === 0) return { awaitingShare: Infinity };
  if (isHopeless) return {};
  if (!mayWait || !replacementComing || serving.filter(isWanted).length >= Math.max(wantedHosts, 1))
    return { preferredVersion, revision };
  const total = peers.reduce((sum, { load }) => sum + load, 0);
  const share = wantedHosts === 0 ? Infinity : (total / wantedHosts / weightOf(source.info)) * shareSlack;
  return { version: preferredVersion, revision, awaitingShare: Math.max(share, 1) };
}

/** The source's types that the release which replaces it has left out. */
export function typesLeftOut(source: HostInfo, hosts: readonly HostView[], rule: TargetRule): string[] {
  const version = rule.version ?? rule.preferredVersion;
  const own = source.offering?.types.map(({ name }) => name) ?? [];
  if (version === undefined || runs(source, version, rule.revision)) return [];
  const successors = hosts.filter(({ info }) => runs(info, version, rule.revision));
  const isKept = (type: string): boolean => successors.some(({ types }) => types.has(type));
  return successors.some(({ info }) => isOpen(info)) && own.some(isKept) ? own.filter((type) => !isKept(type)) : [];
}

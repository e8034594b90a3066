import { hash } from "node:crypto";
import { parseDuration } from "../../common/duration.ts";
import { problemReasons } from "../../common/problems.ts";
import { apiVersion } from "../names.ts";

/** See crds/hostfleets.yaml, which describes each field. */
export interface HostFleet {
  readonly metadata: {
    readonly uid: string;
    readonly namespace: string;
    readonly name: string;
    readonly generation: number;
    readonly resourceVersion: string;
    readonly labels?: Readonly<Record<string, string>>;
  };
  readonly spec?: FleetSpec;
  /** The leader writes the status, but for `evictions`, which every replica does. Either may come first. */
  readonly status?: Partial<FleetStatus> & { readonly evictions?: readonly AdmittedEviction[] };
}

export interface FleetSpec {
  readonly probation?: { readonly share?: string; readonly duration?: string; readonly hold?: boolean };
  readonly rebalance?: boolean;
  readonly evictions?: { readonly share?: string };
}

export interface FleetStatus {
  readonly observedGeneration: number;
  readonly reason: string;
  readonly cause: string;
  readonly message: string;
  /** Such as "3/4". */
  readonly serving: string;
  readonly objects: number;
  readonly versions: string;
  /** Such as "v2 OnTrial". */
  readonly probation: string;
  readonly store: string;
  readonly oldSidecars: { readonly count: number; readonly pods: readonly string[] };
  readonly storeWarnings: readonly StoreWarning[];
  readonly releases: readonly Release[];
  readonly problems: readonly FleetProblem[];
  readonly conditions: readonly FleetCondition[];
}

export interface Release {
  readonly appVersion: string;
  readonly revision: string;
  /** Accepted, NotReady, OnTrial, Held, Rejected or Refused. */
  readonly phase: string;
  readonly reason: string;
  readonly message: string;
  readonly hosts: number;
  readonly servingHosts: number;
  readonly objects: number;
}

export interface FleetProblem {
  readonly reason: string;
  readonly count: number;
  readonly message: string;
}

/** What somebody should know about the store, though objects may be running. */
export interface StoreWarning {
  readonly reason: "NodeNotDrainable" | "RedisPodNotReady" | "UserNotCreated";
  readonly message: string;
}

export interface FleetCondition {
  readonly type: "Ready" | "Serving" | "Progressing" | "Degraded";
  readonly status: "True" | "False" | "Unknown";
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration: number;
  readonly lastTransitionTime: string;
}

export interface AdmittedEviction {
  readonly podUID: string;
  readonly admittedAt: string;
}

/** See FleetSettings in the protocol. */
export interface FleetSettings {
  readonly trialShare?: number;
  readonly trialMs?: number;
  readonly holds?: boolean;
  readonly rebalances?: boolean;
}

/** The worst first. Only the operator can see the last two. */
export const fleetProblemReasons: readonly string[] = [...problemReasons, "ReleaseNotReady", "NoAnswer"];

export function settingsOf({ probation = {}, rebalance }: FleetSpec = {}): FleetSettings {
  const { share, duration, hold } = probation;
  return {
    trialShare: share === undefined ? undefined : shareOf(share),
    trialMs: duration === undefined ? undefined : parseDuration(duration),
    holds: hold,
    rebalances: rebalance,
  };
}

/** Reads a percentage that the schema has checked. */
export function shareOf(percentage: string): number {
  return Number.parseFloat(percentage) / 100;
}

export function isSameRelease(
  a: Pick<Release, "appVersion" | "revision">,
  b: Pick<Release, "appVersion" | "revision">,
): boolean {
  return a.appVersion === b.appVersion && a.revision === b.revision;
}

export function isTurnedAway({ phase }: Release): boolean {
  return phase === "Rejected" || phase === "Refused";
}

export function keyOf({ metadata }: HostFleet): string {
  return `${metadata.namespace}/${metadata.name}`;
}

/** The `namespace/name` of a fleet's HostFleet. A label may hold capitals and underscores, which a name may not. */
export function hostFleetKey(fleet: string): string {
  const [namespace, label = ""] = fleet.split("/");
  if (/^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/.test(label)) return fleet;
  return `${namespace}/${label.toLowerCase().replaceAll(/[._]/g, "-")}-${hash("sha256", label).slice(0, 8)}`;
}

export function hostFleetsPath(namespace: string): string {
  return `/apis/${apiVersion}/namespaces/${namespace}/hostfleets`;
}

export function hostFleetPath(key: string): string {
  const [namespace = "", name] = key.split("/");
  return `${hostFleetsPath(namespace)}/${name}`;
}

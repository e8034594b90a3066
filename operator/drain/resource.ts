import type { V1LabelSelector } from "@kubernetes/client-node";
import { apiVersion, labels } from "../names.ts";

/** See crds/hostdrains.yaml, which describes each field and fills in the defaults. */
export interface HostDrain {
  readonly metadata: {
    readonly uid: string;
    readonly namespace: string;
    readonly name: string;
    readonly generation: number;
    readonly resourceVersion: string;
    /** Set while somebody's finalizer keeps a deleted HostDrain. */
    readonly deletionTimestamp?: Date;
    readonly labels?: Readonly<Record<string, string>>;
  };
  readonly spec: DrainSpec;
  readonly status?: DrainStatus;
}

export interface DrainSpec {
  readonly podName?: string;
  readonly podUID?: string;
  readonly nodeName?: string;
  readonly selector?: V1LabelSelector;
  readonly mode?: "PlannedMaintenance" | "RollingUpdate";
  readonly targetVersion?: string;
  readonly timeout: string;
  readonly maxConcurrent: number;
  readonly whenEmpty: "Cordon" | "Delete";
}

export interface DrainStatus {
  readonly phase: "Running" | "Completed" | "Blocked";
  readonly observedGeneration: number;
  readonly reason: string;
  readonly message: string;
  /** Such as "2/3". */
  readonly emptied: string;
  readonly moved: number;
  readonly parked: number;
  readonly left: number;
  readonly finishedAt?: string;
  readonly conditions: readonly Condition[];
  readonly hosts: readonly DrainHostStatus[];
}

export interface Condition {
  readonly type: "Complete" | "Blocked" | "Finished";
  readonly status: "True" | "False";
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration: number;
  readonly lastTransitionTime: string;
}

type HostPhase = "Pending" | "Relocating" | "Relocated" | "Blocked" | "Terminating" | "Terminated" | "Gone";

/** How an operation on one host stands. */
export interface HostProgress {
  readonly phase: HostPhase;
  readonly moved: number;
  readonly parked: number;
  readonly left: number;
  readonly pauseMs?: { readonly p50: number; readonly p99: number; readonly max: number };
  readonly elapsedMs?: number;
  readonly targets?: Readonly<Record<string, number>>;
  readonly reason?: string;
  readonly message?: string;
}

export interface DrainHostStatus extends HostProgress {
  readonly podName: string;
  readonly podUID: string;
  readonly remedy?: string;
  readonly attempt?: Attempt;
}

/** How things stood when the drain last began to empty a host. */
interface Attempt {
  /** Also tells one attempt from the next. */
  readonly startedAt: string;
  readonly generation: number;
  readonly restarts: number;
  readonly movedBefore: number;
}

export const nothingYet = { moved: 0, parked: 0, left: 0 } as const;

export function isAutomatic(drain: HostDrain): boolean {
  return drain.metadata.labels?.[labels.automatic] === "true";
}

export function drainsPath(namespace: string): string {
  return `/apis/${apiVersion}/namespaces/${namespace}/hostdrains`;
}

export function attemptOf(drain: HostDrain, { attempt }: DrainHostStatus): string {
  return `${drain.metadata.uid}/${attempt?.startedAt}`;
}

import { HandoverError } from "../common/error.ts";

export interface Settings {
  readonly fleet: string;
  readonly hostId: string;
  /** Where peers reach this sidecar. */
  readonly address: string;
  readonly appVersion: string;
  /** Tells apart releases of one app version. */
  readonly revision?: string;
  /** How long termination may take, from its start until the pod is killed. */
  readonly gracePeriodMs: number;
  /** An operator advises this sidecar, and calls it when its pod is deleted. */
  readonly hasOperator?: boolean;
  readonly timings: Timings;
  /** The operator's advice can override each part of it. */
  readonly policy: FleetPolicy;
}

/** What a fleet's people may choose. See `FleetSettings` in model.proto. */
export interface FleetPolicy {
  readonly trialShare: number;
  readonly trialMs: number;
  readonly holds: boolean;
  readonly rebalances: boolean;
}

export const defaultPolicy: FleetPolicy = { trialShare: 0.05, trialMs: 10_000, holds: false, rebalances: true };

/** For a fleet that one developer watches: a release that passes the check serves at once, and objects stay where they are. */
export const localPolicy: FleetPolicy = { ...defaultPolicy, trialMs: 0, rebalances: false };

export interface Timings {
  /** How long a peer has to watch a lease stand still before it marks the host dead. The same for a whole fleet. */
  readonly leaseMs: number;
  readonly renewMs: number;
  /** How much earlier than that a host stops by itself. It covers clocks that run at different rates. */
  readonly marginMs: number;
  /** Takes the place of `leaseMs` for a host that does not answer on the mesh either, if it is the shorter. */
  readonly silenceMs: number;
  /** How long a move waits for a sign of life from the other side. */
  readonly moveTimeoutMs: number;
  /** How long the app may leave its sidecar unanswered before the host takes nothing new. */
  readonly hungMs: number;
  /** How long it may do so before its objects start elsewhere. With Infinity the app is not watched. */
  readonly hangLimitMs: number;
  /** The pace of rebalancing. The other slow things that concern the whole fleet are timed in these rounds too. */
  readonly roundMs: number;
}

export const defaultTimings: Timings = {
  leaseMs: 20_000,
  renewMs: 3_000,
  marginMs: 2_000,
  silenceMs: 2_500,
  moveTimeoutMs: 3_000,
  hungMs: 3_000,
  hangLimitMs: 30_000,
  roundMs: 5_000,
};
export const defaultGracePeriodMs = 30_000;

/** The time between renewals. */
export function paceOf({ renewMs, silenceMs }: Timings): number {
  return Math.min(renewMs, silenceMs / 5);
}

/** Throws InvalidArgument for timings that contradict each other. */
export function checkTimings({
  leaseMs,
  renewMs,
  marginMs,
  silenceMs,
  moveTimeoutMs,
  hungMs,
  hangLimitMs,
}: Timings): void {
  const require = (holds: boolean, rule: string): void => {
    if (holds) return;
    const given = `lease ${leaseMs} ms, renewal ${renewMs} ms, margin ${marginMs} ms`;
    throw new HandoverError("InvalidArgument", `${rule} (${given})`);
  };
  require(renewMs > 0 && moveTimeoutMs > 0, "the renewal interval and the move timeout must be above zero");
  require(silenceMs > 0, "the silence must be above zero");
  require(hangLimitMs >= hungMs, `the hang limit must be at least ${hungMs} ms`);
  require(marginMs >= leaseMs / 20, "the margin must be at least a twentieth of the lease, to cover clock drift");
  require(leaseMs - marginMs >= 3 * renewMs, "the lease less its margin must hold at least three renewals");
}

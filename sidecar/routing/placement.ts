import type { Random } from "../../common/clock.ts";
import { firstInLine } from "../../common/standing.ts";
import { type HostInfo, Kind, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostView } from "../fleet/directory.ts";

/**
 * Many hosts choose from the same stale loads. Each compares only a few candidates, or they would all pick the same
 * target.
 */
const hostsCompared = 4;

export function weightOf({ offering }: HostInfo): number {
  return offering !== undefined && offering.weight > 0 ? offering.weight : 1;
}

export function isUserSpot({ kind }: TypeInfo): boolean {
  return kind === Kind.SPOT_WIDE || kind === Kind.PER_ACTOR;
}

/** The hosts with the lowest rank. */
export function bestRanked(hosts: readonly HostView[], rankOf: (host: HostView) => number): HostView[] {
  const ranks = hosts.map(rankOf);
  const best = Math.min(...ranks);
  return hosts.filter((_, index) => ranks[index] === best);
}

export function leastLoaded(hosts: readonly HostView[], random: Random): HostView | undefined {
  const pool = [...hosts];
  const burden = (host: HostView): number => (host.load + 1) / weightOf(host.info);
  let best: HostView | undefined;
  for (let compared = 0; compared < hostsCompared && pool.length > 0; compared++) {
    const [host] = pool.splice(Math.floor(random() * pool.length), 1) as [HostView];
    if (best === undefined || burden(host) < burden(best)) best = host;
  }
  return best;
}

/** The hosts that may start an object of `type`. */
export function hostsFor<Host extends Pick<HostView, "info" | "types">>(type: string, hosts: Iterable<Host>): Host[] {
  const offering = [...hosts].filter(({ info, types }) => types.has(type) && !info.barredTypes.includes(type));
  return firstInLine(offering, ({ info }) => info);
}

/** For the share of new objects that a release on trial asks for, its hosts. Otherwise none. */
export function triersFor({ name, pinned }: TypeInfo, onTrial: readonly HostView[], random: Random): HostView[] {
  if (pinned || onTrial.length === 0) return [];
  const draw = random();
  return onTrial.filter(({ info, types }) => types.has(name) && draw < info.trialShare);
}

export function placeNew(
  candidates: readonly HostView[],
  isTroubled: (incarnation: string) => boolean,
  random: Random,
): HostView | undefined {
  const rankOf = ({ info }: HostView): number => (isTroubled(info.incarnation) ? 2 : info.departing ? 1 : 0);
  return leastLoaded(bestRanked(candidates, rankOf), random);
}

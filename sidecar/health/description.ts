import { problemReasons } from "../../common/problems.ts";
import { isOpen, releaseOf } from "../../common/standing.ts";
import {
  createDescribeFleetResponse,
  createRejection,
  createReleaseStatus,
} from "../../proto/gen/handover/admin/v1/admin_format.ts";
import type { DescribeFleetResponse, ReleaseStatus } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type HostReport, Verdict, type Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { type HostInfo, HostState, type Problem, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostView } from "../fleet/directory.ts";
import { findRelease, subjectOf } from "../releases/verdicts.ts";
import { hostsFor } from "../routing/placement.ts";
import { problem } from "./problem.ts";

/** What one host knows of its fleet. */
export interface FleetFacts {
  /** In the order of registration. */
  readonly hosts: readonly HostView[];
  readonly verdicts: Verdicts;
  /** By incarnation. */
  readonly reports: ReadonlyMap<string, HostReport>;
  readonly setAside: readonly string[];
  /** The types that have objects in the store and no host, as far as the verdicts know of them. */
  readonly strandedTypes: readonly string[];
  /** Why the store does not answer, in which case the rest is as the host last saw it. */
  readonly trouble: string | undefined;
}

export function describeFleet(facts: FleetFacts): DescribeFleetResponse {
  const { reports, setAside, trouble } = facts;
  const hosts = facts.hosts.filter(({ types }) => types.size > 0);
  const names = [...new Set(hosts.map(({ info }) => releaseOf(info)))];
  const releases = names.map((name) =>
    describeRelease(
      hosts.filter(({ info }) => releaseOf(info) === name),
      facts,
    ),
  );
  const found = [
    trouble === undefined ? [] : problem("StoreUnavailable", 1, `the store does not answer: ${trouble}`),
    unservedTypes(hosts, facts),
    hosts
      .filter(({ info }) => info.standing === Standing.REFUSED)
      .map(({ info }) =>
        problem(
          "ReleaseRefused",
          1,
          `${info.hostId}, of the release ${releaseOf(info)}, is refused: ${info.cause?.message}`,
        ),
      ),
    releases.flatMap(problemOfRelease),
    hosts
      .filter(({ info }) => info.state === HostState.HUNG)
      .map(({ info }) =>
        problem("HostHung", 1, `the app of ${info.hostId} does not answer, so its event loop is blocked`),
      ),
    setAside.map((key) => problem("SetAside", 1, `${key} has killed or blocked its host, and its calls fail for now`)),
    [...reports.values()].flatMap(({ problems }) => problems),
  ].flat();
  const problems = problemReasons.flatMap((reason) => {
    const alike = found.filter((each) => each.reason === reason);
    // Several callers may have met the same object, and every host has the same store.
    const isShared = reason === "Unreadable" || reason === "StoreFull";
    const count = alike.reduce((sum, each) => (isShared ? Math.max(sum, each.count) : sum + each.count), 0);
    return alike[0] === undefined ? [] : { ...alike[0], count };
  });
  const isFull = problems.some(({ reason }) => reason === "StoreFull");
  const store = trouble !== undefined ? "Unavailable" : isFull ? "Full" : "Available";
  const rejections = facts.verdicts.releases
    .filter(({ verdict }) => verdict === Verdict.REJECTED)
    .map(({ name, cause }) => createRejection({ release: name, reason: cause?.code, detail: cause?.message }));
  return createDescribeFleetResponse({ releases, store, problems, rejections });
}

/** For a sidecar that has no app, and so no way into the store. */
export function describeUnknownFleet(trouble: string | undefined): DescribeFleetResponse {
  if (trouble === undefined) return createDescribeFleetResponse({ store: "Unknown" });
  const problems = [problem("StoreUnavailable", 1, `the store does not answer: ${trouble}`)];
  return createDescribeFleetResponse({ store: "Unavailable", problems });
}

function describeRelease(hosts: readonly HostView[], { verdicts, reports }: FleetFacts): ReleaseStatus {
  const infos = hosts.map(({ info }) => info);
  const [first] = infos as [HostInfo];
  const release = findRelease(verdicts, subjectOf(first));
  const withStanding = (standing: Standing): HostInfo | undefined => infos.find((info) => info.standing === standing);
  const phaseAndCause = (): [string, HostInfo["cause"]] => {
    const [refused, tried] = [withStanding(Standing.REFUSED), withStanding(Standing.ON_TRIAL)];
    if (refused !== undefined && !infos.some(isOpen)) return ["Refused", refused.cause];
    if (release?.verdict === Verdict.REJECTED) return ["Rejected", release.cause];
    if (tried !== undefined) return [reports.get(tried.incarnation)?.holds ? "Held" : "OnTrial", tried.cause];
    return withStanding(Standing.UNSPECIFIED) ? ["Accepted", release?.cause] : ["NotReady", first.cause];
  };
  const [phase, cause] = phaseAndCause();
  return createReleaseStatus({
    appVersion: first.appVersion,
    revision: first.revision,
    phase,
    reason: cause?.code,
    detail: cause?.message,
    hosts: infos.map(({ hostId }) => hostId),
    servingHosts: infos.filter(isOpen).length,
    objects: hosts.reduce((sum, { reportedLoad }) => sum + reportedLoad, 0),
  });
}

function problemOfRelease(release: ReleaseStatus): Problem | [] {
  const { phase, reason, detail, hosts, servingHosts } = release;
  const name = releaseOf(release);
  const standsIn = servingHosts > 0 ? ", and serves only since no accepted release does" : "";
  return phase === "Rejected"
    ? problem("ReleaseRejected", hosts.length, `the release ${name} is rejected${standsIn}: ${reason}: ${detail}`)
    : [];
}

function unservedTypes(
  hosts: readonly HostView[],
  { strandedTypes, verdicts: { removedTypes } }: FleetFacts,
): Problem | [] {
  const known = new Set([...strandedTypes, ...hosts.flatMap((host) => [...host.types.keys()])]);
  const isServed = (type: string): boolean =>
    hostsFor(type, hosts).some(({ info }) => info.standing !== Standing.REFUSED) ||
    // A host that is being drained goes on running what it has.
    hosts.some(({ info, types: offered }) => offered.has(type) && info.state === HostState.RELOCATING);
  const unserved = [...known].filter((type) => !removedTypes.includes(type) && !isServed(type)).sort();
  if (hosts.length > 0 && unserved.length === 0) return [];
  return problem(
    "NoServingHost",
    1,
    unserved.length === 0 ? "no host serves any type" : `no host serves the type ${unserved.join(", ")}`,
  );
}

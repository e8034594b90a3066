import { toJson } from "@bufbuild/protobuf";
import { releaseOf } from "../../common/standing.ts";
import type { Problem } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type Rejection, type ReleaseStatus, ReleaseStatusSchema } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type FleetAdmin, promptly } from "./fleet.ts";
import type { HostRow } from "./survey.ts";
import { type CommandReport, quoted } from "./text.ts";

type ReleaseRow = Omit<ReleaseStatus, "$typeName">;

interface Description {
  readonly releases: readonly ReleaseRow[];
  readonly store: string;
  readonly problems: readonly Problem[];
  readonly rejections: readonly Rejection[];
}

/** The store is Unknown where the sidecar has no app, does not answer, or is too old to say. */
export async function describe(fleet: FleetAdmin): Promise<Description> {
  const {
    releases = [],
    store = "Unknown",
    problems = [],
    rejections = [],
  } = (await fleet.entry.admin.describeFleet({}, promptly).catch(() => undefined)) ?? {};
  return {
    releases: releases.map(
      (release) => toJson(ReleaseStatusSchema, release, { alwaysEmitImplicit: true }) as unknown as ReleaseRow,
    ),
    store,
    problems,
    rejections,
  };
}

export function describeRelease(release: ReleaseRow): string {
  const { phase, reason, hosts, objects } = release;
  const why = reason === "" || reason === phase ? "" : ` (${reason})`;
  return `${quoted(releaseOf(release))}: ${phase}${why}, hosts: ${hosts.length}, objects: ${objects}`;
}

export function problemsOfFleet(
  { store, problems, releases, rejections }: Description,
  hosts: readonly HostRow[],
): string[] {
  const lines = problems.map(({ reason, count, detail }) => `${reason}${count > 1 ? ` (${count})` : ""}: ${detail}`);
  // The fleet does not know of a host whose app is down.
  for (const { release, reason, detail } of rejections)
    if (hosts.some((host) => releaseOf(host) === release) && !releases.some((each) => releaseOf(each) === release))
      lines.push(`ReleaseRejected: the release ${release} is rejected: ${reason}: ${detail}`);
  const isUnserved = store === "Unknown" && hosts.every(({ types }) => types.length === 0);
  return isUnserved ? ["NoServingHost: no app has called serve()"] : lines;
}

export async function judge(fleet: FleetAdmin, release: string | undefined, accepts: boolean): Promise<CommandReport> {
  const { releases } = await fleet.entry.admin.judge({ release, accepts }, promptly);
  const verdict = accepts ? "Accepted" : "Rejected";
  return { json: { releases, verdict }, lines: releases.map((name) => `${quoted(name)} ${verdict.toLowerCase()}`) };
}

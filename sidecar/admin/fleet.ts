// The admin service's work on the fleet as a whole.
import { HandoverError, messageOf } from "../../common/error.ts";
import { releaseOf } from "../../common/standing.ts";
import type { DescribeFleetResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { describeFleet, type FleetFacts } from "../health/description.ts";
import { type Ruling, subjectOf, withRuling } from "../releases/verdicts.ts";

type StoredFacts = Pick<FleetFacts, "reports" | "setAside" | "strandedTypes" | "trouble">;

interface FleetNeeds {
  readonly session: StoreSession;
  readonly directory: HostDirectory;
}

/** `inTime` gives up on a store that does not answer. */
export async function describe(
  needs: FleetNeeds,
  inTime: (facts: Promise<StoredFacts>) => Promise<StoredFacts>,
): Promise<DescribeFleetResponse> {
  const { session, directory } = needs;
  const without = (trouble: string): StoredFacts => ({ reports: new Map(), setAside: [], strandedTypes: [], trouble });
  // Each question would otherwise leave calls behind, which are repeated for as long as the store is away.
  const stored =
    session.trouble === undefined
      ? await inTime(readFacts(needs)).catch((caught: unknown) => without(session.trouble ?? messageOf(caught)))
      : without(session.trouble);
  const hosts = directory.registered.flatMap((each) => directory.hosts.get(each) ?? []);
  return describeFleet({ ...stored, hosts, verdicts: directory.book.verdicts });
}

async function readFacts({ session, directory }: FleetNeeds): Promise<StoredFacts> {
  const [reports, setAside] = await Promise.all([
    directory.reports(),
    session.run((store, caller) => store.setAside(caller)),
    directory.refresh(),
  ]);
  const strandedTypes: string[] = [];
  for (const { name } of directory.book.verdicts.types) {
    if (directory.isOffered(name) || directory.isRemoved(name)) continue;
    if ((await session.run((store, caller) => store.list(caller, name, "", 1))).length > 0) strandedTypes.push(name);
  }
  return { reports, setAside: setAside.sort(), strandedTypes, trouble: undefined };
}

/** Accepts or rejects the releases that `wanted` names, and returns their names. */
export async function judge(directory: HostDirectory, wanted: string, accepts: boolean): Promise<string[]> {
  await directory.refresh();
  const hosts = [...directory.hosts.values()].filter(({ types }) => types.size > 0);
  const live = new Set(hosts.map(({ info }) => releaseOf(info)));
  const known = [...directory.book.verdicts.releases, ...hosts.map(({ info }) => subjectOf(info))];
  const picked = hosts.filter(({ info }) =>
    wanted === ""
      ? info.standing !== Standing.UNSPECIFIED
      : [releaseOf(info), info.appVersion, info.revision].includes(wanted),
  );
  const exact = known.some(({ name }) => name === wanted) ? [wanted] : [];
  const names =
    picked.length > 0 && !live.has(wanted) ? [...new Set(picked.map(({ info }) => releaseOf(info)))] : exact;
  const all = [...live].join(", ") || "none";
  if (names.length === 0) {
    const why =
      wanted === ""
        ? "every release that has hosts is accepted, so name one"
        : `there is no release ${JSON.stringify(wanted)}`;
    throw new HandoverError("NotFound", `${why}. The releases with hosts are: ${all}`);
  }
  if (names.length > 1)
    throw new HandoverError("InvalidArgument", `that could be any of ${names.join(", ")}. Name one of them`);
  const ruling: Ruling = { accepts, reason: "ByHand", detail: `somebody has ${accepts ? "promoted" : "rejected"} it` };
  const types = [...new Set(known.flatMap(({ name, types }) => (names.includes(name) ? types : [])))];
  await directory.book.change((verdicts) => withRuling(verdicts, { name: names[0] as string, types }, ruling));
  return names;
}

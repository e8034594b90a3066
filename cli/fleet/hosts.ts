import type { FleetAdmin } from "./fleet.ts";
import { describe, describeRelease, problemsOfFleet } from "./releases.ts";
import { type HostRow, type Survey, survey } from "./survey.ts";
import { quoted, type CommandReport, table } from "./text.ts";

export async function status(fleet: FleetAdmin): Promise<CommandReport> {
  const [found, description] = await Promise.all([survey(fleet), describe(fleet)]);
  const { hosts } = found;
  const total = (figure: keyof HostRow): number => hosts.reduce((sum, host) => sum + Number(host[figure] ?? 0), 0);
  const serving = hosts.filter(({ types }) => types.length > 0);
  const json = {
    fleet: fleet.entry.status.fleet,
    hosts: tally(hosts.map(({ state }) => state)),
    versions: tally(serving.map(({ appVersion }) => appVersion)),
    types: [...new Set(serving.flatMap(({ types }) => types))].sort(),
    objects: total("objects"),
    actors: total("actors"),
    spots: total("spots"),
    units: total("units"),
    pinnedUnits: total("pinnedUnits"),
    queuedMessages: total("queuedMessages"),
    releases: description.releases,
    store: description.store,
    problems: [...problemsOfFleet(description, hosts), ...problemsOf(found)],
  };
  const counted = (counts: Record<string, number>): string =>
    Object.entries(counts)
      .map(([name, count]) => `${quoted(name)}: ${count}`)
      .join(", ");
  const [first = "none", ...more] = json.problems;
  const lines = table([
    ["Fleet", quoted(json.fleet)],
    ["Hosts", counted(json.hosts)],
    ["Versions", counted(json.versions)],
    ...json.releases.map((release, index) => [index === 0 ? "Releases" : " ", describeRelease(release)]),
    ["Store", json.store],
    ["Types", json.types.join(", ")],
    ["Objects", `${json.objects} running (Actors: ${json.actors}, Spots: ${json.spots})`],
    ["Units", `${json.units} (pinned: ${json.pinnedUnits})`],
    ["Queued messages", json.queuedMessages],
    ["Problems", first],
    ...more.map((problem) => [" ", problem]),
  ]);
  return { json, lines };
}

export async function hosts(fleet: FleetAdmin): Promise<CommandReport> {
  const found = await survey(fleet);
  const rows = found.hosts.map((host) => [
    quoted(host.hostId),
    host.departing ? `${host.state},Departing` : host.state,
    quoted(host.appVersion),
    host.weight,
    host.objects,
    host.units,
    host.load,
    host.pinnedUnits,
    host.queuedMessages,
    host.node ?? host.address,
  ]);
  const where = fleet.pods.length > 0 ? "NODE" : "ADDRESS";
  const problems = problemsOf(found);
  return {
    json: { hosts: found.hosts },
    lines: table([
      ["HOST", "STATE", "VERSION", "WEIGHT", "OBJECTS", "UNITS", "LOAD", "PINNED", "QUEUED", where],
      ...rows,
    ]),
    note: problems.length > 1 ? `${problems[0]}. \`status\` lists the other problems.` : problems[0],
  };
}

function problemsOf({ hosts, problem }: Survey): string[] {
  const ofHosts = hosts.flatMap(({ hostId, problem }) => (problem ? `${quoted(hostId)}: ${problem}` : []));
  return problem === undefined ? ofHosts : [`The fleet's list of hosts is missing: ${problem.message}`, ...ofHosts];
}

function tally(names: readonly string[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const name of names.toSorted()) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(counts);
}

import pLimit from "p-limit";
import { type HandoverError, messageOf } from "../../common/error.ts";
import { Outcome, type StatusResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type HostInfo, HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { hangOf, hostStateName } from "../../sidecar/edge/host-state.ts";
import { weightOf } from "../../sidecar/routing/placement.ts";
import { type Destination, type FleetAdmin, promptly, type Registered, typesOf } from "./fleet.ts";

/** One host as it is now. A host that did not answer has only what the store has, and `problem`. */
export interface HostRow extends Destination, Partial<Pick<StatusResponse, Figure>> {
  readonly state: string;
  readonly appVersion: string;
  readonly revision: string;
  readonly node: string | undefined;
  readonly types: readonly string[];
  readonly weight: number;
  readonly departing: boolean;
  readonly objects: number;
  readonly problem: string | undefined;
}

type Figure = "units" | "actors" | "spots" | "pinnedUnits" | "queuedMessages" | "load" | "storeReachable";

export interface Survey {
  readonly hosts: readonly HostRow[];
  /** Why the store's list of hosts is missing, in which case the fleet may have hosts that are not listed here. */
  readonly problem: HandoverError | undefined;
}

/** Asking a host may cost a kubectl process. */
const hostsAtOnce = 6;

/** Asks every host, since the store's loads are as old as the latest renewals. */
export async function survey(fleet: FleetAdmin): Promise<Survey> {
  let problem: HandoverError | undefined;
  const registered = await fleet.hosts().catch((caught: HandoverError) => {
    problem = caught;
    return new Map<string, Registered>();
  });
  const entry = fleet.entry.status.host?.hostId ?? "";
  const ids = [...new Set([entry, ...registered.keys(), ...fleet.pods.map(({ name }) => name)])].sort();
  return { hosts: await pLimit(hostsAtOnce).map(ids, (id) => look(fleet, id, registered.get(id))), problem };
}

async function look(fleet: FleetAdmin, hostId: string, registered: Registered | undefined): Promise<HostRow> {
  let problem: string | undefined;
  const status = await fleet
    .withHost({ hostId, address: registered?.address ?? "" }, (admin) => admin.status({}, promptly))
    .catch((caught: unknown) => void (problem = messageOf(caught)));
  const info = status?.host ?? registered;
  const types = typesOf(info);
  const onlyCalls = registered !== undefined && typesOf(registered).length + types.length === 0;
  return {
    hostId,
    address: info?.address ?? "",
    state: status?.host === undefined ? "Unreachable" : onlyCalls ? "Caller" : stateOf(status.host),
    appVersion: info?.appVersion ?? "",
    revision: info?.revision ?? "",
    node: fleet.pods.find(({ name }) => name === hostId)?.node,
    types,
    weight: info === undefined ? 1 : weightOf(info),
    departing: info?.departing ?? false,
    objects: status === undefined ? (registered?.objects ?? 0) : status.actors + status.spots,
    units: status?.units,
    actors: status?.actors,
    spots: status?.spots,
    pinnedUnits: status?.pinnedUnits,
    queuedMessages: status?.queuedMessages,
    load: status && Math.round(status.load),
    storeReachable: status?.storeReachable,
    problem: status === undefined ? problem : problemOf(status),
  };
}

const standingNames: Readonly<Record<number, string>> = {
  [Standing.UNREADY]: "NotReady",
  [Standing.ON_TRIAL]: "OnTrial",
  [Standing.REJECTED]: "Rejected",
  [Standing.REFUSED]: "Refused",
};

function stateOf({ state, standing }: HostInfo): string {
  return (state === HostState.SERVING ? standingNames[standing] : undefined) ?? hostStateName(state);
}

function problemOf(status: StatusResponse): string | undefined {
  const { storeReachable, relocation, host, hungMs } = status;
  if (hungMs > 0) return hangOf(status);
  if (!storeReachable && typesOf(host).length > 0) return "it cannot reach the store. Check Redis";
  const isHeld = relocation?.outcome === Outcome.UNSPECIFIED && relocation.reason !== "";
  return isHeld ? `its drain waits on ${relocation.reason}: ${relocation.detail}` : undefined;
}

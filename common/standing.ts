import { type HostInfo, HostState, Standing } from "../proto/gen/handover/model/v1/model_pb.ts";

/** The name under which a fleet remembers its verdict on a host's code. */
export function releaseOf({
  appVersion,
  revision,
}: {
  readonly appVersion: string;
  readonly revision?: string;
}): string {
  return !revision || revision === appVersion ? appVersion : `${appVersion}@${revision}`;
}

/** Whether nothing about its release or its readiness speaks against giving a host objects. */
export function isInGoodStanding({ standing }: Pick<HostInfo, "standing">): boolean {
  return standing === Standing.UNSPECIFIED || standing === Standing.STAND_IN;
}

/** Whether a host is a target for any move. */
export function isOpen(info: HostInfo): boolean {
  return info.state === HostState.SERVING && isInGoodStanding(info);
}

/** The hosts that come first for new work. A terminating or unready host gets some only while no other host can. */
export function firstInLine<Host>(hosts: readonly Host[], infoOf: (host: Host) => HostInfo): Host[] {
  const places = hosts.map((host) => placeInLine(infoOf(host)));
  const first = Math.min(...places);
  return hosts.filter((_, index) => places[index] === first && first < Infinity);
}

function placeInLine(info: HostInfo): number {
  const { state, standing, departing } = info;
  if (isOpen(info)) return standing === Standing.STAND_IN ? 1 : 0;
  if (state === HostState.RELOCATING && departing && isInGoodStanding(info)) return 2;
  if (state !== HostState.SERVING) return Infinity;
  return standing === Standing.UNREADY || standing === Standing.ON_TRIAL ? 3 : 4;
}

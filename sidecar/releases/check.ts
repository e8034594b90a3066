import { canRead, whyLeftoverUnreadable, whyUnreadable } from "../../common/compatibility.ts";
import type { HostReport, Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostView } from "../fleet/directory.ts";

/**
 * By type, why a host cannot read what the accepted hosts write or, where there are none, what the last of them wrote.
 * `reports` are by incarnation.
 */
export function unreadableTypes(
  offered: readonly TypeInfo[],
  accepted: readonly HostView[],
  reports: ReadonlyMap<string, HostReport>,
  verdicts: Verdicts,
): Map<string, string> {
  const found = new Map<string, string>();
  for (const reader of offered) {
    const live = accepted.flatMap(({ info, types }) => {
      const writer = types.get(reader.name);
      const inUse = reports.get(info.incarnation)?.classes.find(({ type }) => type === reader.name)?.classes ?? [];
      return writer === undefined ? [] : { writer, inUse };
    });
    const last = verdicts.types.filter(({ name }) => name === reader.name).map((writer) => ({ writer, inUse: [] }));
    const earlier = verdicts.earlierTypes.filter(({ name }) => name === reader.name);
    const why = (live.length > 0 ? live : last)
      .map(
        ({ writer, inUse }) =>
          whyUnreadable(reader, writer, inUse) ??
          earlier.map((each) => whyLeftoverUnreadable(reader, writer, each)).find(Boolean),
      )
      .find(Boolean);
    if (why !== undefined) found.set(reader.name, why);
  }
  return found;
}

/** A type whose objects could not go back to the accepted hosts, if there is one. */
export function oneWayType(offered: readonly TypeInfo[], accepted: readonly HostView[]): TypeInfo | undefined {
  return offered.find((writer) => {
    const readers = accepted.flatMap(({ types }) => types.get(writer.name) ?? []);
    return readers.length > 0 && !readers.some((reader) => canRead(reader, writer));
  });
}

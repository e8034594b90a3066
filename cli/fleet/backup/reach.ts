import { setTimeout as sleep } from "node:timers/promises";
import { HandoverError } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import { type BackupCalls, storePatienceMs } from "../../../sidecar/backup/calls.ts";
import type { AdminClient } from "../../admin-client.ts";
import { type ConnectionFlags, promptly, withFleet } from "../fleet.ts";
import { type Reach, slowBytesPerMs } from "./alter.ts";

const patiently = { timeoutMs: storePatienceMs + promptly.timeoutMs };
const atLength = { timeoutMs: patiently.timeoutMs + Math.ceil(limits.stateBytes / slowBytesPerMs) };

/** Keeps each host's connection until the end, since under Kubernetes each is a `kubectl port-forward`. */
export function withReach<Result>(
  flags: ConnectionFlags,
  use: (reach: Reach, fleetName: string) => Promise<Result>,
): Promise<Result> {
  return withFleet(flags, async (fleet) => {
    const hosts = new Map<string, BackupCalls>();
    let end!: () => void;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const closings: Promise<unknown>[] = [];
    const hostOf = async (incarnation: string): Promise<BackupCalls> => {
      const known = hosts.get(incarnation);
      if (known !== undefined) return known;
      const host = [...(await fleet.hosts()).values()].find((each) => each.incarnation === incarnation);
      if (host === undefined) throw new HandoverError("SidecarUnavailable", "their host has ended");
      const connected = new Promise<AdminClient>((resolve, reject) => {
        const lend = (admin: AdminClient): Promise<void> => {
          resolve(admin);
          return ended;
        };
        closings.push(fleet.withHost(host, lend).catch(reject));
      });
      const calls = withDeadlines(await connected);
      hosts.set(incarnation, calls);
      return calls;
    };
    const reach = { entry: withDeadlines(fleet.entry.admin), hostOf, now: () => performance.now(), sleep };
    try {
      return await use(reach, fleet.entry.status.fleet);
    } finally {
      end();
      await Promise.all(closings);
    }
  });
}

function withDeadlines(admin: AdminClient): BackupCalls {
  return {
    listStored: (request) => admin.listStored(request, patiently),
    exportUnits: (request) => admin.exportUnits(request, atLength),
    importUnits: (request) => admin.importUnits(request, atLength),
    rouse: (request) => admin.rouse(request, patiently),
    purge: (request) => admin.purge(request, patiently),
    purgeRemains: () => admin.purgeRemains({}, patiently),
    vacate: (request) => admin.vacate(request, promptly),
    endVacancy: (request) => admin.endVacancy(request, promptly),
  };
}

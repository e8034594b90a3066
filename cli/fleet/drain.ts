import { HandoverError } from "../../common/error.ts";
import { progressOf } from "../../operator/drain/operations.ts";
import type { DrainStatus, Progress } from "../../operator/drain/resource.ts";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type ConnectionFlags, type Fleet, hostNamed, promptly, withFleet } from "./fleet.ts";
import { createHostDrain, followHostDrain } from "./host-drain.ts";
import { Kubectl } from "./kubectl.ts";
import { ProgressBar } from "./progress-bar.ts";
import { quoted, type Report, table } from "./text.ts";

export interface DrainFlags extends ConnectionFlags {
  readonly node?: string;
  readonly selector?: string;
  readonly targetVersion?: string;
  readonly timeout: number;
  readonly maxConcurrent: number;
  readonly delete?: boolean;
}

interface Drained extends Pick<DrainStatus, "phase" | "reason" | "message"> {
  readonly hostDrain?: string;
  readonly hosts: readonly (Progress & { readonly hostId: string })[];
}

const phases: Readonly<Record<number, Progress["phase"]>> = {
  [Outcome.UNSPECIFIED]: "Relocating",
  [Outcome.RELOCATED]: "Relocated",
  [Outcome.BLOCKED]: "Blocked",
};

export async function drain(host: string | undefined, flags: DrainFlags): Promise<Report> {
  const bar = new ProgressBar(process.stderr);
  const draining =
    flags.address === undefined
      ? drainPods(host, flags, bar)
      : withFleet(flags, (fleet) => drainDirectly(fleet, host, flags, bar));
  return draining.finally(() => bar.end());
}

async function drainPods(pod: string | undefined, flags: DrainFlags, bar: ProgressBar): Promise<Report> {
  const kubectl = new Kubectl(flags);
  const created = await createHostDrain(kubectl, pod, flags);
  const { namespace, name } = created.metadata;
  const undo = `\`kubectl delete hostdrain ${name} -n ${namespace}\``;
  console.error(`Created the HostDrain ${name}. It goes on after Ctrl-C, and ${undo} cancels it.`);
  const { phase, reason, message, hosts } = await followHostDrain(kubectl, created, (status) =>
    bar.show(status.hosts, status.hosts.find(({ reason }) => reason !== undefined)?.reason),
  );
  const named = hosts.map((host) => ({ hostId: host.podName, ...host }));
  const note = `${undo} ${flags.delete ? "removes the record" : "puts emptied pods back into service"}.`;
  return { ...reportOf({ hostDrain: name, phase, reason, message, hosts: named }), note };
}

async function drainDirectly(
  fleet: Fleet,
  name: string | undefined,
  { targetVersion, timeout, ...flags }: DrainFlags,
  bar: ProgressBar,
): Promise<Report> {
  if ((flags.node ?? flags.selector ?? flags.delete) !== undefined) {
    throw new HandoverError("InvalidArgument", "--node, --selector and --delete need Kubernetes, and not --address");
  }
  const { hostId, address } = hostNamed(await fleet.hosts(), name ?? fleet.entry.status.host?.hostId ?? "");
  let progress!: Progress;
  await fleet.withHost({ hostId, address }, (admin) =>
    admin.relocate(
      { targetVersion, timeoutMs: timeout },
      (response) => {
        progress = progressOf(response, phases[response.outcome] ?? "Blocked");
        bar.show([progress], progress.reason);
      },
      { timeoutMs: timeout + promptly.timeoutMs },
    ),
  );
  const { reason = "Emptied", message = "The host is empty." } = progress;
  const isEmpty = progress.phase === "Relocated";
  const report = reportOf({
    phase: isEmpty ? "Completed" : "Blocked",
    reason,
    message,
    hosts: [{ hostId, ...progress }],
  });
  return { ...report, note: isEmpty ? `\`handover resume ${address}\` puts it back into service.` : undefined };
}

function reportOf(drained: Drained): Report {
  const { phase, reason, message, hosts } = drained;
  const rows = hosts.map(({ hostId, phase, moved, parked, left, pauseMs, reason }) => {
    return [quoted(hostId), phase, moved, parked, left, pauseMs && `${pauseMs.max} ms`, reason];
  });
  const heads = ["HOST", "PHASE", "MOVED", "PARKED", "LEFT", "LONGEST PAUSE", "REASON"];
  return {
    json: drained,
    lines: [...table([heads, ...rows]), `${phase}: ${reason}: ${message}`],
    failed: phase !== "Completed",
  };
}

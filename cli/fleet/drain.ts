import { HandoverError } from "../../common/error.ts";
import { progressOf } from "../../operator/drain/operations.ts";
import type { DrainStatus, HostProgress } from "../../operator/drain/resource.ts";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type FleetAdmin, hostNamed, promptly, withFleet } from "./fleet.ts";
import { createHostDrain, type DrainFlags, followHostDrain } from "./host-drain.ts";
import { Kubectl } from "./kubectl.ts";
import { ProgressBar } from "./progress-bar.ts";
import { quoted, type CommandReport, table } from "./text.ts";

interface Drained extends Pick<DrainStatus, "phase" | "reason" | "message"> {
  readonly hostDrain?: string;
  readonly hosts: readonly (HostProgress & { readonly hostId: string })[];
}

const phases: Readonly<Record<number, HostProgress["phase"]>> = {
  [Outcome.UNSPECIFIED]: "Relocating",
  [Outcome.RELOCATED]: "Relocated",
  [Outcome.BLOCKED]: "Blocked",
};

export async function drain(host: string | undefined, flags: DrainFlags): Promise<CommandReport> {
  const bar = new ProgressBar(process.stderr);
  const draining =
    flags.address === undefined
      ? drainPods(host, flags, bar)
      : withFleet(flags, (fleet) => drainDirectly(fleet, host, flags, bar));
  return draining.finally(() => bar.end());
}

async function drainPods(pod: string | undefined, flags: DrainFlags, bar: ProgressBar): Promise<CommandReport> {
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
  fleet: FleetAdmin,
  name: string | undefined,
  { targetVersion, timeout, ...flags }: DrainFlags,
  bar: ProgressBar,
): Promise<CommandReport> {
  if ((flags.node ?? flags.selector ?? flags.delete) !== undefined) {
    throw new HandoverError("InvalidArgument", "--node, --selector and --delete need Kubernetes, and not --address");
  }
  const { hostId, address } = hostNamed(await fleet.hosts(), name ?? fleet.entry.status.host?.hostId ?? "");
  let progress!: HostProgress;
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

function reportOf(drained: Drained): CommandReport {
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

import { Outcome } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { type HostInfo, HostState as WireState } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { HostState, HostStatus, HostSummary, Relocation, Shutdown } from "./api/host.ts";
import { CallSource } from "./core/call-source.ts";
import type { Catalogue } from "./core/catalogue.ts";
import { ignore } from "./link/calls.ts";
import { checkedMs } from "./link/payload.ts";
import type { Uplink } from "./link/uplink.ts";

const stateNames = new Map<WireState | undefined, HostState>([
  [WireState.SERVING, "Serving"],
  [WireState.RELOCATING, "Relocating"],
  [WireState.RELOCATED, "Relocated"],
  [WireState.DRAINING, "Draining"],
  [WireState.STOPPED, "Stopped"],
]);

/** What `serve` and `connect` return. */
export class HostHandle extends CallSource {
  readonly uplink: Uplink;
  readonly catalogue: Catalogue;
  readonly stopped: Promise<void>;

  constructor(uplink: Uplink, catalogue: Catalogue, stopped: Promise<void>) {
    super();
    this.uplink = uplink;
    this.catalogue = catalogue;
    this.stopped = stopped;
  }

  get appVersion(): string {
    return this.uplink.link.welcome?.appVersion ?? "";
  }

  get state(): HostState {
    return stateNames.get(this.uplink.hostState) ?? "Preparing";
  }

  async hosts(): Promise<HostSummary[]> {
    const { hosts } = await this.uplink.control.ask({ case: "listHosts", value: {} });
    return hosts.map(({ host }) => summaryOf(host));
  }

  async status(): Promise<HostStatus> {
    const status = await this.uplink.control.ask({ case: "status", value: {} });
    const { actors, spots, pinnedUnits, queuedMessages, storeReachable } = status;
    return { ...summaryOf(status.host), actors, spots, pinnedUnits, queuedMessages, storeReachable };
  }

  async relocate(options: { targetVersion?: string; timeoutMs?: number } = {}): Promise<Relocation> {
    const value = { targetVersion: options.targetVersion, timeoutMs: checkedMs("timeoutMs", options.timeoutMs) };
    const { outcome, reason, detail, moved, remaining } = await this.uplink.control.ask(
      { case: "relocate", value },
      value.timeoutMs,
    );
    return { outcome: outcome === Outcome.RELOCATED ? "Relocated" : "Blocked", reason, detail, moved, remaining };
  }

  async shutdown(options: { timeoutMs?: number } = {}): Promise<Shutdown> {
    const value = { timeoutMs: checkedMs("timeoutMs", options.timeoutMs) };
    const { forced, parked, abandoned } = await this.uplink.control.ask({ case: "shutdown", value }, value.timeoutMs);
    return { outcome: forced ? "ForceStopped" : "Stopped", parked, abandoned };
  }

  async resume(): Promise<void> {
    await this.uplink.control.ask({ case: "resume", value: {} });
  }

  async close(): Promise<void> {
    const { calls, link } = this.uplink;
    await calls.settled();
    // Without a sidecar there is nothing left to park.
    if (this.catalogue.types.size > 0) await this.shutdown().catch(ignore);
    link.flush();
    link.end("closed by the app");
    await this.stopped;
  }
}

function summaryOf(host: HostInfo | undefined): HostSummary {
  return {
    hostId: host?.hostId ?? "",
    appVersion: host?.appVersion ?? "",
    state: stateNames.get(host?.state) ?? "Preparing",
  };
}

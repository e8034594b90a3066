import { Outcome } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { type Call, type HostInfo, HostState as WireState } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { HostState, HostStatus, HostSummary, Relocation, Shutdown } from "./api/host.ts";
import type { Codec } from "./codec/index.ts";
import { CallSource } from "./core/call-source.ts";
import type { Catalogue } from "./core/catalogue.ts";
import { ignore } from "./link/calls.ts";
import { Courier } from "./link/courier.ts";
import { checkedMs } from "./link/payload.ts";
import type { Uplink } from "./link/uplink.ts";

/** How long `close` waits for the turns of sends that have been accepted. Until then it can repeat them after a crash. */
const receiptsMs = 2_000;

const stateNames = new Map<WireState | undefined, HostState>([
  [WireState.SERVING, "Serving"],
  [WireState.RELOCATING, "Relocating"],
  [WireState.RELOCATED, "Relocated"],
  [WireState.DRAINING, "Draining"],
  [WireState.STOPPED, "Stopped"],
  [WireState.HUNG, "Hung"],
]);

/** What `serve` and `connect` return. */
export class HostHandle extends CallSource {
  readonly uplink: Uplink;
  readonly catalogue: Catalogue;
  readonly stopped: Promise<void>;
  #courier: Courier | undefined;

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

  start(call: Call, codec: Codec, signal?: AbortSignal): Promise<unknown> {
    const courier = call.wantsReply ? this.#courier : (this.#courier ??= new Courier(this.uplink));
    return courier?.takes(call) ? courier.start(call, codec, signal) : this.uplink.calls.start(call, codec, signal);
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
    await Promise.all([calls.settled(), this.#courier?.finish(receiptsMs)]);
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

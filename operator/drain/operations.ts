import { HandoverError, messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { Mode, Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { timeLeftMs, type HostPod } from "../fleet/host-pod.ts";
import { quickly, type Sidecars } from "../fleet/sidecars.ts";
import { pause } from "../waiting.ts";
import { nothingYet, type HostProgress } from "./resource.ts";

export interface OperationsOptions {
  readonly sidecars: Pick<Sidecars, "of">;
  readonly log: Log;
  readonly signal: AbortSignal;
  /** The latest that is known of a pod. */
  readonly host: (uid: string) => HostPod | undefined;
  /** As in `HostContext`. */
  readonly collect: (host: HostPod) => Promise<void>;
  readonly onProgress: (uid: string, final: boolean) => void;
}

export interface RelocationOrder {
  readonly attempt: string;
  /** An earlier leader may have sent this order already. */
  readonly begun: boolean;
  readonly targetVersion: string | undefined;
  readonly excludedHosts: string[];
  readonly deadlineMs: number;
}

interface Operation {
  readonly uid: string;
  readonly cancel: AbortController;
  progress: HostProgress;
}

const retryMs = 250;
/** How long past its own deadline a sidecar may take to say how an operation ended. */
const answerMs = 5_000;

/** The long-running calls to sidecars. Each is safe to repeat, so nothing here has to outlive the leader. */
export class Operations {
  readonly #options: OperationsOptions;
  readonly #relocations = new Map<string, Operation & { readonly attempt: string }>();
  readonly #terminations = new Map<string, Operation & { readonly deadlineMs: number }>();

  constructor(options: OperationsOptions) {
    this.#options = options;
  }

  relocation(uid: string, attempt: string): HostProgress | undefined {
    const operation = this.#relocations.get(uid);
    return operation?.attempt === attempt ? operation.progress : undefined;
  }

  termination(uid: string): HostProgress | undefined {
    return this.#terminations.get(uid)?.progress;
  }

  ensureRelocation({ uid }: HostPod, order: RelocationOrder): void {
    if (this.relocation(uid, order.attempt)) return;
    this.dropRelocation(uid);
    const progress: HostProgress = { phase: "Relocating", ...nothingYet };
    const operation = { uid, attempt: order.attempt, cancel: new AbortController(), progress };
    this.#relocations.set(uid, operation);
    void this.#relocate(operation, order);
  }

  /** Shows beside an emptied host why its pod is still there. */
  noteEvictionRefused(uid: string, attempt: string, message: string): void {
    const progress: HostProgress = { phase: "Relocated", ...nothingYet, reason: "EvictionRefused", message };
    this.#relocations.set(uid, { uid, attempt, cancel: new AbortController(), progress });
    this.#options.onProgress(uid, true);
  }

  /** Does nothing for a pod that is not being deleted. A second deletion may bring the deadline forward. */
  ensureTermination({ uid, deletion }: HostPod): void {
    const known = this.#terminations.get(uid);
    if (!deletion || (known && (known.progress.phase !== "Terminating" || known.deadlineMs <= deletion.deadlineMs)))
      return;
    known?.cancel.abort();
    this.dropRelocation(uid);
    const progress: HostProgress = known?.progress ?? { phase: "Terminating", ...nothingYet };
    const operation = { uid, deadlineMs: deletion.deadlineMs, cancel: new AbortController(), progress };
    this.#terminations.set(uid, operation);
    void this.#terminate(operation, Date.now() + timeLeftMs(deletion, Date.now()));
  }

  /** Stops following the relocation. The sidecar goes on relocating until it is resumed. */
  dropRelocation(uid: string): void {
    this.#relocations.get(uid)?.cancel.abort();
    this.#relocations.delete(uid);
  }

  forget(uid: string): void {
    this.dropRelocation(uid);
    this.#terminations.get(uid)?.cancel.abort();
    this.#terminations.delete(uid);
  }

  async #relocate(operation: Operation, order: RelocationOrder): Promise<void> {
    const { begun, targetVersion, excludedHosts, deadlineMs } = order;
    const mode = targetVersion === undefined ? Mode.PLANNED_MAINTENANCE : Mode.ROLLING_UPDATE;
    const failure = await this.#persist(operation, deadlineMs, async (host, timeoutMs, signal) => {
      const each = (report: RelocateResponse): void => {
        const outcome = report.outcome === Outcome.RELOCATED ? "Relocated" : "Blocked";
        this.#report(operation, progressOf(report, report.outcome === Outcome.UNSPECIFIED ? "Relocating" : outcome));
      };
      const admin = this.#options.sidecars.of(host);
      // Asked again, a host that was emptied between two leaders would answer that nothing moved.
      const status = begun ? await admin.status({}, quickly) : undefined;
      if (status?.host?.state === HostState.RELOCATED && status.relocation) return each(status.relocation);
      await admin.relocate({ mode, targetVersion, excludedHosts, timeoutMs }, each, {
        timeoutMs: timeoutMs + answerMs,
        signal,
      });
    });
    if (failure === undefined) return;
    const message = `The sidecar did not take the request: ${failure}`;
    this.#report(operation, { ...operation.progress, phase: "Blocked", reason: "RuntimeNotReady", message });
  }

  async #terminate(operation: Operation, deadlineMs: number): Promise<void> {
    let emptied = false;
    let stranded: Pick<HostProgress, "reason" | "message"> = {};
    const failure = await this.#persist(operation, deadlineMs, async (host, timeoutMs, signal) => {
      const admin = this.#options.sidecars.of(host);
      const each = (report: RelocateResponse): void => {
        emptied = report.outcome === Outcome.RELOCATED;
        if (report.unwakeable) stranded = { reason: "Unreadable", message: report.unwakeable.detail };
        this.#report(operation, progressOf(report, "Terminating"));
      };
      const options = { timeoutMs: timeoutMs + answerMs, signal };
      await admin.relocate({ mode: Mode.TERMINATION, timeoutMs }, each, options);
      // The sidecar stays until it has been shut down, so this is the last chance.
      await this.#options.collect(host);
      const stop = await admin.shutdown({ timeoutMs: Math.max(1, deadlineMs - Date.now()) }, options);
      const { reason, message, ...figures } = operation.progress;
      const parked = Math.max(figures.parked, stop.parked);
      if (stop.abandoned === 0)
        return this.#report(operation, { ...figures, ...stranded, parked, left: 0, phase: "Terminated" });
      const why = [`The grace period ended before ${stop.abandoned} units could leave.`, reason, message];
      const forced = { phase: "Blocked", reason: "ForceStopped", message: why.filter(Boolean).join(" ") } as const;
      this.#report(operation, { ...figures, parked, left: stop.abandoned, ...forced });
    });
    if (failure === undefined) return;
    const { reason: _reason, message: _message, ...figures } = operation.progress;
    this.#report(operation, { ...figures, ...stranded, phase: emptied ? "Terminated" : "Gone" });
  }

  /** Repeats `call` until it works. Returns the last error if the deadline or the pod's end came first. */
  async #persist(
    operation: Operation,
    deadlineMs: number,
    call: (host: HostPod, timeoutMs: number, signal: AbortSignal) => Promise<void>,
  ): Promise<string | undefined> {
    const signal = AbortSignal.any([operation.cancel.signal, this.#options.signal]);
    while (!signal.aborted) {
      const host = this.#options.host(operation.uid);
      if (!host || host.ended) return "the pod has ended";
      try {
        await call(host, Math.max(1_000, Math.round(deadlineMs - Date.now())), signal);
        break;
      } catch (error) {
        if (signal.aborted) break;
        const fields = { pod: host.name, fleet: host.fleet, error: messageOf(error) };
        this.#options.log.debug(fields, "a call to a sidecar failed");
        const refused = error instanceof HandoverError && error.code === "InvalidArgument";
        if (refused || host.gone || Date.now() >= deadlineMs) return messageOf(error);
        await pause(retryMs, signal);
      }
    }
    return undefined;
  }

  #report(operation: Operation, progress: HostProgress): void {
    const final = progress.phase !== operation.progress.phase;
    operation.progress = progress;
    this.#options.onProgress(operation.uid, final);
  }
}

export function progressOf(report: RelocateResponse, phase: HostProgress["phase"]): HostProgress {
  const { moved, parked, remaining, pauseP50Ms, pauseP99Ms, pauseMaxMs } = report;
  const pauseMs = { p50: Math.ceil(pauseP50Ms), p99: Math.ceil(pauseP99Ms), max: Math.ceil(pauseMaxMs) };
  const explained = report.outcome !== Outcome.RELOCATED;
  return {
    phase,
    moved,
    parked,
    left: remaining,
    elapsedMs: Math.ceil(report.elapsedMs),
    ...(moved > 0 && { pauseMs, targets: report.targets }),
    ...(explained && report.reason && { reason: report.reason, message: report.detail }),
  };
}

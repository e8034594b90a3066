import { Outcome, type RelocateResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { HostState } from "../proto/gen/handover/model/v1/model_pb.ts";
import { hostStateName } from "../sidecar/edge/host-state.ts";
import { type AdminClient, answerMs, connectAdmin } from "./admin-client.ts";
import { printable } from "./printable.ts";

/** Prints progress and the outcome. Resolves with whether the outcome is Relocated. */
export function relocate(address: string, targetVersion: string | undefined, timeoutMs: number): Promise<boolean> {
  return withAdmin(address, async (admin) => {
    let outcome: Outcome = Outcome.UNSPECIFIED;
    let printed = "";
    const print = (progress: RelocateResponse): void => {
      outcome = progress.outcome;
      const line = printable(describeRelocation(progress));
      if (line !== printed) console.log(line);
      printed = line;
    };
    await admin.relocate({ targetVersion, timeoutMs }, print, { timeoutMs: timeoutMs + answerMs });
    return (outcome as Outcome) === Outcome.RELOCATED;
  });
}

/** Prints the outcome. Resolves with whether the outcome is Stopped. */
export function shutdown(address: string, timeoutMs: number): Promise<boolean> {
  return withAdmin(address, async (admin) => {
    const { forced, parked, abandoned } = await admin.shutdown({ timeoutMs }, { timeoutMs: timeoutMs + answerMs });
    console.log(
      forced ? `ForceStopped: ${parked} parked, ${abandoned} left to their checkpoints` : `Stopped: ${parked} parked`,
    );
    return !forced;
  });
}

/** Prints the host's state. Resolves with whether the state is Serving. */
export function resume(address: string): Promise<boolean> {
  return withAdmin(address, async (admin) => {
    const { state } = await admin.resume({}, { timeoutMs: answerMs });
    console.log(hostStateName(state));
    return state === HostState.SERVING;
  });
}

function describeRelocation(progress: RelocateResponse): string {
  const { outcome, reason, detail, moved, parked, remaining } = progress;
  const counts = `${moved} moved, ${parked > 0 ? `${parked} parked, ` : ""}${remaining} left`;
  const cause = detail === "" ? reason : `${reason}: ${detail}`;
  if (outcome === Outcome.BLOCKED) return `Blocked: ${cause} (${counts})`;
  if (outcome !== Outcome.RELOCATED) return `Relocating: ${counts}${reason === "" ? "" : `; waiting on ${cause}`}`;
  const [elapsed, p50, p99, max] = [progress.elapsedMs, progress.pauseP50Ms, progress.pauseP99Ms, progress.pauseMaxMs] //
    .map((ms) => `${Math.round(ms)} ms`);
  return `Relocated: ${counts}, in ${elapsed}${moved === 0 ? "" : `; pause p50 ${p50}, p99 ${p99}, max ${max}`}`;
}

async function withAdmin(address: string, use: (admin: AdminClient) => Promise<boolean>): Promise<boolean> {
  const { admin } = await connectAdmin(address);
  return use(admin).finally(() => admin.close());
}

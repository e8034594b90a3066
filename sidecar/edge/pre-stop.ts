import { setTimeout } from "node:timers/promises";
import type { Sidecar } from "../sidecar.ts";

/** An app with a preStop hook of its own never calls the sidecar's, so the wait for that call is short. */
const preStopMs = 1_000;

/** What the kubelet's preStop hook does. */
export function preStop(core: Sidecar): Promise<void> {
  core.isAppBeingKilled = true;
  return core.terminate();
}

/**
 * The operator can empty a terminating pod before the kubelet has called the hook, and only that call tells the app
 * that it is to exit. Waits for the call, and resolves with what is left of `timeoutMs`.
 */
export async function awaitPreStop(core: Sidecar, timeoutMs: number): Promise<number> {
  const { clock } = core.environment;
  const startedAtMs = clock.now();
  const waitedMs = (): number => Math.floor(clock.now() - startedAtMs);
  const isAwaited = (): boolean => core.serving?.parts.profile.isTerminating === true && !core.isAppBeingKilled;
  while (isAwaited() && waitedMs() < Math.min(preStopMs, timeoutMs / 2)) await setTimeout(5);
  return timeoutMs === 0 ? 0 : Math.max(1, timeoutMs - waitedMs());
}

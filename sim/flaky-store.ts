import type { Store } from "../sidecar/store/store.ts";
import type { Faults } from "./faults.ts";
import type { Oracle } from "./oracle.ts";
import type { Process } from "./timeline.ts";
import { type Pod, type StoreMethod, storeTimeoutMs, type World } from "./world.ts";

/** The store as one sidecar reaches it: over a network that delays, loses and reorders. */
export function flakyStore(
  world: World & { readonly oracle: Oracle; readonly faults: Faults },
  pod: Pod,
  process: Process,
): Store {
  const { timeline, dice, store } = world;
  const call = (method: StoreMethod, parameters: unknown[]): Promise<unknown> =>
    new Promise((resolve, reject) => {
      const mishap = world.faults.onStoreCall(pod, method);
      const blockedMs = Math.max(world.storeDownUntilMs, pod.storeCutUntilMs) - timeline.nowMs;
      const giveUp = (afterMs: number): void =>
        void timeline.after(afterMs, () => reject(new Error(`${method} timed out`)), process);
      if (mishap === "lost-request" || (blockedMs > 0 && !world.storeHangs))
        return giveUp(dice.scale(1, storeTimeoutMs));
      const delayMs =
        world.latencyMs() + Math.max(blockedMs, mishap === "late" ? storeTimeoutMs + dice.scale(1, 1_000) : 0);
      const isAnswered = mishap === undefined && delayMs < storeTimeoutMs;
      if (!isAnswered) giveUp(mishap === "lost-reply" ? dice.scale(1, storeTimeoutMs) : storeTimeoutMs);
      timeline.after(delayMs, () => {
        const verify = world.oracle.beforeStoreCall(method, parameters);
        const answer = (store[method] as (...all: unknown[]) => Promise<unknown>)(...parameters);
        answer.then(verify, () => {});
        if (isAnswered) timeline.after(world.latencyMs(), () => resolve(answer), process);
      });
    });
  const own: Partial<Store> = {
    onReconnect: (listener) => store.onReconnect(() => void timeline.after(dice.scale(1, 100), listener, process)),
  };
  return new Proxy(own, {
    get: (_, name: keyof Store) => own[name] ?? ((...parameters: unknown[]) => call(name as StoreMethod, parameters)),
  }) as Store;
}

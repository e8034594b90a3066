import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, type HeapSpaceInfo, setFlagsFromString } from "node:v8";

const MiB = 2 ** 20;
/** Both halves together. V8 by itself lets them grow to 128 MiB while objects arrive. */
const youngBytes = 16 * MiB;
/** The old generation may fill this with garbage. Near it and beyond, it grows by the least percentage. */
const oldBytes = 64 * MiB;
const growthPercent = { least: 20, most: 200 };

/**
 * The heap of a sidecar or a gateway is small, and many short-lived buffers pass through it. V8 would answer with a full
 * collection every few megabytes. Its triggers for incremental marking stay as they are: with a later one it often skips
 * the marking in steps, and stops the process for a whole tick.
 */
export function tuneCollector(): void {
  setFlagsFromString(`--heap-growing-percent=${growthPercent.most}`);
}

/**
 * Keeps a heap that holds many objects close to their size. V8 reads its size limits only when the process starts, but
 * its rates of growth at each collection, so those are what this sets.
 */
export function restrainHeap(): void {
  let current = "";
  new PerformanceObserver(() => {
    const flags = growthFlags(getHeapSpaceStatistics());
    if (flags !== current) setFlagsFromString((current = flags));
  }).observe({ type: "gc" });
}

export function growthFlags(
  spaces: readonly Pick<HeapSpaceInfo, "space_name" | "space_size" | "space_used_size">[],
): string {
  let young = 0;
  let old = 0;
  for (const { space_name: name, space_size: size, space_used_size: used } of spaces) {
    if (name === "new_space") young = size;
    else if (!name.startsWith("new_")) old += used;
  }
  // In steps of ten, so that the flags seldom change.
  const spare = 10 * Math.floor(10 * (oldBytes / old - 1));
  const percent = Math.min(growthPercent.most, Math.max(growthPercent.least, spare));
  return `--semi-space-growth-factor=${young < youngBytes ? 2 : 1} --heap-growing-percent=${percent}`;
}

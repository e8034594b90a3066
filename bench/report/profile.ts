import type { Profiler } from "node:inspector";
import { sum } from "../results.ts";

const functionsShown = 10;
/** Below this share of the time, a process only watched. */
const leastBusy = 0.05;

function nameOf({ callFrame: { functionName, url, lineNumber } }: Profiler.ProfileNode): string {
  const place =
    url === "" ? "" : ` ${url.replace(/^.*\/(node_modules|dist(?=\/(?!esm|cjs))|bench)\//, "")}:${lineNumber + 1}`;
  return `${functionName || "(anonymous)"}${place}`;
}

/** How busy a process was, and the functions in which it spent the most of its own time. */
export function summarise({ nodes }: Profiler.Profile): string {
  const hits = new Map<string, number>();
  for (const node of nodes) hits.set(nameOf(node), (hits.get(nameOf(node)) ?? 0) + (node.hitCount ?? 0));
  const all = sum([...hits.values()]);
  hits.delete("(idle)");
  const busy = sum([...hits.values()]);
  const top = busy < leastBusy * all ? [] : [...hits].sort((a, b) => b[1] - a[1]).slice(0, functionsShown);
  const lines = top.map(([name, count]) => `${((100 * count) / busy).toFixed(1).padStart(7)}%  ${name}`);
  return [`busy ${Math.round((100 * busy) / all)}% of the time`, ...lines].join("\n");
}

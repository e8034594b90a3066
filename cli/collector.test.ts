import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { growthFlags } from "./collector.ts";

const MiB = 2 ** 20;
const space = (name: string, mib: number) => ({ space_name: name, space_size: mib * MiB, space_used_size: mib * MiB });

test.each([
  { young: 2, old: 8, factor: 2, percent: 200 },
  { young: 16, old: 32, factor: 1, percent: 100 },
  { young: 32, old: 500, factor: 1, percent: 20 },
])(
  "a heap with $young MiB young and $old MiB old grows by $factor and $percent%",
  ({ young, old, factor, percent }) => {
    const spaces = [
      space("new_space", young),
      space("new_large_object_space", 9),
      space("old_space", old / 2),
      space("large_object_space", old / 2),
    ];
    expect(growthFlags(spaces)).toBe(`--semi-space-growth-factor=${factor} --heap-growing-percent=${percent}`);
  },
);

test("V8 heeds the flags, so the young generation stays small while objects pile up", () => {
  const program = `
    import { setImmediate } from "node:timers/promises";
    import { getHeapSpaceStatistics } from "node:v8";
    import { restrainHeap } from ${JSON.stringify(new URL("collector.ts", import.meta.url).href)};
    restrainHeap();
    const kept = [];
    let largest = 0;
    for (let round = 0; round < 300; round++) {
      kept.push(Array.from({ length: 5000 }, (_, index) => ({ round, index })));
      await setImmediate();
      largest = Math.max(largest, getHeapSpaceStatistics().find((each) => each.space_name === "new_space").space_size);
    }
    process.stdout.write(String(largest));`;
  const largest = Number(execFileSync(process.execPath, ["--input-type=module", "-e", program], { encoding: "utf8" }));
  expect(largest).toBeGreaterThan(0);
  expect(largest).toBeLessThanOrEqual(32 * MiB);
});

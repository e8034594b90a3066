import { create } from "@bufbuild/protobuf";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ApiMetrics } from "../gateway/api/metrics.ts";
import { answerProbes } from "../gateway/probes.ts";
import { createMetrics as operatorMetrics } from "../operator/metrics.ts";
import { StatusResponseSchema } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { createMetrics as sidecarMetrics } from "../sidecar/edge/metrics.ts";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map(([, name]) => name).sort();

const served = await Promise.all([
  sidecarMetrics().render(create(StatusResponseSchema)),
  operatorMetrics().registry.metrics(),
  new ApiMetrics(() => 0).registry.metrics(),
  new Promise((end) => {
    const gateway = { connectionCount: 0, closings: new Map(), seats: { largestSiteCount: 0 } };
    answerProbes(gateway, { size: 0, dropped: {} })({ url: "/metrics" }, { writeHead: () => ({ end }) });
  }),
]).then((pages) => pages.join("\n"));
const metrics = found(served, /^# TYPE (handover_\w+)/gm);

test("docs/metrics.md lists every metric of every part", () => {
  expect(found(read("docs/metrics.md"), /^\| `(handover_\w+)/gm)).toEqual(metrics);
});

test.each(["alerts.yaml", "dashboard.json"])("the chart's %s names only series that exist", (file) => {
  const histograms = found(served, /^# TYPE (handover_\w+) histogram/gm);
  const series = metrics.flatMap((name) =>
    histograms.includes(name) ? [`${name}_bucket`, `${name}_sum`, `${name}_count`] : name,
  );
  const named = found(read(`charts/handover/files/${file}`), /\b(handover_\w+)/g);
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter((name) => !series.includes(name))).toEqual([]);
});

import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { remedies } from "./drain/remedies.ts";
import { createMetrics } from "./metrics.ts";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
const all = (pattern, text) => Array.from(text.matchAll(pattern), (match) => match[1]);
const operations = read("docs/operations.md");
const alerts = read("charts/handover/files/alerts.yaml");
const own = createMetrics()
  .registry.getMetricsAsArray()
  .map(({ name }) => name)
  .filter((name) => name.startsWith("handover_"));

test("each reason and each alert has a runbook, and nothing else has", () => {
  const wanted = [...Object.keys(remedies), "NoMatchingHosts", ...all(/alert: (\w+)/g, alerts)];
  expect(new Set(all(/^### (\w+)$/gm, operations))).toEqual(new Set(wanted));
});

test("the operator's metrics are documented", () => {
  expect(new Set(all(/^\| `(handover_\w+)/gm, operations))).toEqual(new Set(own));
});

test("alerts and the dashboard use only metrics that exist", () => {
  const sidecars = all(/(?:gauge|seconds|counter|describe)\(\s*"(\w+)"/g, read("sidecar/edge/metrics.ts"));
  const used = all(/\b(handover_\w+?)(?:_bucket)?\b/g, alerts + read("charts/handover/files/dashboard.json"));
  expect([...own, ...sidecars.map((name) => `handover_${name}`)]).toEqual(expect.arrayContaining(used));
});

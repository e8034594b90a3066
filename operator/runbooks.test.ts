import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { remedies } from "./drain/remedies.ts";
import { fleetProblemReasons } from "./hostfleet/resource.ts";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url), "utf8");
const all = (pattern, text) => Array.from(text.matchAll(pattern), (match) => match[1]);
const operations = read("docs/operations.md");
const alerts = read("charts/handover/files/alerts.yaml");

test("each problem of a fleet has an alert, and a row in the HostFleet's page", () => {
  expect(all(/fleet_problems\{reason="(\w+)"/g, alerts)).toEqual(fleetProblemReasons);
  expect(all(/^\| \[`(\w+)`/gm, read("docs/hostfleet.md"))).toEqual(fleetProblemReasons);
});

test("each reason and each alert has a runbook, and nothing else has", () => {
  const wanted = [...Object.keys(remedies), "NoMatchingHosts", ...all(/alert: (\w+)/g, alerts)];
  expect(new Set(all(/^### (\w+)$/gm, operations))).toEqual(new Set(wanted));
});

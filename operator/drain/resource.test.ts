import { loadYaml } from "@kubernetes/client-node";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { drain, host } from "../fixtures/objects.ts";
import { progressOf } from "./operations.ts";
import { planDrain } from "./plan.ts";

// Without its kind, the client leaves the document as it is written.
const crd = loadYaml(
  readFileSync(new URL("../../crds/hostdrains.yaml", import.meta.url), "utf8").replace(/^kind: .*/m, ""),
);

/** The fields that a schema declares, or that a value has, in the same shape. A map's keys are data, and not fields. */
function declared({ properties, items }) {
  if (items) return declared(items);
  return Object.fromEntries(Object.entries(properties ?? {}).map(([name, field]) => [name, declared(field)]));
}
function written(value, schema) {
  if (Array.isArray(value)) return written(value[0], schema?.items);
  if (typeof value !== "object" || schema?.additionalProperties) return {};
  return Object.fromEntries(
    Object.entries(value).map(([name, field]) => [name, written(field, schema?.properties?.[name])]),
  );
}

// The API server drops a field that the CRD does not declare, with no error, and a new leader plans from the status.
test("a status has exactly the fields that the CRD declares", () => {
  const pod = host("a");
  const figures = { moved: 2, parked: 0, remaining: 1, pauseP50Ms: 1, pauseP99Ms: 2, pauseMaxMs: 3, elapsedMs: 4 };
  const report = {
    ...figures,
    targets: { b: 2 },
    outcome: Outcome.BLOCKED,
    reason: "DeadlineExceeded",
    detail: "late",
  };
  const view = { nowMs: 0, hosts: () => [pod], host: () => pod, relocation() {}, termination() {} };
  const applied = drain({ podName: "a" });
  const begun = { ...applied, status: planDrain(applied, view) };
  const status = planDrain(begun, { ...view, relocation: () => progressOf(report, "Blocked") });

  const schema = crd.spec.versions[0].schema.openAPIV3Schema.properties.status;
  expect(written(JSON.parse(JSON.stringify(status)), schema)).toEqual(declared(schema));
});

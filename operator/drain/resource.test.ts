import { expect, test } from "vitest";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { declared, schemaOf, written } from "../fixtures/crds.ts";
import { drain, host } from "../fixtures/objects.ts";
import { progressOf } from "./operations.ts";
import { planDrain } from "./plan.ts";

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

  const schema = schemaOf("hostdrains", "status");
  expect(written(JSON.parse(JSON.stringify(status)), schema)).toEqual(declared(schema));
});

import { expect, test } from "vitest";
import { drain, host } from "../fixtures/objects.ts";
import { KnownPods } from "./known-pods.ts";

test("a drain has no claim on a pod of another namespace, whatever is written in its status", () => {
  const pods = new Map([host("own"), host("abroad", { namespace: "other" })].map((pod) => [pod.uid, pod]));
  const status = { hosts: [...pods.keys()].map((podUID) => ({ podUID, phase: "Relocated" })) };
  const knownPods = new KnownPods({
    hosts: pods,
    drains: { all: () => [{ ...drain({ whenEmpty: "Delete" }), status }] },
  });
  expect([knownPods.claimsOn("own").length, knownPods.claimsOn("abroad").length]).toEqual([1, 0]);
});

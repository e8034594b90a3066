import { expect, test } from "vitest";
import { redisPodOf, warningsOn } from "./pods.ts";

const names = ["r-0", "r-1", "r-2"];
const on = (...nodes) =>
  nodes.map((nodeName, ordinal) =>
    redisPodOf({
      metadata: { name: names[ordinal] },
      spec: { nodeName },
      status: {
        conditions: [
          nodeName
            ? { type: "Ready", status: "True" }
            : { reason: "Unschedulable", message: "pod has unbound immediate PersistentVolumeClaims." },
        ],
      },
    }),
  );
const warning = (reason, message) => ({ reason, message: expect.stringMatching(message) });

test("names the node that cannot be drained", () => {
  expect(warningsOn(names, on("a", "b", "c"))).toEqual([]);
  expect(warningsOn(names, on("a", "b", "a"))).toEqual([warning("NodeNotDrainable", /^a has 2 of the 3/)]);
  expect(warningsOn(["r-0"], on("a"))).toEqual([warning("NodeNotDrainable", /^a .*only pod/)]);
});

test("names the pods that are away, and what one waits for", () => {
  expect(warningsOn(names, on("a", undefined))).toEqual([
    warning("RedisPodNotReady", /^r-1 .*unbound.*storageClassName/),
    warning("RedisPodNotReady", /^r-2 is not Ready, so no other pod of Redis can be evicted.$/),
  ]);
});

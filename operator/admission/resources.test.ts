import { expect, test } from "vitest";
import { resourcesFor } from "./resources.ts";

const settings = {
  resources: { requests: { cpu: "100m", memory: "128Mi" } },
  limitsWhereNeeded: { cpu: "500m", memory: "512Mi" },
};
const usual = settings.resources.requests;
const needed = settings.limitsWhereNeeded;
const guaranteed = { requests: { cpu: "1000m", memory: "1.5Gi" }, limits: { cpu: "1", memory: "1536Mi" } };

function resourcesIn(resources, own = {}, spec = {}) {
  const annotations = Object.fromEntries(
    Object.entries(own).map(([name, value]) => [`handover.dev/sidecar-${name}`, value]),
  );
  return resourcesFor(
    { metadata: { annotations }, spec: { containers: [{ name: "app", resources }], ...spec } },
    settings,
  );
}

test("the sidecar has a limit only where every other container has one", () => {
  expect(resourcesIn(undefined)).toEqual({ requests: usual });
  expect(resourcesIn({ limits: { memory: "1Gi" } })).toEqual({ requests: usual, limits: { memory: "512Mi" } });
  expect(resourcesIn({ requests: { cpu: "1m" }, limits: guaranteed.limits })).toEqual({
    requests: usual,
    limits: needed,
  });
  expect(resourcesIn(guaranteed, {}, { initContainers: [{ name: "setup" }] })).toEqual({ requests: usual });
});

test("a Guaranteed pod stays so, also with one annotation of a pair", () => {
  expect(resourcesIn(guaranteed)).toEqual({ requests: needed, limits: needed });
  const own = { cpu: "200m", memory: "2Gi" };
  expect(resourcesIn(guaranteed, { cpu: " 200m ", "memory-limit": "2Gi" })).toEqual({ requests: own, limits: own });
});

test("an annotation moves the other end of its pair only as far as it has to", () => {
  expect(resourcesIn({ limits: { memory: "1Gi" } }, { memory: "1.5Gi", "cpu-limit": "50m" })).toEqual({
    requests: { cpu: "50m", memory: "1.5Gi" },
    limits: { cpu: "50m", memory: "1.5Gi" },
  });
});

test.each([
  [{ memory: "1GB" }, 'handover.dev/sidecar-memory is "1GB"'],
  [{ cpu: "0" }, 'handover.dev/sidecar-cpu is "0"'],
  [{ cpu: "2", "cpu-limit": "1" }, "is above handover.dev/sidecar-cpu-limit"],
])("%j is refused", (own, cause) => {
  expect(() => resourcesIn(undefined, own)).toThrow(cause);
});

import type { V1Pod } from "@kubernetes/client-node";
import { expect, test } from "vitest";
import { Game, hostDrain, nameOf, workload } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";

test("a Guaranteed pod stays so under a quota on limits, and a copy of it for debugging starts alone", async () => {
  const game = await Game.open();
  const hard = { "limits.cpu": "4", "limits.memory": "4Gi" };
  await game.apply({ apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "limits" }, spec: { hard } });
  const small = workload({ replicas: 1, app: { resources: { limits: { cpu: "10m", memory: "256Mi" } } } });
  small.spec.template.metadata.annotations = { "handover.dev/sidecar-cpu": "20m" };
  await game.apply(small);
  const [name] = await game.settled(1);
  const { spec, status } = await game.get<V1Pod>(`pod ${name}`);
  expect(status.qosClass).toBe("Guaranteed");
  expect(spec.initContainers[0].resources.limits).toEqual({ cpu: "20m", memory: "1Gi" });

  const { image } = spec.containers[0];
  await game.run(`debug ${name} --copy-to copy --container app --image ${image} --profile restricted --attach=false`);
  const log = await until("the copy's app has connected", async () => {
    const said = await game.run("logs copy -c handover");
    return said.includes("an app has connected") && said;
  });
  expect(log).toContain("a fleet of its own");
  expect(await game.get("hostfleet arena")).toMatchObject({ status: { serving: "1/1", oldSidecars: { count: 0 } } });
});

test("a deleted HostDrain that a finalizer holds releases its pods, and emptied pods pass a budget", async () => {
  const game = await Game.open();
  await game.deploy({ replicas: 2 });
  const selector = { matchLabels: { app: "game" } };
  const pods = await game.pods();
  const held = hostDrain("held", { podName: nameOf(pods[0]) });
  held.metadata.finalizers = ["example.com/backup"];
  await game.apply(held);
  await game.drainStatus("held", ({ phase }) => phase === "Completed");
  await game.run(`wait pod/${nameOf(pods[0])} --for condition=Ready=false`);
  await game.run("delete hostdrain held --wait=false");
  await game.settled(2);
  await game.run("patch hostdrain held --type merge -p", '{"metadata":{"finalizers":null}}');

  const budget = { metadata: { name: "game" }, spec: { maxUnavailable: 0, selector } };
  await game.apply({ apiVersion: "policy/v1", kind: "PodDisruptionBudget", ...budget });
  await game.apply(hostDrain("both", { selector, maxConcurrent: 2, whenEmpty: "Delete" }));
  await game.drainStatus("both", ({ phase }) => phase === "Completed");
});

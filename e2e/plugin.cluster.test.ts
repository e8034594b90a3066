import { expect, test } from "vitest";
import { driver } from "./drivers/index.ts";
import { Game, nameOf, onlyDrainsMove, podSpec } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";
import { installPlugin } from "./fixtures/plugin.ts";

test("every command of kubectl handover", async () => {
  const [game] = await Promise.all([Game.open(), installPlugin()]);
  const apart = { topologyKey: "kubernetes.io/hostname", labelSelector: { matchLabels: { app: "game" } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [apart] } };
  await game.deploy({ replicas: 2, version: "v1", pod: { affinity }, settings: onlyDrainsMove });
  const pods = await game.pods();
  const [a, b] = pods.map(nameOf);
  await game.startLoad({ nodeName: pods[1].spec.nodeName });
  const run = (...args) => driver.run(["kubectl", "handover", "-n", game.namespace, ...args]);
  const json = async (...args) => JSON.parse(await run(...args, "-o", "json"));

  expect(await json("status")).toMatchObject({ hosts: { Serving: 2, Caller: 1 }, versions: { v1: 2 }, problems: [] });
  const [{ key }] = (await json("objects", "ledger-actor", "--host", a, "--limit", "1")).objects;
  expect(await run("move", key, "--to", `pod/${b}`)).toContain(`1 to ${b}`);
  expect(await json("inspect", key)).toMatchObject({ hostId: b, phase: "running" });

  const drained = await json("drain", a);
  expect(drained).toMatchObject({ phase: "Completed", hosts: [{ hostId: a, phase: "Relocated", left: 0 }] });
  expect(await run("hosts")).toMatch(new RegExp(`^${a} +Relocated\\S* +v1 +1 +0 `, "m"));
  await game.run(`delete hostdrain ${drained.hostDrain}`);
  await until("it is back in service", async () => new RegExp(`^${a} +Serving `, "m").test(await run("hosts")));
  const { plan, moves } = await json("rebalance");
  expect([plan, moves]).toMatchObject([[{ from: b, to: a }], [{ moved: plan[0].objects }]]);
  expect(await json("drain", "--node", pods[0].spec.nodeName, "--delete")).toMatchObject({
    phase: "Completed",
    hosts: [{ hostId: a, phase: "Terminated", moved: plan[0].objects, left: 0 }],
  });
  await game.settled(2, "game", [pods[0]]);
  await expect(run("drain", "-l", "app=game", "--timeout", "1s", "--max-concurrent", "2")).rejects.toThrow(
    /Blocked: TargetUnavailable: .*Add a Ready pod/,
  );
  await game.expectCleanLedger();

  const metadata = { name: "other", labels: { "handover.dev/fleet": "other" } };
  await game.apply({ apiVersion: "v1", kind: "Pod", metadata, spec: podSpec({}, { nodeSelector: { no: "node" } }) });
  await expect(run("destroy", key)).rejects.toThrow("the fleets arena, other. Give --fleet");
  await expect(run("status", "--fleet", "other")).rejects.toThrow("other: the pod's sidecar is not running");
  expect(await run("destroy", key, "--fleet", "arena")).toBe(`${key} destroyed\n`);
  await expect(run("inspect", key, "--fleet", "arena")).rejects.toThrow("does not exist");
});

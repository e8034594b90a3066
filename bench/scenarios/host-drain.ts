import type { Verdict } from "../../ledger/index.ts";
import type { HostDrain } from "../../operator/drain/resource.ts";
import { nowMs } from "../load/time.ts";
import { figure, type Scenario } from "./scenario.ts";

export const hostDrain: Scenario = {
  name: "host-drain",
  title: "A HostDrain on a real cluster, from `kubectl apply` to done",
  contenders: {
    async handover(trial) {
      // These read their settings, and load the test runner, when they are imported.
      const { driver } = await import("../../e2e/drivers/index.ts");
      const { hostDrain: manifest, podSpec, workload } = await import("../../e2e/fixtures/game.ts");
      const { install, Kubectl, until } = await import("../../e2e/fixtures/kubectl.ts");
      const { setup: startProxy } = await import("../../e2e/fixtures/proxy.ts");
      await driver.up();
      trial.rig.defer(() => driver.down());
      const stopProxy = await startProxy();
      trial.rig.defer(async () => stopProxy?.());
      await driver.loadImage();
      await install();

      for (const actors of [100, 10_000]) {
        const kubectl = new Kubectl(`bench-${actors}`);
        const said = (event: string): Promise<string> =>
          until(`the load says ${event}`, async () =>
            (await kubectl.run("logs load -c app")).split("\n").find((line) => line.startsWith(`{"event":"${event}"`)),
          );
        await kubectl.create();
        await kubectl.apply(workload({ replicas: 2 }));
        await kubectl.run("rollout status deployment/game --timeout 120s");
        const load = ["--cheap", "--actors", String(2 * trial.scaled(actors)), "--in-flight", "8", "--think-ms", "10"];
        await kubectl.apply({
          apiVersion: "v1",
          kind: "Pod",
          metadata: { name: "load", labels: { "handover.dev/fleet": "arena" } },
          spec: podSpec({ command: ["node", "dist/ledger/run.js", ...load] }, { restartPolicy: "Never" }),
        });
        await said("ready");

        const podName = (await kubectl.run("get pods -l app=game -o jsonpath={.items[0].metadata.name}")).trim();
        const startedMs = nowMs();
        await kubectl.apply(manifest("one", { podName }));
        await kubectl.run("wait hostdrain/one --for condition=Complete --timeout 120s");
        const tookMs = nowMs() - startedMs;

        const { status } = await kubectl.get<HostDrain>("hostdrain one");
        if (!status?.moved || status.left > 0) throw new Error(`the drain ended as ${JSON.stringify(status)}`);
        await kubectl.run("exec load -c app -- sh -c", "kill -TERM 1");
        const verdict = await said("verdict");
        if (!(JSON.parse(verdict) as Verdict).clean) throw new Error(`the ledger is not clean: ${verdict}`);
        trial.record(figure(`HostDrain of about ${actors.toLocaleString("en")} Actors`, "ms"), tookMs);
        await kubectl.run("delete deployments,pods --all --grace-period=1");
        await kubectl.run(`delete namespace ${kubectl.namespace} --wait=false`);
      }
    },
  },
};

import type { V1Namespace } from "@kubernetes/client-node";
import { expect, test } from "vitest";
import { Game, podSpec, program } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";

test("a namespace that is made again has none of the old objects, and its sidecar says where they are", async () => {
  const game = await Game.open();
  async function countStart() {
    const metadata = { name: "host", labels: { "handover.dev/fleet": "arena" } };
    await game.apply({ apiVersion: "v1", kind: "Pod", metadata, spec: podSpec({ command: program("counting") }) });
    return until("the app has counted", async () => /^start (\d+)/m.exec(await game.run("logs host -c app"))?.[1]);
  }
  expect(await countStart()).toBe("1");
  const { metadata } = await game.get<V1Namespace>(`namespace ${game.namespace}`);
  // The namespace's controller would otherwise wait for much of the pod's grace period before it looked again.
  await game.run("delete pod host --grace-period=1");
  await game.run(`delete namespace ${game.namespace}`);

  await game.create();
  expect(await countStart()).toBe("1");
  expect(await game.run("logs host -c handover")).toContain(`{"id":"${metadata.uid}","objects":1}`);
});

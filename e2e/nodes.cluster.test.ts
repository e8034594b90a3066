import { beforeAll, expect, onTestFinished, test } from "vitest";
import { emptied, Game, nameOf, onlyDrainsMove, total, workerNodes } from "./fixtures/game.ts";
import { install } from "./fixtures/kubectl.ts";

beforeAll(() => install());

test("kubectl drain empties a node beside a disruption budget, and a dry run changes nothing", async () => {
  const nodes = await workerNodes();
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  const pod = { topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: { app: "game" } } }] };
  const game = await Game.open();
  await game.deploy({ replicas: 3, pod, settings: onlyDrainsMove });
  const before = await game.pods();
  const on = (node) => before.filter(({ spec }) => spec.nodeName === node);
  const [node, other] = nodes.toSorted((a, b) => on(b).length - on(a).length);
  await game.startLoad({ nodeName: other });
  const budget = { minAvailable: 2, selector: { matchLabels: { app: "game" } } };
  await game.apply({ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: "game" }, spec: budget });
  const drain = `drain ${node} --ignore-daemonsets --delete-emptydir-data --force --timeout 120s`;

  await game.run(`${drain} --dry-run=server`);
  expect(await game.settled(3)).toEqual(before.map(nameOf));
  expect(await game.list("hostdrains")).toEqual([]);

  onTestFinished(async () => {
    await game.run(`uncordon ${node}`);
  });
  await game.run(drain);
  const drains = await game.terminations(on(node).length);
  const verdict = await game.expectCleanLedger();
  expect(drains).toMatchObject(on(node).map(() => emptied));
  expect(verdict.moves).toBe(total(drains, "moved"));
  const targets = drains.flatMap(({ hosts }) => Object.keys(hosts[0].targets));
  expect(targets.filter((name) => on(node).map(nameOf).includes(name))).toEqual([]);
});

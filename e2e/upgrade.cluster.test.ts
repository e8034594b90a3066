import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { image, productImage } from "./drivers/driver.ts";
import { driver } from "./drivers/index.ts";
import { Clients, gatewayValues } from "./fixtures/clients.ts";
import { Game, nameOf, total } from "./fixtures/game.ts";
import { helm, helmFrom, install, system, uninstall, until } from "./fixtures/kubectl.ts";
import { redisCli, redisPods, redisPrimary } from "./fixtures/redis.ts";
import { released, unpack } from "./upgrade/released.ts";

const named = (tag: string): string => `${image.repository}:${tag}`;

test("the last release is upgraded by the changelog's steps, and then a new tag is a live roll", async () => {
  const tree = await mkdtemp(join(tmpdir(), "handover-released-"));
  onTestFinished(() => rm(tree, { recursive: true }));
  onTestFinished(() => uninstall());
  await unpack(released.commit, tree);
  const clear = async () => {
    await uninstall();
    await system.create();
    await system.run("delete persistentvolumeclaims --all");
    // Only an installation with no volumes yet needs a default class.
    const makeDefault = (is) =>
      system.run(`annotate storageclass standard --overwrite storageclass.kubernetes.io/is-default-class=${is}`);
    await makeDefault(false);
    const attempt = helm("install --dry-run=server").finally(() => makeDefault(true));
    await expect(attempt).rejects.toThrow(/no default StorageClass.*storageClassName \(the cluster has: standard\)/);
  };
  await Promise.all([driver.loadImage(named(released.version), tree), driver.tagImage(named("next")), clear()]);

  const game = await Game.open();
  const gateway = gatewayValues(game, 1);
  await helmFrom(tree, "install --wait --timeout 150s", `image.tag=${released.version}`, ...gateway);
  const app = { image: named(released.version), command: ["node", "dist/ledger/sessions/app.js"] };
  await game.deploy({ replicas: 2, app });
  const play = () => Clients.start(game, "--rooms=4", "--players-per-room=6", "--think-ms=500");
  let clients = await play();
  // Live hosts would write their objects again, so only a key of nobody's shows that the data itself is kept.
  await redisCli("handover-redis-0", "set kept yes");
  const sidecarsOf = async (app) => (await game.pods(app)).map(({ spec }) => spec.initContainers[0].image);
  const roll = async (command) => {
    // Helm does not wait for the old operator's pods to end, and until then they may inject the old sidecar.
    await until("the old operator has gone", async () =>
      (await system.list("pods -l app.kubernetes.io/component=operator")).every(
        ({ metadata }) => !metadata.deletionTimestamp,
      ),
    );
    const old = await game.pods();
    await game.run(command);
    await game.settled(2, "game", old);
    await clients.playOn();
  };

  await expect(helm("upgrade", ...gateway)).rejects.toThrow("delete statefulset handover-redis --cascade=orphan");
  await system.run("delete statefulset handover-redis --cascade=orphan");
  await expect(helm("upgrade", ...gateway)).rejects.toThrow("delete deployment arena-gateway --cascade=orphan");
  await game.run("delete deployment arena-gateway --cascade=orphan");
  await install(...gateway);
  await system.run("rollout status statefulset/handover-redis");
  await game.run("delete replicaset -l app.kubernetes.io/component=gateway,handover.dev/fleet=arena");
  expect(await redisCli(nameOf(await redisPrimary()), "get kept")).toBe("yes");
  await clients.playOn();
  await game.settled(1, "gateway");
  const behind = await game.fleetStatus(({ oldSidecars }) => oldSidecars?.count === 2);
  expect(behind.oldSidecars.pods).toEqual((await game.pods()).map(nameOf));
  await game.run("patch hostfleet arena --type merge -p", '{"spec":{"probation":{"duration":"1s"}}}');
  await roll("rollout restart deployment/game");
  expect([...(await sidecarsOf("game")), ...(await sidecarsOf("gateway"))]).toEqual(Array(3).fill(productImage));
  console.log(JSON.stringify({ from: released.version, ...(await clients.expectCleanLedger()) }));
  await game.run("delete pod clients");
  clients = await play();

  // The same roll takes the app to the new SDK, which is the changelog's last step.
  const redis = (await redisPods()).map(({ metadata }) => metadata.uid);
  await install("image.tag=next", ...gateway);
  await roll(`set image deployment/game app=${named("next")}`);
  await game.settled(1, "gateway");
  expect([...(await sidecarsOf("game")), ...(await sidecarsOf("gateway"))]).toEqual(Array(3).fill(named("next")));
  expect((await redisPods()).map(({ metadata }) => metadata.uid)).toEqual(redis);

  const verdict = await clients.expectCleanLedger();
  console.log(JSON.stringify({ from: image.tag, ...verdict }));
  expect(total(await game.terminations(4), "parked")).toBe(0);
  expect(verdict.fewestMoves).toBeGreaterThanOrEqual(1);
}, 400_000);

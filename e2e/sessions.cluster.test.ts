import { expect, onTestFinished, test } from "vitest";
import { Clients, gatewayValues } from "./fixtures/clients.ts";
import { Game, total } from "./fixtures/game.ts";
import { install, uninstall } from "./fixtures/kubectl.ts";
import { expectMovesToShow, watchRollout } from "./fixtures/monitoring.ts";

test("clients play on through a rollout of the game, and resume through one of the gateway", async () => {
  const game = await Game.open();
  // A first install is the hard case: the gateway's pods must not be made before the webhook is there.
  await uninstall();
  onTestFinished(() => install());
  await install(...gatewayValues(game, 2));
  await game.settled(2, "gateway");
  await game.deploy({
    replicas: 2,
    settings: { probation: { duration: "2s" } },
    app: { command: ["node", "dist/ledger/sessions/app.js"] },
  });

  const clients = await Clients.start(game, "--rooms=6", "--think-ms=500");
  const roll = async (deployment, app) => {
    const old = await game.pods(app);
    await game.run(`rollout restart deployment/${deployment}`);
    await game.settled(2, app, old);
    await clients.playOn();
  };
  const [prometheus] = await Promise.all([watchRollout(game.namespace), clients.playOn()]);

  await roll("game", "game");
  await expectMovesToShow(prometheus, game.namespace, total(await game.terminations(2), "moved"));
  expect(await clients.progress()).toMatchObject({ resumes: 0 });
  await roll("arena-gateway", "gateway");

  const verdict = await clients.expectCleanLedger();
  console.log(JSON.stringify(verdict));
  expect(verdict.fewestMoves).toBeGreaterThanOrEqual(1);
  expect(verdict.resumes).toBeGreaterThanOrEqual(48);
}, 300_000);

import { expect, onTestFinished, test } from "vitest";
import { driver } from "./drivers/index.ts";
import { Clients, gatewayValues } from "./fixtures/clients.ts";
import { Game, total } from "./fixtures/game.ts";
import { helm, install, uninstall } from "./fixtures/kubectl.ts";
import { expectMovesToShow, watchRollout } from "./fixtures/monitoring.ts";

test("clients play on through a rollout of the game, and resume through one of the gateway", async () => {
  const game = await Game.open();
  // A first install is the hard case: the gateway's pods must not be made before the webhook is there.
  await uninstall();
  onTestFinished(() => install());
  const values = [...gatewayValues(game, 2), "gateway.fleets[0].api.enabled=true"];
  await install(...values);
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

  await expectApiToAnswer(game, values);

  const verdict = await clients.expectCleanLedger();
  console.log(JSON.stringify(verdict));
  expect(verdict.fewestMoves).toBeGreaterThanOrEqual(1);
  expect(verdict.resumes).toBeGreaterThanOrEqual(48);
}, 300_000);

async function expectApiToAnswer(game, values) {
  const [{ data }, { spec }] = await Promise.all([game.get("secret arena-api"), game.get("service arena-api")]);
  const script = `
    import { connect } from "handover";
    import { text } from "node:stream/consumers";
    const [url, token] = ["http://${spec.clusterIP}", await text(process.stdin)];
    const fleet = await connect({ url, token });
    const refusal = await fetch(url + "/v1/hosts", { method: "POST" });
    console.log(refusal.status, (await fleet.hosts()).some(({ state }) => state === "Serving"));
    await fleet.close();`;
  const exec = `kubectl -n ${game.namespace} exec -i clients -- node --input-type=module --eval`.split(" ");
  const [output, upgrade] = await Promise.all([
    driver.run([...exec, script], atob(data.token)),
    helm("upgrade --dry-run=server", ...values),
  ]);
  expect(output.trim()).toBe("401 true");
  expect(upgrade.includes(`token: ${data.token}`), "an upgrade keeps the token").toBe(true);
}

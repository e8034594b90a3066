import { expect, onTestFinished, test } from "vitest";
import { Game, podSpec } from "./fixtures/game.ts";
import { install, uninstall, until } from "./fixtures/kubectl.ts";

test("clients play on through a rollout of the game, and resume through one of the gateway", async () => {
  const game = await Game.open();
  // A first install is the hard case: the gateway's pods must not be made before the webhook is there.
  await uninstall();
  onTestFinished(() => install());
  const gateway = { name: "arena", namespace: game.namespace, serviceAccountName: "game", "podLabels.app": "gateway" };
  const settings = { ...gateway, drainDelaySeconds: 3, "resources.requests.cpu": "10m" };
  await install(...Object.entries(settings).map(([name, value]) => `gateway.fleets[0].${name}=${value}`));
  await game.settled(2, "gateway");
  await game.deploy({ replicas: 2, app: { command: ["node", "dist/ledger/sessions/app.js"] } });

  const { spec } = await game.get("service arena-gateway");
  const command = ["node", "dist/ledger/sessions/run.js", `ws://${spec.clusterIP}`, "--rooms=6", "--think-ms=500"];
  const pod = podSpec({ command }, { restartPolicy: "Never" });
  await game.apply({ apiVersion: "v1", kind: "Pod", metadata: { name: "clients" }, spec: pod });
  const said = async (event) => {
    const line = (await game.run("logs clients")).split("\n").findLast((one) => one.startsWith(`{"event":"${event}"`));
    return line && JSON.parse(line);
  };
  const playOn = async () => {
    const { replies } = await until("the clients report", () => said("progress"));
    await until("the clients play on", async () => (await said("progress")).replies > replies + 150);
  };
  const roll = async (deployment, app) => {
    const old = await game.pods(app);
    await game.run(`rollout restart deployment/${deployment}`);
    await game.settled(2, app, old);
    await playOn();
  };
  await until("the clients are in their rooms", () => said("ready"));
  await playOn();

  await roll("game", "game");
  expect(await said("progress")).toMatchObject({ resumes: 0 });
  await roll("arena-gateway", "gateway");

  await game.run("exec clients -- sh -c", "kill -TERM 1");
  const verdict = await until("the clients give their verdict", () => said("verdict"));
  console.log(JSON.stringify(verdict));
  expect([verdict.violations, verdict.losses, verdict.ended]).toEqual([[], [], {}]);
  expect(verdict.fewestMoves).toBeGreaterThanOrEqual(1);
  expect(verdict.resumes).toBeGreaterThanOrEqual(48);
}, 300_000);

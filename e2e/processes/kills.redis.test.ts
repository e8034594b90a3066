import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Arena } from "../../gateway/fixtures/arena.ts";
import { connect } from "../../sdk/index.ts";
import { freePort, until } from "../../sidecar/store/fixtures/redis-server.ts";
import { Market } from "./fixtures/market.ts";
import { figure, fullLength } from "./fixtures/pace.ts";

const kills = Number(process.env["KILLS"] ?? (fullLength ? 100 : 9));
const appProgram = fileURLToPath(new URL("fixtures/market-app.ts", import.meta.url));
const victims = ["the app", "the sidecar", "both"];

/** A host whose processes are started again after a kill, as the kubelet does it. */
async function startPod(fleet, name) {
  const flags = [`--listen=127.0.0.1:${await freePort()}`];
  let sidecar = await fleet.startSidecar(name, { flags });
  let app = fleet.startApp(sidecar, [appProgram]);
  await app.line("serving");
  const status = () => sidecar.admin.status({});
  const kill = async (victim) => {
    const { host } = await status();
    await Promise.all([victim !== "the app" && sidecar.child.kill(), victim !== "the sidecar" && app.kill()]);
    if (victim !== "the sidecar") app = fleet.startApp(sidecar, [appProgram]);
    if (victim !== "the app") sidecar = await fleet.startSidecar(name, { flags });
    await until(`${name} serves again`, async () => (await status()).host.incarnation !== host.incarnation);
  };
  return { status, kill };
}

test(
  `through ${kills} random kill -9s traders keep their gold, and turn-based clients their sessions`,
  { timeout: 180_000 + kills * 15_000 },
  async () => {
    const arena = await Arena.start();
    const { fleet } = arena;
    const [gateway, callerSidecar, ...pods] = await Promise.all([
      arena.gateway("gateway"),
      fleet.startSidecar("caller"),
      ...["a", "b", "c"].map((name) => startPod(fleet, name)),
    ]);
    const caller = await connect({ socket: callerSidecar.socket, log: silentLog });
    onTestFinished(() => void caller.close());
    // Rooms that tick twice a second are confirmed.
    const clients = await arena.clients([gateway], 6, "--players-per-room=4", "--tick-ms=500", "--think-ms=200");
    const market = new Market(caller);
    const tradeOn = async (orders) => {
      const wanted = market.answered + orders;
      await until("trade goes on", () => market.answered >= wanted);
    };
    await tradeOn(300);

    let unitsHit = 0;
    for (let round = 0; round < kills; round++) {
      // A host that has just started again is empty, and its death would prove nothing.
      const units = await Promise.all(pods.map(async ({ status }) => (await status()).units));
      const loaded = [...pods.keys()].filter((index) => units[index] > 0);
      const index = loaded[Math.floor(Math.random() * loaded.length)];
      unitsHit += units[index];
      await sleep(300 * Math.random());
      await pods[index].kill(victims[round % victims.length]);
      await tradeOn(100);
    }
    await clients.playOn(100);

    const { gold, faults, failures } = await market.close();
    expect.soft([gold, faults.slice(0, 10)]).toEqual([Market.gold, []]);
    expect.soft(Object.keys(failures).filter((code) => code !== "OutcomeUnknown")).toEqual([]);
    const verdict = await clients.stop();
    expect(verdict.resumes).toBe(0);
    figure("units on the hosts that were killed", unitsHit, "");
    figure("orders answered", market.answered, "");
    figure("orders whose outcome was unknown", failures.OutcomeUnknown ?? 0, "");
    figure("clients' requests answered", verdict.replies, "");
    figure("clients' slowest request", verdict.longestRequestMs, "ms");
  },
);

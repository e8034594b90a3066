import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { connect, serve } from "../../sdk/index.ts";
import { RedisServer, until } from "../../sidecar/store/fixtures/redis-server.ts";
import { ProcessFleet } from "../processes/fixtures/fleet.ts";
import { timingFlags } from "../processes/fixtures/pace.ts";
import { checks } from "./fixtures/checks.ts";
import { defineGame } from "./fixtures/game.ts";
import { startGateway } from "./fixtures/gateway.ts";
import { goldenVersions, loadDump, readGolden } from "./fixtures/golden.ts";

const cases = goldenVersions().flatMap((version) => ["redis-server", "valkey-server"].map((each) => [version, each]));

describe.each(cases)("the Redis dump of %s, on %s", (version, program) => {
  const game = defineGame("opening");
  const apps = [];
  let redis, processes, opened;

  async function startHost(name, options, appVersion) {
    const { socket } = await processes.startSidecar(name, { flags: [`--app-version=${appVersion}`] });
    apps.push(await serve({ ...options, socket, log: silentLog }));
  }

  beforeAll(async () => {
    redis = await RedisServer.start({ program });
    await loadDump(redis.admin, readGolden(version, "redis"));
    // The dump's hosts are dead, and their leases have to run out.
    processes = await ProcessFleet.start({ redisUrl: redis.url, flags: ["--fleet=golden", ...timingFlags] });
    const [dial, caller] = await Promise.all([
      startGateway(processes),
      processes.startSidecar("caller"),
      startHost("a", game.parked, "1"),
      startHost("b", game.crashed, "1"),
    ]);
    const fleet = await connect({ socket: caller.socket, log: silentLog });
    apps.push(fleet);
    const tokens = readGolden(version, "tokens");
    opened = { fleet, game, tokens, dial, pass: sleep, until: (condition) => until(String(condition), condition) };
  });

  afterAll(async () => {
    game.release();
    await Promise.all(apps.map((app) => app.close()));
    await processes?.stop();
    await redis?.stop();
  });

  test.for(Object.entries(checks))("%s", ([, check]) => check(opened));

  test("objects are listed, with the generations that they had", async () => {
    const recorded = readGolden(version, "images").flatMap(({ objects }) => objects);
    const workers = recorded.filter(({ key }) => key.startsWith("worker/"));
    const { objects } = await opened.fleet.list("worker");
    expect(workers).toHaveLength(4);
    expect(objects).toMatchObject(workers.map(({ key, generation }) => ({ id: key.split("/")[1], generation })));
  });

  test("an object stays set aside until another app version comes", async () => {
    const add = () => opened.fleet.actor("poison", "p").request("add", 1);
    await expect(add()).rejects.toMatchObject({ code: "SetAside" });
    await startHost("c", game.crashed, "2");
    expect(await until("the new version runs it", add)).toBe(3);
  });
});

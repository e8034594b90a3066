import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Arena } from "../../gateway/fixtures/arena.ts";
import { connect as connectClient } from "../../sdk/client/node.ts";
import { connect } from "../../sdk/index.ts";
import { handover } from "./fixtures/fleet.ts";

const appProgram = fileURLToPath(new URL("fixtures/arenas-app.ts", import.meta.url));
const players = 48;
const patiently = { timeout: 40_000 };

test("a crowd finds rooms as a host is killed, and the list follows a purge and an import", async () => {
  const arena = await Arena.start();
  const startHost = async (name) => {
    const sidecar = await arena.fleet.startSidecar(name);
    const app = arena.fleet.startApp(sidecar, [appProgram]);
    await app.line("serving");
    return { ...sidecar, app };
  };
  const [a, b, gateway, own] = await Promise.all([
    startHost("a"),
    startHost("b"),
    arena.gateway("gateway"),
    arena.fleet.startSidecar("caller"),
  ]);
  const fleet = await connect({ socket: own.socket, log: silentLog });
  onTestFinished(() => void fleet.close());
  const sessions = await Promise.all(
    Array.from({ length: players }, (_, index) => connectClient(gateway.url, { credentials: `p${index}` })),
  );
  onTestFinished(() => sessions.forEach((session) => session.close()));
  const lobby = await sessions[0].watchRooms("arena", { orderBy: "id" });

  const early = await Promise.all(sessions.slice(0, players / 2).map((session) => session.joinOrCreate("arena")));
  expect(new Set(early.map(({ id }) => id)).size).toBe(players / 2 / 4);
  const joining = sessions.slice(players / 2).map((session) => session.joinOrCreate("arena"));
  await Promise.race(joining);
  await a.app.kill();
  const rooms = [...early, ...(await Promise.all(joining))];
  const seated = [...Map.groupBy(rooms, ({ id }) => id)].map(([id, { length }]) => `${id} ${length}`).toSorted();
  const shown = (listed) => listed.filter(({ members }) => members > 0).map(({ id, members }) => `${id} ${members}`);
  expect(seated.filter((each) => !/ [1-4]$/.test(each))).toEqual([]);
  await expect.poll(() => shown(lobby.rooms), patiently).toEqual(seated);

  const folder = await mkdtemp(join(tmpdir(), "handover-export-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const run = async (...args) => expect(await handover([...args, "--address", b.address])).toMatchObject({ code: 0 });
  const listed = async () => shown(await fleet.listRooms("arena", { orderBy: "id" }));
  await run("export", "-f", join(folder, "all"));
  await run("purge", "--yes");
  await expect.poll(listed, patiently).toEqual([]);
  await run("import", "-f", join(folder, "all"));
  await expect.poll(listed, patiently).toEqual(seated);
});

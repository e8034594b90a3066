import { expect, test } from "vitest";
import { createStoredUnit, StoredUnitFormat } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import { defineRooms } from "../../../sdk/fixtures/rooms.ts";
import { defineActor } from "../../../sdk/index.ts";
import { TestGateways } from "../../../sdk/testing/gateways.ts";
import { incarnationOf } from "../../../sidecar/fixtures/insides.ts";
import { Rig } from "../../../sidecar/fixtures/rig.ts";
import { exportUnits } from "./export.ts";
import { importUnits, listUnit, rouse } from "./import.ts";
import { purgeObjects } from "./purge.ts";
import { Census, readScope } from "./scope.ts";

const sender = defineActor({
  type: "sender",
  state: () => ({ count: 0 }),
  client: { calls: { add: true } },
  onRecover() {},
  handlers: {
    add: (self) => ++self.state.count,
    tell(self, number: number) {
      void self.actor("player", "ear").send("note", number);
    },
  },
});

async function open(rig: Rig, options = {}) {
  const rooms = defineRooms(options);
  const authenticate = () => ({ actors: [{ type: "sender", id: "s" }] });
  const served = { actors: [rooms.player, sender], spots: [rooms.room], authenticate };
  const pods = [await rig.start(served), await rig.start(served)];
  const { host, sidecar } = await rig.start();
  const wait = (work) => rig.driver.wait(work);
  const sleep = (ms) => new Promise<void>((resolve) => rig.driver.clock.after(ms, resolve));
  const entry = sidecar.admin.backup;
  const hostOf = async (id) => pods.find((pod) => incarnationOf(pod.sidecar) === id).sidecar.admin.backup;
  const reach = { entry, hostOf, now: () => rig.now(), sleep };
  const ask = (key, handler, value?) => {
    const [type, id] = key.split("/");
    return wait((type === "room" ? host.spot(type, id) : host.actor(type, id)).request(handler, value));
  };
  const pass = (ms) => wait(sleep(ms));
  return {
    ...rooms,
    reach,
    wait,
    ask,
    pass,
    running: () => pods[0].count() + pods[1].count(),
    join: async (player, id) => {
      await wait(host.spot("room", id).getOrCreate());
      await ask(`player/${player}`, "join", { id });
      await pass(100);
    },
    save: async (what?) => {
      const { units } = await wait(exportUnits(entry, readScope(what), (bytes) => StoredUnitFormat.decode(bytes)));
      return units.map(({ handle }) => listUnit(handle, () => handle));
    },
    restore: (units, overwrites = true) => wait(importUnits(reach, units, overwrites, () => {})),
    purge: (what?) => wait(purgeObjects(reach, readScope(what), new Census())),
  };
}

test("an import puts a running room back, and sorts out the members that have come and gone", async () => {
  await using rig = new Rig();
  const { join, ask, save, restore, events } = await open(rig);
  await join("a", "1");
  await ask("player/a", "note", 1);
  const units = await save("player/a");
  await join("a", "2");
  await join("b", "1");
  for (const key of ["player/a", "player/b", "room/1", "room/2"]) await ask(key, "note", 2);

  expect(await restore(units, false)).toEqual(units);
  expect(await ask("player/a", "seen")).toEqual([1, 2]);
  await restore(units);
  const seen = [];
  for (const key of ["player/a", "player/b", "room/1", "room/2"]) seen.push(await ask(key, "seen"));
  expect(seen).toEqual([[1], [2], [], [2]]);
  expect([await ask("room/1", "members"), await ask("room/2", "members")]).toEqual([["a"], []]);
  expect([await ask("player/a", "where"), await ask("player/b", "where")]).toEqual(["1", undefined]);
  expect(events).toContain("2 lost a: lost");
});

test.each(["SpotWide", "PerActor"])(
  "a purged fleet comes back with its %s rooms, and wakes at the end",
  async (mode) => {
    await using rig = new Rig();
    const { join, ask, save, restore, purge, pass, wait, reach, running, ticks, events } = await open(rig, { mode });
    await join("a", "1");
    await ask("player/a", "startTicking");
    const units = await save();
    events.length = 0;
    await purge();
    ticks.length = 0;
    await pass(5_000);
    expect([await save(), running()]).toEqual([[], 0]);

    await restore(units, false);
    await pass(5_000);
    expect(ticks).toEqual([]);
    await wait(rouse(reach.entry, units));
    await pass(5_000);
    expect(ticks.length).toBeGreaterThan(10);
    expect([await ask("room/1", "members"), events]).toEqual([["a"], []]);
    await purge("player");
    expect(await ask("room/1", "members")).toEqual([]);
  },
);

test("the sends of an object that is imported twice are not taken for repeats, and one in its outbox is", async () => {
  await using rig = new Rig();
  const { ask, save, restore, pass } = await open(rig);
  await ask("sender/s", "tell", 1);
  const units = await save("sender");
  for (const number of [2, 3]) {
    await restore(units);
    await ask("sender/s", "tell", number);
    await pass(500);
  }
  expect(await ask("player/ear", "seen")).toEqual([1, 2, 3]);
});

test("a client is told that its Actor went back, and loses its session if the export is older than that", async () => {
  await using rig = new Rig();
  const { ask, save, restore, pass, wait } = await open(rig);
  await ask("sender/s", "add");
  const beforeLogin = await save();
  const gateways = new TestGateways(rig.network, rig.driver);
  const session = await gateways.connect({});
  const heard = [];
  session.onRewind(() => heard.push("rewound"));
  void session.closed.then(({ code }) => heard.push(code));
  const add = async () => heard.push(await wait(session.actor("sender").request("add")));
  await add();
  const inSession = await save();
  await add();
  // Until its next heartbeat, the gateway would have the last call run again.
  await pass(6_000);
  await restore(inSession);
  await pass(5_000);
  await add();
  await restore(beforeLogin);
  await pass(5_000);
  expect(heard).toEqual([2, 3, "rewound", 3, "SessionLost"]);
  gateways.close();
});

test("an Actor that changes rooms during an export is in it once, and both rooms are read again", async () => {
  await using rig = new Rig();
  const { join, reach, wait, ask } = await open(rig);
  for (const [player, room] of ["a1", "b1", "c2"]) await join(player, room);
  let calls = 0;
  const exportOne = async ({ keys }) => {
    if (calls++ === 1) await join("a", "2");
    return reach.entry.exportUnits({ keys: keys.slice(0, 1) });
  };
  const { units, strays } = await exportUnits({ ...reach.entry, exportUnits: exportOne }, {}, () => 0);
  expect([units.map(({ keys }) => keys.join()), strays]).toEqual([["room/2,player/a,player/c", "room/1,player/b"], []]);

  const restless = async ({ keys }) => {
    const room = (rig.network.store.locate(keys[0]).spot || keys[0]).slice(-1);
    if ((await ask("player/a", "where")) !== room) await join("a", room);
    return wait(reach.entry.exportUnits({ keys: keys.slice(0, 1) }));
  };
  const chased = await exportUnits({ ...reach.entry, exportUnits: restless }, {}, () => 0);
  expect(
    chased.units
      .flatMap(({ keys }) => keys)
      .sort()
      .join(),
  ).toBe("player/a,player/b,player/c,room/1,room/2");
  expect(chased.strays).toEqual(["player/a"]);
});

test("a unit that was vacated for a command that died starts again with its state", async () => {
  await using rig = new Rig();
  const { ask, save, reach, wait } = await open(rig);
  await ask("player/a", "note", 1);
  const { objects } = await wait(reach.entry.listStored({}));
  const { obstacles } = (await wait(reach.entry.purge({ objects, vacated: [] }))).alterations;
  const { vacated } = await (await reach.hostOf(obstacles[0].owner)).vacate({ units: obstacles, holdMs: 5_000 });
  const beganMs = rig.now();
  expect(await ask("player/a", "seen")).toEqual([1]);
  expect(rig.now() - beganMs).toBeGreaterThanOrEqual(5_000);
  expect((await wait(reach.entry.purge({ objects, vacated }))).alterations.held).toEqual([0]);
  expect(await save()).toHaveLength(1);
});

test("an import stops at a full store, has counted what it wrote, and can be repeated", async () => {
  await using rig = new Rig();
  const { reach, wait, restore, save } = await open(rig);
  const units = Array.from({ length: 3_000 }, (_, id) => {
    const unit = createStoredUnit({ objects: [{ key: `unserved/${id}`, generation: 1 }] });
    return listUnit(unit, () => unit);
  });
  let written = 0;
  const importing = importUnits(reach, units, false, () => (rig.network.store.isFull = ++written > 0));
  await expect(wait(importing)).rejects.toThrow("the store is full");
  expect(await save()).toHaveLength(written);
  rig.network.store.isFull = false;
  expect(await restore(units, false)).toHaveLength(written);
  expect(await save()).toHaveLength(units.length);
});

test("an empty argument does not stand for the whole fleet", () => {
  expect(() => readScope("")).toThrow("neither TYPE/ID nor a type");
});

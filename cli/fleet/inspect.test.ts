import { expect, onTestFinished, test, vi } from "vitest";
import { limits } from "../../common/limits.ts";
import { defineActor, defineClass, defineSpot } from "../../sdk/index.ts";
import { startApp } from "../../sdk/app.ts";
import { TestGateways } from "../../sdk/testing/gateways.ts";
import { Rig } from "../../sidecar/fixtures/rig.ts";
import { FleetAdmin } from "./fleet.ts";
import { inspect } from "./inspect.ts";
import { print } from "./text.ts";

class Ship {
  x = 1;
}
class Body {}
const ran = [];
const body = defineClass(Body, { name: "Body", encode: () => [1, 2], decode: () => (ran.push("decode"), new Body()) });
const player = defineActor({
  type: "player",
  classes: [Ship, body],
  idleMs: 5_000,
  state: () => ({ name: "", ship: new Ship(), body: new Body(), bag: [] }),
  onStart: () => ran.push("start"),
  onArrive: () => ran.push("arrive"),
  handlers: {
    set: (self, fields) => void Object.assign(self.state, fields),
    enter: (self, type) => self.join(self.spot(type, "r"), undefined, { orCreate: true }),
    hang: (self) => ((self.state.name = "hanging"), new Promise(() => {})),
  },
  client: { calls: { hang: true } },
});
const room = (mode) =>
  defineSpot({
    type: mode,
    mode,
    state: () => ({ scores: new Map([["ann", 3]]) }),
    onStart: (self) => self.timers.set("round", { everyMs: 60_000, key: "a", payload: { n: 1 } }),
    timers: { round() {} },
  });
const game = {
  actors: [player],
  spots: [room("SpotWide"), room("PerActor")],
  authenticate: (id) => ({ actors: [{ type: "player", id }] }),
};

/** `tamper` comes between the host's app and its sidecar. */
async function start(tamper = { toApp: (batch, send) => send(batch), toSidecar: (batch) => batch }) {
  const rig = new Rig();
  const { network, driver } = rig;
  const caller = await rig.start();
  const sidecar = network.startSidecar("owner", "1");
  const environment = network.environmentOf(sidecar);
  const connect = (app) => {
    const wire = environment.connect({ ...app, send: (batch) => tamper.toApp(batch, (each) => app.send(each)) });
    return { send: (batch) => wire.send(tamper.toSidecar(batch)), close: (reason) => wire.close(reason) };
  };
  const app = startApp(game, { ...environment, connect });
  network.apps.set("owner", app);
  await driver.wait(app.ready.then(() => network.spreadNews()));
  onTestFinished(() => rig[Symbol.asyncDispose]());
  const connection = ({ admin }) => ({
    admin: Object.assign(Object.create(admin), admin.backup),
    status: admin.status(),
    close: async () => {},
  });
  const fleet = new FleetAdmin(connection(caller.sidecar), [], async () => connection(sidecar));
  const look = (key, flags = {}) => driver.wait(inspect(fleet, key, { limit: 100, ...flags }));
  const ann = caller.host.actor(player, "ann");
  await ann.request("set", { name: "Ann" });
  return { rig, sidecar, look, ann, logIn: () => new TestGateways(network, driver).connect({ credentials: "ann" }) };
}

test.each(["SpotWide", "PerActor"])("a %s room shows all but secrets, from memory and from the store", async (mode) => {
  const { rig, sidecar, look, ann, logIn } = await start();
  await logIn();
  await ann.request("enter", mode);
  await rig.driver.advance(1_000);
  const expected = {
    value: { scores: { $class: "Map", $entries: [["ann", 3]] } },
    timers: [{ name: "round", key: "a", everyMs: 60_000, ticks: 0, payload: { n: 1 } }],
    members: [{ key: "player/ann", status: "member" }],
    sessions: [{ actor: "player/ann", status: "connected" }],
  };
  const live = await Promise.all([look(`${mode}/r`), look("player/ann")]);
  expect(live[0].json).toMatchObject({ ...expected, source: "memory", notes: [] });
  expect(live[0].lines.slice(-10).join("\n")).toMatch(
    /round +a +59\d+ ms +60000 ms +0 +\{ n: 1 \}.*player\/ann +member.*player\/ann +connected.*state = \{ scores: Map \{ "ann" => 3 \} \}/s,
  );
  await rig.driver.wait(sidecar.admin.shutdown());
  const stored = await Promise.all([look(`${mode}/r`), look("player/ann")]);
  expect(stored[0].json).toMatchObject({ ...expected, state: "Stored", source: "store" });
  // A secret is 22 characters of base64url.
  expect(JSON.stringify([live, stored])).not.toMatch(/[\w-]{22}/);
});

test("a turn that hangs is shown with what it has changed and what waits behind it", async () => {
  const { rig, look, ann, logIn } = await start();
  (await logIn()).actor("player").send("hang");
  await rig.driver.advance(7_000);
  ann.request("set", {}).catch(() => {});
  await rig.driver.idle();
  expect((await look("player/ann")).json).toMatchObject({
    turn: { key: "player/ann", handler: "hang", elapsedMs: 7_000 },
    value: { name: "hanging" },
    nextHandlers: ["set"],
  });
});

test("looking does not keep an object awake, and a parked one is read without any of its code", async () => {
  const { rig, sidecar, look } = await start();
  ran.length = 0;
  for (let count = 0; count < 12; count++) await look("player/ann").then(() => rig.driver.advance(1_000));
  const { json, lines, note } = await look("player/ann");
  expect(json).toMatchObject({ state: "Stored", source: "store" });
  expect(lines.at(-1)).toBe('state = { name: "Ann", ship: Ship { x: 1 }, body: Body { encoded: [1, 2] }, bag: [] }');
  expect(note).toContain("it is on no host");
  expect([ran, sidecar.admin.status().actors]).toEqual([[], 0]);
});

test("a blocked app gives way to the last save, and is sent only so many questions", async () => {
  let held;
  const { rig, look, ann } = await start({
    toApp: (batch, send) => (held ? held.push({ batch, send }) : send(batch)),
    toSidecar: (batch) => batch,
  });
  held = [];
  ann.request("hang").catch(() => {});
  await rig.driver.idle();
  const looks = Promise.all(Array.from({ length: limits.inspectionsAtOnce + 5 }, () => look("player/ann")));
  await rig.driver.advance(2_000);
  const [{ json, note }] = await looks;
  expect(json).toMatchObject({ source: "store", value: { name: "Ann" }, nextHandlers: ["hang"] });
  expect(note).toContain("its event loop is blocked");
  const questions = held.flatMap(({ batch }) => batch.frames).filter(({ body }) => body.case === "inspect");
  expect(questions).toHaveLength(limits.inspectionsAtOnce);
  for (const { batch, send } of held.splice(0)) send(batch);
  held = undefined;
  await rig.driver.idle();
  expect((await look("player/ann")).json.source).toBe("memory");
});

test("an app of protocol 1 is not asked", async () => {
  const { look } = await start({
    toApp: (batch, send) => send(batch),
    toSidecar(batch) {
      for (const { body } of batch.frames) if (body.case === "hello") body.value.protocol = 1;
      return batch;
    },
  });
  const { json, note } = await look("player/ann");
  expect(json).toMatchObject({ phase: "running", source: "store", value: { name: "Ann" } });
  expect(note).toContain("0.1.0 SDK");
});

test("huge state is cut with a note, a path reaches the rest, and a player's text stays text", async () => {
  const { look, ann } = await start();
  const nasty = "\u001b[2J\u009b\u202e\nHost x";
  await ann.request("set", {
    name: nasty,
    [nasty]: new Map([[nasty, 1]]),
    bag: Array.from({ length: 5e4 }, (_, n) => n),
  });
  const report = await look("player/ann");
  expect([report.lines.length < 200, report.note]).toEqual([true, expect.stringContaining("Some of it is cut")]);
  expect(report.lines).toContain("    … 49900 more,");
  expect((await look("player/ann", { path: ["bag", "40000"] })).lines.at(-1)).toBe("state.bag.40000 = 40000");
  expect((await look("player/ann", { path: ["bag", "x"] })).note).toBe('state.bag has no "x".');

  const printed = [];
  for (const method of ["log", "error"]) {
    const spy = vi.spyOn(console, method).mockImplementation((text) => printed.push(text));
    onTestFinished(() => spy.mockRestore());
  }
  print(report, "json");
  print(report, "text");
  expect(JSON.parse(printed[0]).value.name).toBe(nasty);
  expect(printed.join("").replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  expect(printed.join("\n")).not.toMatch(/^Host x/m);
});

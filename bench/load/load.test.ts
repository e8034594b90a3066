import { expect, test } from "vitest";
import { Meter } from "./meter.ts";
import { PeerActor, peerCaller } from "./peer.ts";
import { gapsAcross, gapsWithin } from "./ticks.ts";

test("an answer from the host that is stopping does not count as answering again", async () => {
  const hosts = { x: "a", y: "b" };
  const meter = new Meter((_kind, _type, id) => ({ request: async () => [1, "", hosts[id], 1, 1] }));
  const refs = ["x", "y"].map((id) => meter.directory.actor("type", id));
  const callAll = () => Promise.all(refs.map((ref) => ref.request("record", {}, {})));
  let answered = false;
  void meter.allAnswered("a").then(() => (answered = true));
  meter.release();
  await callAll();
  expect(answered).toBe(false);
  hosts.x = "b";
  await callAll();
  expect(answered).toBe(true);
  expect((await meter.read()).completed).toBe(4);
});

test.each([
  { forgets: false, lost: [] },
  { forgets: true, lost: ["ledger-actor/run-a0"] },
])("the ledger tells whether a peer lost state: $forgets", async ({ forgets, lost }) => {
  const actors = new Map();
  const caller = peerCaller((id) => async (handler, payload) => {
    await new Promise(setImmediate);
    if (!actors.has(id)) actors.set(id, new PeerActor(id, "a"));
    return actors.get(id)[handler](payload);
  });
  await caller.open("run", 1, { actors: 3, inFlight: 2 });
  caller.release("run");
  await caller.allAnswered("run", "");
  if (forgets) actors.delete("run-a0");
  const { clean, violations } = await caller.stop("run");
  expect(clean).toBe(!forgets);
  expect(violations.filter(({ kind }) => kind === "state-changed").map(({ object }) => object)).toEqual(lost);
});

test("the gap across a move is told apart from those on one host", () => {
  const source = new Map([["room", [0, 10, 21, 33]]]);
  expect(gapsWithin(source, 15, 25)).toEqual([11, 12]);
  expect(gapsAcross(source, new Map([["room", [83, 93]]]))).toEqual([50]);
  expect(() => gapsAcross(source, new Map())).toThrow("room did not tick after its move");
});

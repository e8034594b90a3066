import { describe, expect, test, vi } from "vitest";
import { limits } from "../../common/limits.ts";
import { ByteWriter } from "../codec/writer.ts";
import { seededRandom } from "../testing/seeded-random.ts";
import { readHead, ViewCopy } from "./copy.ts";
import { Differ } from "./differ.ts";
import { Feed, room } from "./fixtures/feed.ts";
import { RandomWorld, spelled } from "./fixtures/worlds.ts";
import { noMoment, snapshotUpdate } from "./updates.ts";

const steps = { x: 0.1, y: 5 };
const newDiffer = (fields = steps) => new Differ({ fields: new Map(Object.entries(fields)), others: 0 });

function alone(fields = steps) {
  const [differ, feed] = [newDiffer(fields), new Feed()];
  const show = (view, moment) => (differ.beginPass(), feed.show(differ, view, moment));
  return { feed, show, copy: feed.copy };
}

/** Four members who see changing parts of one world. Some lose their feed, and some have a view that fails. */
function* play(seed, passes) {
  const world = new RandomWorld(seededRandom(seed));
  const differ = newDiffer();
  const members = [0, 1, 2, 3].map(() => ({ feed: new Feed(), sees: {} }));
  for (let pass = 1; pass <= passes; pass++) {
    for (let count = world.below(5); count > 0; count--) world.mutate();
    const spoilt = world.below(10) === 0 ? world.anyContainer() : undefined;
    if (spoilt instanceof Map) spoilt.set("bad", () => {});
    differ.beginPass();
    for (const { feed, sees } of members) {
      if (world.below(4) === 0) sees[world.pick(["a", "x", "y"])] = world.anyContainer();
      if (world.below(12) === 0) feed.shadow = undefined;
      const view = { ...sees, all: world.below(30) > 0 && world.root };
      const moment = { tick: pass, time: 1.8e12 + 33 * pass - world.below(99), input: pass };
      const before = JSON.stringify(spelled(feed.copy.view));
      let bytes;
      try {
        bytes = feed.show(differ, view, moment);
      } catch (error) {
        if (!(spoilt instanceof Map) || !error.message.includes("is a function")) throw error;
        continue;
      }
      yield { feed, view, moment, bytes, before };
    }
    if (spoilt instanceof Map) spoilt.delete("bad");
  }
}

describe("whatever a room's state goes through", () => {
  test("each copy equals its view, and counts as changed only if it has", () => {
    for (let seed = 1; seed <= 60; seed++)
      for (const { feed, view, moment, before } of play(seed, 60)) {
        const { copy } = feed;
        expect(JSON.stringify(spelled(copy.view, steps)), `seed ${seed}`).toBe(JSON.stringify(spelled(view, steps)));
        expect([copy.tick, copy.time, copy.input]).toEqual([moment.tick, moment.time, moment.input]);
        if (JSON.stringify(spelled(copy.view)) !== before) expect(copy.changed.has(copy.view)).toBe(true);
      }
  });

  test("another host arrives at the same snapshot, and the client finds nothing new in it", () => {
    for (let seed = 101; seed <= 120; seed++)
      for (const { feed, view, moment } of [...play(seed, 40)].slice(-1)) {
        const kept = snapshotUpdate(room, newDiffer().precision, feed.shadow, moment);
        const [identity, other] = [Object.values(feed.copy.view), newDiffer()];
        other.beginPass();
        feed.shadow = undefined;
        expect(feed.show(other, structuredClone(view), moment)).toEqual(kept);
        expect(feed.copy.changed.size).toBe(0);
        Object.values(feed.copy.view).forEach((value, index) => expect(value).toBe(identity[index]));
      }
  });

  test("a value that is not in a member's view is not in its bytes", () => {
    const world = new RandomWorld(seededRandom(7));
    const differ = newDiffer();
    const feeds = [0, 1, 2, 3].map(() => new Feed());
    const cards = Array.from({ length: 12 }, () => ({}));
    let shown = 0;
    for (let pass = 0; pass < 500; pass++) {
      const card = world.pick(cards);
      const secret = `<secret ${pass}>`;
      // The same object changes hands, so that its shadow does.
      for (const key of Object.keys(card)) delete card[key];
      Object.assign(card, { owner: world.below(4), face: secret, [secret]: 1 });
      differ.beginPass();
      feeds.forEach((feed, member) => {
        const hand = cards.filter(({ owner }) => owner === member);
        const bytes = feed.show(differ, { hand, byName: new Map(hand.map((each) => [each.face, each])) });
        for (const [text] of Buffer.from(bytes)
          .toString("latin1")
          .matchAll(/<secret \d+>/g)) {
          expect(hand.map(({ face }) => face)).toContain(text);
          shown++;
        }
      });
    }
    expect(shown).toBeGreaterThan(500);
  });

  test("a damaged update is refused or read, and never hangs or pollutes", () => {
    const random = seededRandom(3);
    const copies = new Map();
    let refused = 0;
    for (let seed = 201; seed <= 230; seed++)
      for (const { feed, bytes } of play(seed, 30)) {
        const damaged = Uint8Array.from(bytes).slice(0, random() < 0.1 ? random() * bytes.length : undefined);
        if (random() < 0.5) damaged[Math.floor(random() * damaged.length)] = random() * 256;
        if (!copies.has(feed)) copies.set(feed, new ViewCopy());
        try {
          const { kind, reader } = readHead(damaged);
          copies.get(feed).apply(kind, reader);
        } catch (error) {
          expect(error.message).toMatch(/malformed/);
          refused++;
        }
      }
    expect(refused).toBeGreaterThan(500);
    expect(Object.keys(Object.prototype)).toEqual([]);
  });
});

describe("what travels", () => {
  const ships = (count) =>
    new Map(Array.from({ length: count }, (_, id) => [id, { name: `ship ${id}`, x: id, hp: 9 }]));

  test("is nothing when nothing has changed by a whole step", () => {
    const { show } = alone();
    const view = { ships: ships(10) };
    show(view);
    view.ships.get(3).x += 0.04;
    expect(show(structuredClone(view), { ...noMoment, tick: 1, time: 33 })).toHaveLength(0);
  });

  test("is two bytes for each entity that moves a little", () => {
    const { show, copy } = alone();
    const view = { ships: ships(1000) };
    show(view);
    for (const ship of view.ships.values()) ship.x += 0.3;
    expect(show(view).length).toBeLessThan(2050);
    expect(copy.view.ships.get(0).x).toBe(0.3);
  });

  test.each([
    [
      "a Map's entry that goes to the end",
      (view, ship = view.ships.get(0)) => view.ships.delete(0) && view.ships.set(0, ship),
    ],
    ["a list that loses its first", (view) => view.list.shift()],
    ["a list that gains a first", (view) => view.lines.unshift("new")],
    ["a log that rolls", (view) => view.lines.push(view.lines.shift().slice(0, 3))],
  ])("is little for %s", (_, change) => {
    const { show, copy } = alone();
    const list = [...ships(500).values()];
    const view = { ships: ships(500), list, lines: list.map(({ name }) => name) };
    show(view);
    change(view);
    expect(show(view).length).toBeLessThan(20);
    expect(spelled(copy.view)).toEqual(spelled(view));
  });

  test("is found once for a value that many members see", () => {
    let reads = 0;
    let x = 0;
    const ship = {
      get x() {
        return (reads++, x);
      },
    };
    const differ = newDiffer();
    const feeds = Array.from({ length: 16 }, () => new Feed());
    for (x = 1; x <= 16; x++) {
      differ.beginPass();
      for (const feed of feeds.slice(-x)) feed.show(differ, { near: new Map([[1, ship]]) });
    }
    expect(reads).toBe(16);
    expect(feeds.map(({ copy }) => copy.view.near.get(1).x)).toEqual(Array(16).fill(16));
  });
});

test("a page that writes to its copy does not spoil later updates", () => {
  const { show, copy } = alone();
  show({ me: { x: 1 } });
  copy.view.me.x = 500;
  show({ me: { x: 2 } });
  expect(copy.view.me.x).toBe(2);
});

const cycle = { name: "a" };
cycle.self = cycle;
test.each([
  [{ ships: new Map([["a b", { at: new Date() }]]) }, 'view.ships["a b"].at is an instance of Date'],
  [{ list: [1, () => {}] }, "view.list[1] is a function"],
  [{ big: 1n }, "view.big is a bigint"],
  [{ seen: new Set([{}]) }, "view.seen has an instance of Object as a key"],
  [{ cycle }, "is a cycle"],
  [{ text: "x".repeat(limits.viewBytes) }, "the view has more than"],
  [{ bomb: Array.from({ length: 50 }).reduce((inner) => [inner, inner], []) }, "the view has more than"],
])("what cannot be synced is refused with its cause (%#)", (view, message) => {
  expect(() => alone().show(view)).toThrow(message);
  const { show } = alone();
  show({});
  expect(() => show(view)).toThrow(message);
});

test("a change to a value that is held in very many places stops at the limit", () => {
  const [differ, leaf] = [newDiffer(), { count: 0 }];
  let view = leaf;
  for (let level = 0; level < 26; level++) view = { left: view, right: view };
  differ.beginPass();
  const shadow = differ.compare(undefined, view);
  leaf.count++;
  using repeat = vi.spyOn(ByteWriter.prototype, "repeat");
  differ.beginPass();
  expect(() => differ.compare(shadow, view)).toThrow("the view has more than");
  expect(Math.max(...repeat.mock.calls.map(([, start, end]) => end - start))).toBeLessThanOrEqual(limits.viewBytes);
});

import { describe, expect, test } from "vitest";
import { defineRooms } from "./fixtures/rooms.ts";
import { startTestFleet } from "./testing/index.ts";

const range = (count) => Array.from({ length: count }, (_, index) => index);

describe.each(["Entry", "SpotWide", "PerActor", "Instance"])("draining a Spot of the kind %s under load", (kind) => {
  test.each(["preserve", "recreate", "pinned"])("with the policy %s", async (policy) => {
    const hasMembers = kind === "SpotWide" || kind === "PerActor";
    const rooms = defineRooms({ mode: hasMembers ? kind : undefined, spotPolicy: policy, actorPolicy: policy });
    await using fleet = await startTestFleet({ ...rooms.served, hosts: 1, latencyMs: 2 });
    const [source] = fleet.hosts;
    const players =
      kind === "Instance" ? [] : await Promise.all(["ann", "bob"].map((id) => fleet.actor(rooms.player, id).create()));
    const spots = kind === "Entry" ? [] : [await fleet.spot(hasMembers ? rooms.room : rooms.board, "hall").create()];
    if (hasMembers) for (const player of players) await player.request("join", { id: "hall" });
    const objects = [...players, ...spots];
    for (const object of objects) await object.request("startTicking");
    const target = await fleet.addHost();
    await fleet.advance(200);
    const eventsBefore = [...rooms.events];

    const calls = [];
    let relocation;
    for (const number of range(120)) {
      for (const object of objects)
        calls.push(number % 3 === 0 ? object.request("note", number) : object.send("note", number));
      if (number === 30) relocation = source.relocate({ timeoutMs: 2_000 });
      await fleet.advance(1);
    }
    await Promise.all(calls);
    expect(await relocation).toMatchObject(
      policy === "pinned" ? { outcome: "Blocked", reason: "RelocationDisabled" } : { outcome: "Relocated" },
    );
    await fleet.advance(200);

    const home = policy === "pinned" ? source : target;
    for (const object of objects) {
      expect(fleet.hostOf(object).hostId).toBe(home.hostId);
      const ran = rooms.ran.filter(({ id }) => id === object.id);
      expect(ran.map(({ number }) => number)).toEqual(range(120));
      expect([ran[0].hostId, ran.at(-1).hostId]).toEqual([source.hostId, home.hostId]);
      const kept = ran.filter(({ hostId }) => policy !== "recreate" || hostId === target.hostId);
      // The reference is pinned, so this also shows that the generation is the same.
      expect(await object.request("seen")).toEqual(kept.map(({ number }) => number));

      const ticks = rooms.ticks.filter(({ id }) => id === object.id);
      expect(ticks.at(-1).index).toBeGreaterThan(24);
      ticks.forEach(({ index, skipped, scheduledMs }, at) => {
        expect(index).toBe((ticks[at - 1]?.index ?? 0) + skipped + 1);
        expect(scheduledMs).toBeCloseTo(index * 20);
      });
    }
    for (const player of players) expect(await player.request("where")).toBe(hasMembers ? "hall" : undefined);
    if (hasMembers) expect((await spots[0].request("members")).toSorted()).toEqual(["ann", "bob"]);
    expect(rooms.events).toEqual(eventsBefore);
  });
});

test("a pinned member pins its SpotWide room", async () => {
  const { player, room, served } = defineRooms({ actorPolicy: "pinned" });
  await using fleet = await startTestFleet({ ...served, hosts: 1 });
  const hall = await fleet.create(room);
  await fleet.actor(player, "ann").request("join", { id: hall.id });
  await fleet.addHost();
  expect(await fleet.hostOf(hall).relocate({ timeoutMs: 1_000 })).toMatchObject({
    outcome: "Blocked",
    reason: "RelocationDisabled",
  });
});

describe.each(["SpotWide", "PerActor"])("players who hop between %s rooms while both rooms' hosts drain", (mode) => {
  test.each(range(8))("are each in one room, and every callback runs once (seed %i)", async (seed) => {
    const { player, room, served, events } = defineRooms({ mode });
    await using fleet = await startTestFleet({ ...served, seed, latencyMs: 3 });
    const sources = fleet.hosts;
    const rooms = [await fleet.spot(room, "east").create(), await fleet.spot(room, "west").create()];
    for (const [index, each] of rooms.entries())
      if (fleet.hostOf(each) !== sources[index]) await fleet.move(each, sources[index]);
    await fleet.addHost({ appVersion: "2" });
    await fleet.addHost({ appVersion: "2" });

    const ids = range(6).map((index) => `p${index}`);
    const hops = 8;
    const count = (event) => events.filter((each) => each.startsWith(event)).length;
    const asked = ids.map(() => 0);
    let drains;
    await fleet.until(() => {
      ids.forEach((id, index) => {
        if (asked[index] === hops || count(`${id} joined`) < asked[index]) return;
        void fleet.actor(player, id).send("join", { id: rooms[(index + asked[index]++) % 2].id });
      });
      if (count("p0 joined") >= 1 + (seed % 3)) drains ??= sources.map((host) => host.relocate({ targetVersion: "2" }));
      expect(events.filter((event) => event.includes("failed"))).toEqual([]);
      return ids.every((id) => count(`${id} joined`) === hops);
    });
    expect(await Promise.all(drains)).toMatchObject([{ outcome: "Relocated" }, { outcome: "Relocated" }]);
    await fleet.advance(500);

    for (const [index, id] of ids.entries()) {
      const path = range(hops).map((hop) => rooms[(index + hop) % 2].id);
      const own = path.flatMap((to, hop) => [
        ...(hop > 0 ? [`${id} left ${path[hop - 1]}: left`] : []),
        `${id} joined ${to}: welcome`,
      ]);
      expect(events.filter((event) => event.startsWith(id))).toEqual(own);
      expect(await fleet.actor(player, id).request("where")).toBe(path.at(-1));
      for (const each of rooms) {
        const isIn = each.id === path.at(-1);
        const visit = [`${each.id} approved ${id}`, `${each.id} gained ${id}`, `${each.id} lost ${id}: left`];
        const visits = range(hops / 2).flatMap(() => visit);
        expect(events.filter((event) => event.startsWith(each.id) && event.includes(id))).toEqual(
          isIn ? visits.slice(0, -1) : visits,
        );
        expect((await each.request("members")).includes(id)).toBe(isIn);
      }
    }
  });
});

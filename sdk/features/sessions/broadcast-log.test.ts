import { expect, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { MemoryStore } from "../../../sidecar/store/memory/memory-store.ts";
import { seededRandom } from "../../testing/seeded-random.ts";
import { logIn, rooms, startChat, upTo } from "./fixtures/chat.ts";

async function seat(fleet, ids) {
  const room = await fleet.spot(rooms.SpotWide, "r").getOrCreate();
  const players = [];
  for (const id of ids) {
    const player = await logIn(fleet, id);
    await player.actor.request("enter", { type: "SpotWide", id: "r" });
    await fleet.until(() => player.heard.said.includes(`${id} joined`));
    players.push({ ...player, id });
  }
  await fleet.advance(100);
  for (const { heard } of players) heard.said.length = 0;
  return { room, players };
}

test("a broadcast saves the room, and not each of its members", async () => {
  await using fleet = await startChat();
  const { room } = await seat(fleet, ["ann", "bob", "cy"]);
  await room.request("say", "first");
  const save = vi.spyOn(MemoryStore.prototype, "save");
  await room.request("say", "second");
  expect(save.mock.calls.flatMap(([, units]) => units.flat().map(({ key }) => key))).toEqual(["SpotWide/r"]);
});

test.each(upTo(12))("each member hears each broadcast once through crashes and cuts (seed %d)", async (seed) => {
  const random = seededRandom(seed);
  await using fleet = await startChat({ seed, latencyMs: 2, log: silentLog });
  const { room, players } = await seat(fleet, ["ann", "bob", "cy"]);
  const expected = players.map(() => []);
  for (const step of upTo(120)) {
    const { session, id, me } = players[Math.floor(random() * 3)];
    const choice = random();
    if (choice < 0.04) fleet.gateways.disconnect(session, 1_500 * random());
    else if (choice < 0.08) await fleet.crash(room);
    else if (choice < 0.1) await fleet.move(room);
    else if (choice < 0.2) me.request("echo", "").catch(() => {});
    else if (choice < 0.25) await fleet.advance(1_100);
    else {
      const isGossip = choice < 0.35;
      await room.request(isGossip ? "gossip" : "say", isGossip ? id : `line ${step}`);
      players.forEach((each, index) => {
        if (!isGossip || each.id !== id) expected[index].push(isGossip ? `about ${id}` : `line ${step}`);
      });
    }
  }
  await fleet.advance(5_000);
  expect(players.map(({ heard }) => heard.ending ?? heard.said)).toEqual(expected);
});

import { expect, test } from "vitest";
import { addShip, inputOf, newWorld, playersPerArena, step } from "./shooter-rules.ts";

test("a full arena settles at about 200 entities, and drops each body that it stops using", () => {
  const world = newWorld();
  const bodies = new Set();
  for (let i = 0; i < playersPerArena; i++) addShip(world, String(i), (body) => body);
  for (let tick = 0; tick < 300; tick++) {
    for (const [id, ship] of world.ships) ship.input = inputOf(Number(id), tick);
    step(world, { add: (id, at) => bodies.add(id) && at, remove: (id) => bodies.delete(id) });
  }
  expect(world.ships.size + world.shots.size).toBeGreaterThan(185);
  expect(world.ships.size + world.shots.size).toBeLessThan(215);
  expect([...bodies]).toEqual([...world.shots.keys()]);
});

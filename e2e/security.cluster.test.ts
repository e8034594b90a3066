import { expect, test } from "vitest";
import { actors, Game, nameOf, program } from "./fixtures/game.ts";

test("another fleet, another namespace and a caller with no certificate can neither call, drain nor read", async () => {
  const [game, elsewhere] = await Promise.all([Game.open(), Game.open()]);
  await Promise.all([
    game.deploy({ replicas: 1 }),
    game.deploy({ name: "rival", fleet: "rival", replicas: 1 }),
    elsewhere.deploy({ replicas: 1 }),
  ]);
  await game.startLoad();
  const [target] = await game.pods();
  const visit = async (from: Game, pod: string, ...how: string[]) => {
    const visitor = program("visit", `${target.status.podIP}:7700`, `${game.namespace}/arena`, ...how);
    return JSON.parse(await from.run(`exec ${pod} -c handover --`, ...visitor));
  };
  const notOperator = "the admin service takes only the operator";

  // The fleet's own pod gets as far as the greeting, and reads its own keys.
  expect(await visit(game, "load")).toEqual({
    mesh: expect.stringContaining("protocol"),
    read: notOperator,
    drain: notOperator,
    store: "ok 2",
  });
  const refused = {
    mesh: "the mesh takes only sidecars of its own fleet",
    read: notOperator,
    drain: notOperator,
    store: expect.stringContaining("NOPERM"),
  };
  expect(await visit(game, "deployment/rival")).toEqual(refused);
  expect(await visit(elsewhere, "deployment/game")).toEqual(refused);
  const noConnection = expect.stringMatching(
    /certificate required|No connection established|Connection dropped|EPIPE|ECONNRESET/,
  );
  expect(await visit(game, "load", "anonymous")).toEqual({
    mesh: noConnection,
    read: noConnection,
    drain: noConnection,
    store: expect.stringContaining("NOAUTH"),
  });

  const { hosts, moves } = await game.expectCleanLedger();
  expect({ hosts: Object.values(hosts), moves }).toEqual({ hosts: [actors], moves: 0 });
  expect(await game.settled(1)).toEqual([nameOf(target)]);
});

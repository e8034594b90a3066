import { expect, test } from "vitest";
import { world } from "../fixtures/bodies.ts";
import { startTestFleet } from "./index.ts";

test("each host has its own module variables, and its own copy of the SDK works with the kit's", async () => {
  await using fleet = await startTestFleet({ app: new URL("../fixtures/bodies.ts", import.meta.url) });
  const ref = fleet.actor(world, "a");
  await ref.request("addBody");
  await fleet.move(ref);
  expect(await ref.request("addBody")).toEqual([1, 1]);
  await expect(ref.request("decline")).rejects.toMatchObject({ code: "Refused", message: "no" });
});

test("a definition that this copy of the SDK cannot use says where it comes from", async () => {
  const newer = { ...world, options: { ...world.options, gravity: 1 } };
  await expect(startTestFleet({ actors: [newer] })).rejects.toThrow(/another copy of handover.*`gravity`.*npm ls/);
});

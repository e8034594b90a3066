import { expect, test, vi } from "vitest";
import { defineActor } from "../../sdk/index.ts";
import { Rig } from "../fixtures/rig.ts";

const counter = defineActor({
  type: "counter",
  state: () => ({ total: 0 }),
  handlers: { add: (self) => ++self.state.total },
});

test("a link that is idle hangs up, and goes on where it was when it is needed", async () => {
  await using rig = new Rig();
  await rig.start({ actors: [counter] });
  const caller = await rig.start();
  const dial = vi.spyOn(caller.sidecar.environment, "dial");
  const addAfter = async (waitMs) => {
    await rig.driver.advance(waitMs);
    return [await rig.driver.wait(caller.host.actor(counter, "c").request("add")), dial.mock.calls.length];
  };
  expect(await addAfter(0)).toEqual([1, 1]);
  expect(await addAfter(50_000)).toEqual([2, 1]);
  expect(await addAfter(50_000)).toEqual([3, 1]);
  expect(await addAfter(130_000)).toEqual([4, 2]);
});

import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { gate } from "../fixtures/probes.ts";
import { defineActor } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";

test("calls that share a signal add one listener to it, and leave none", async () => {
  const { opened, open } = gate();
  const slow = defineActor({ type: "slow", state: () => ({}), handlers: { hold: () => opened, ping: () => "pong" } });
  await using fleet = await startTestFleet({ actors: [slow], hosts: 1 });
  const controller = new AbortController();
  const { signal } = controller;
  const callMany = (handler) =>
    Array.from({ length: 50 }, () => fleet.actor(slow, "s").request(handler, undefined, { signal }));

  await Promise.all(callMany("ping"));
  expect(getEventListeners(signal, "abort")).toHaveLength(0);

  const codes = Promise.all(callMany("hold").map((call) => call.catch(({ code }) => code)));
  // Node walks a signal's listeners to add one, and warns of a leak from the eleventh on.
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  controller.abort();
  expect(await codes).toEqual(Array(50).fill("Aborted"));
  expect(getEventListeners(signal, "abort")).toHaveLength(0);
  open();
});

test.each([
  [{ timeout: 100 }, "`timeout` is not an option"],
  [100, "must be an object"],
  [{ signal: new AbortController() }, "`signal` must be an AbortSignal"],
])("a call with the options %o is refused, and does not run", async (options, cause) => {
  const tally = defineActor({ type: "tally", state: () => ({ n: 0 }), handlers: { add: (self) => ++self.state.n } });
  await using fleet = await startTestFleet({ actors: [tally], hosts: 1 });
  const ref = fleet.actor(tally, "t");
  const refusal = { code: "InvalidArgument", message: expect.stringContaining(cause) };
  await expect(ref.request("add", undefined, options)).rejects.toMatchObject(refusal);
  await expect(ref.destroy(options)).rejects.toMatchObject(refusal);
  expect(await ref.request("add")).toBe(1);
});

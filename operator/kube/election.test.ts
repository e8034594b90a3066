import fc from "fast-check";
import { expect, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { FakeClock } from "../../sdk/testing/fake-clock.ts";
import { advance } from "../fixtures/time.ts";
import { ApiError } from "./api.ts";
import { Election, electionTimings } from "./election.ts";

function scene() {
  const clock = new FakeClock();
  const leaders = new Set();
  let lease;
  const write = async (_, { metadata, spec }) => {
    if (metadata.resourceVersion !== lease?.metadata.resourceVersion) throw new ApiError(409, "conflict");
    return (lease = { metadata: { resourceVersion: `${metadata.resourceVersion}+` }, spec });
  };
  const api = { get: async () => lease ?? Promise.reject(new ApiError(404, "none")), create: write, patch: write };
  const [a, b] = ["a", "b"].map((identity) => {
    const lead = (term) => (leaders.add(identity), term.addEventListener("abort", () => leaders.delete(identity)));
    return new Election({ api, clock, log: silentLog, namespace: "n", name: "l", identity, lead });
  });
  return { clock, leaders, a, b };
}

test("however rounds race and stall, there is never a second leader, and in the end there is one", async () => {
  const steps = fc.array(fc.tuple(fc.boolean(), fc.boolean(), fc.nat(14_000)), { maxLength: 20 });
  const property = fc.asyncProperty(steps, async (schedule) => {
    const { clock, leaders, a, b } = scene();
    for (const [aRuns, bRuns, waitMs] of [...schedule, ...Array(8).fill([false, true, electionTimings.roundMs])]) {
      await Promise.all([aRuns && a.round(), bRuns && b.round()]);
      expect(leaders.size).toBeLessThanOrEqual(1);
      await advance(clock, waitMs);
    }
    expect([...leaders]).toEqual(["b"]);
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("a leader that resigns is followed at once", async () => {
  const { leaders, a, b } = scene();
  await a.round();
  await a.resign();
  await Promise.all([a.round(), b.round()]);
  expect([...leaders]).toEqual(["b"]);
});

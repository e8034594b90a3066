import { expect, test } from "vitest";
import { FakeClock } from "../../sdk/testing/fake-clock.ts";
import { advance } from "../fixtures/time.ts";
import { WorkQueue } from "./work-queue.ts";

function scene(work, workers = 2) {
  const [clock, term, runs] = [new FakeClock(), new AbortController(), []];
  const reconcile = (key) => (runs.push(`${key}@${clock.now()}`), work(clock));
  return { clock, term, runs, queue: new WorkQueue({ clock, signal: term.signal, workers, reconcile, onResult() {} }) };
}

test("a key runs once for many adds, never beside itself, and on a free worker", async () => {
  const { clock, queue, runs } = scene((time) => new Promise((resolve) => time.after(10, resolve)));
  for (const key of "aa") queue.add(key);
  await advance(clock, 1);
  for (const key of "aabc") queue.add(key);
  await advance(clock, 100);
  expect(runs).toEqual(["a@0", "b@1", "a@10", "c@11"]);
});

test("failures back off, a success forgets them, and the end of the term stops all", async () => {
  const results = ["fail", "fail", "fail", 1000, "fail", 1000];
  const { clock, queue, runs, term } = scene(async () => {
    const result = results.shift();
    if (result === "fail") throw new Error(result);
    return result;
  });
  queue.add("a");
  await advance(clock, 2000);
  term.abort();
  await advance(clock, 60_000);
  expect(runs).toEqual(["a@0", "a@100", "a@300", "a@700", "a@1700", "a@1800"]);
});

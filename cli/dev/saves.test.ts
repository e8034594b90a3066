import { expect, test } from "vitest";
import { Saves } from "./saves.ts";

function started() {
  const saves = new Saves(["/game/data"], ["/game/data/db"]);
  saves.onStartBegun();
  saves.onReport({ kind: "loading", file: "/game/rules.ts", digest: "old" });
  const isSave = (name, atMs, digest = "new") => saves.isSave({ file: `/game/${name}`, atMs, digest: () => digest });
  return { saves, isSave };
}

test("during a start, only a change to what it has read is a save, also if it is heard of later", () => {
  const { saves, isSave } = started();
  const verdicts = () => [
    isSave("rules.ts", 5),
    isSave("rules.ts", 5, "old"),
    isSave("generated.ts", 5),
    isSave("tsconfig.json", 5),
  ];
  expect(verdicts()).toEqual([true, false, false, true]);
  saves.onStartEnded(10);
  expect(verdicts()).toEqual([true, false, false, true]);
});

test("after a start, any source file is a save, even with the same text", () => {
  const { saves, isSave } = started();
  saves.onStartEnded(10);
  expect([isSave("rules.ts", 11, "old"), isSave("worker.ts", 11), isSave("types.d.ts", 11)]).toEqual([
    true,
    true,
    false,
  ]);
});

test("what the app writes and what is ignored is no save, even in a watched folder", () => {
  const { saves, isSave } = started();
  saves.onReport({ kind: "writing", file: "/game/data/log.txt" });
  saves.onStartBegun();
  expect(["data/log.txt", "data/db/wal", "data/db.txt"].map((name) => isSave(name, 5))).toEqual([false, false, true]);
});

test("a file that a start lacked is a save, even if its coarse time is just before the start's end", () => {
  const saves = new Saves([], []);
  saves.onStartBegun();
  saves.onReport({ kind: "lacking", file: "/game/app.ts" });
  saves.onStartEnded(1_000);
  const isSaveAt = (atMs) => saves.isSave({ file: "/game/later.ts", atMs, digest: () => "new" });
  expect([isSaveAt(996), isSaveAt(900)]).toEqual([true, false]);
});

import { expect, test } from "vitest";
import { Account } from "./account.ts";

const books = { steps: 2, faults: [], hooks: ["connect"] };
const history = [
  ["onSeated", ["r", 4]],
  ["onStepped", 1],
  ["onTick", ["r", 5]],
  ["onTick", ["r", 6]],
  ["onUnseated", ["r", 7]],
  ["onTick", ["r", 7]],
  ["onFrame", ["r", 7]],
  ["onStepped", 2],
];

function judge(events, ending = books) {
  const kinds = [];
  const report = (kind) => kinds.push(kind);
  const account = Object.assign(new Account(report), { steps: 2 });
  for (const [method, value] of events) account[method](value);
  account.close(ending, false);
  account.closeVisits(report);
  return kinds;
}

test("a faultless history is clean", () => {
  expect(judge(history)).toEqual([]);
});

test.each(history.map((_, index) => index))("the loss or the repeat of push %i is found", (index) => {
  expect(judge(history.toSpliced(index, 1))).not.toEqual([]);
  if (history[index][0] !== "onUnseated") expect(judge(history.toSpliced(index, 0, history[index]))).not.toEqual([]);
});

test("so are a lost call, a call out of turn and a needless hook", () => {
  expect(judge(history, { ...books, steps: 1 })).toEqual(["lost"]);
  expect(judge(history, { ...books, faults: ["step 2 ran after step 2"] })).toEqual(["reordered"]);
  expect(judge(history, { ...books, hooks: ["connect", "disconnect", "reconnect"] })).toEqual(["callback"]);
});

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import * as note from "../books.ts";
import { check } from "./index.ts";

/** One object and one caller, whose history a test acts out. */
class Story {
  books = note.newBooks();
  stream = note.newStream("caller", "actor/a");
  audit = { host: "A", epoch: 1, intact: true, ticking: false, company: [] };
  others = [];
  #checkpoint = note.newBooks();

  accept() {
    const number = note.noteCall(this.stream);
    note.noteSettled(this.stream, number);
    return number;
  }
  run(number, { books = this.books, host = this.audit.host, epoch = this.audit.epoch } = {}) {
    note.noteMessage(books, "caller", number);
    return [number, "", host, epoch, note.noteTurn(books, host, epoch)];
  }
  request(copy?) {
    const number = this.accept();
    note.noteReceipt(this.stream, number, "", this.run(number, copy));
    return this;
  }
  fail(code, mayHaveRun) {
    const number = this.accept();
    this.stream.failed.push({ number, code, mayHaveRun, message: "" });
    return number;
  }
  move() {
    Object.assign(this.audit, { host: `${this.audit.host}'`, epoch: this.audit.epoch + 1 });
    return this;
  }
  checkpoint() {
    this.#checkpoint = structuredClone(this.books);
    return this;
  }
  crash({ told = true } = {}) {
    this.books = structuredClone(this.#checkpoint);
    this.move();
    if (told) note.noteRecovery(this.books, this.audit.epoch);
    return this;
  }
  other(key, audit) {
    const books = note.newBooks();
    this.others.push([key, { ...this.audit, company: [], books, ...audit }]);
    return books;
  }
  kinds(crashes = false) {
    const audits = new Map([["actor/a", { ...this.audit, books: this.books }], ...this.others]);
    return [...new Set(check({ audits, streams: [this.stream] }, { crashes }).map(({ kind }) => kind))];
  }
}

describe.for([false, true])("with crashes allowed: %s", (crashes) => {
  const kindsAfter = (act) => {
    const story = new Story().request().move().request();
    act(story);
    return story.kinds(crashes);
  };
  const cases = {
    "a clean run": [(s) => s.move().request().run(s.accept())],
    "a loss at the end": [(s) => s.accept(), "lost"],
    "a loss in the middle": [(s) => (s.accept(), s.request()), "lost"],
    "a repeat": [(s) => s.run(2), "repeated"],
    "a swap": [(s) => [s.accept(), s.accept()].reverse().map((number) => s.run(number)), "reordered"],
    "an unanswered request": [(s) => s.run(note.noteCall(s.stream)), "unanswered"],
    "another's reply": [(s) => note.noteReceipt(s.stream, 2, "", [1, "", "A'", 2, 2]), "misanswered"],
    "a message that nobody sent": [(s) => s.run(3), "ran-unsent"],
    "a handler's failure": [(s) => s.fail("HandlerFailed", true), "failed"],
    "ticks with reported skips": [(s) => (note.noteTick(s.books, 1, 0, 1), note.noteTick(s.books, 5, 3, 2))],
    "a repeated tick index": [(s) => [1, 2, 2].map((index) => note.noteTick(s.books, index, 0, 2)), "tick-repeated"],
    "an unreported skip": [(s) => [1, 3].map((index) => note.noteTick(s.books, index, 0, 2)), "tick-jumped"],
    "a timer left behind": [(s) => ((s.audit.ticking = true), note.noteTick(s.books, 1, 0, 1)), "timer-stopped"],
    "changed state": [(s) => (s.audit.intact = false), "state-changed"],
    "an object that cannot be reached": [(s) => s.others.push(["actor/b", "it timed out"]), "unaudited"],
    "an epoch on two hosts, though the second copy is gone and the first ran all": [
      (s) => s.request({ books: structuredClone(s.books), host: "B" }).run(3),
      "two-owners",
    ],
    "an old owner that goes on answering": [
      (s) => s.request({ books: structuredClone(s.books), host: "A", epoch: 1 }).run(3),
      "stale-owner",
    ],
    "a silent return to a checkpoint": [
      (s) => s.checkpoint().request().crash({ told: false }).request(),
      "lost",
      "stale-owner",
    ],
    "a loss between two objects": [
      (s) => s.other("actor/b").lives[0].sent.push({ ...note.newStream("b", "actor/a"), count: 1 }),
      "lost",
    ],
    "a player in two rooms": [
      (s) => {
        s.audit.company = ["room/1"];
        note.noteVisit(s.books, "room/1", "arrivals");
        note.noteVisit(s.other("room/1", { company: ["actor/a"] }), "actor/a", "arrivals");
        s.other("room/2", { company: ["actor/a"] });
      },
      "membership",
      ...(crashes ? [] : ["callback"]),
    ],
  };
  test.for(Object.keys(cases))("%s", (name) => {
    const [act, ...kinds] = cases[name];
    expect(kindsAfter(act)).toEqual(kinds);
  });

  test("any order but the sender's is caught", () => {
    fc.assert(
      fc.property(fc.array(fc.integer({ min: 1, max: 3 }), { maxLength: 5 }), (order) => {
        const story = new Story();
        for (let i = 0; i < 3; i++) story.accept();
        for (const number of order) story.run(number);
        expect(story.kinds(crashes).length === 0).toBe(order.join() === "1,2,3");
      }),
      { seed: 1, numRuns: 1_000, examples: [[[1, 2, 3]]] },
    );
  });
});

describe("a crash", () => {
  const crashed = () => new Story().request().request().checkpoint().crash();

  test("may fail calls, and only in a run that allows crashes", () => {
    const story = crashed();
    story.fail("OutcomeUnknown", true);
    expect(story.request().kinds(true)).toEqual([]);
    expect(story.kinds(false)).toEqual(["failed", "crashed"]);
  });

  test("may take the record of an earlier crash", () => {
    expect(crashed().crash().request().kinds(true)).toEqual([]);
  });

  test("may not take what was answered", () => {
    expect(new Story().request().checkpoint().request().crash().request().kinds(true)).toEqual(["lost"]);
  });

  test("may not take a send that resolved", () => {
    const story = new Story().request().checkpoint();
    story.run(story.accept());
    expect(story.crash().kinds(true)).toEqual(["lost"]);
  });

  test("does not excuse a gap before the checkpoint", () => {
    const story = new Story();
    story.accept();
    expect(story.request().checkpoint().crash().request().kinds(true)).toEqual(["lost"]);
  });

  test("does not excuse what was answered after the recovery", () => {
    const story = crashed();
    expect(story.request({ books: structuredClone(story.books) }).kinds(true)).toEqual(["lost"]);
  });

  test("does not excuse a repeat", () => {
    const story = crashed();
    story.run(1);
    expect(story.kinds(true)).toContain("repeated");
  });

  test("does not excuse running a call that was said not to have run", () => {
    const story = crashed();
    story.run(story.fail("DeadlineExceeded", false));
    expect(story.kinds(true)).toEqual(["ran-unsent"]);
  });

  test("of a sender leaves its last call unsettled, and no message that it does not remember", () => {
    const story = new Story();
    const sender = story.other("actor/b");
    sender.lives[0].sent.push({ ...note.newStream("b", "actor/a"), count: 1, unsettled: [1] });
    expect(story.kinds(true)).toEqual(["unanswered"]);
    note.noteRecovery(sender, 2);
    expect(story.kinds(true)).toEqual([]);
    for (const number of [1, 2]) note.noteMessage(story.books, "b", number);
    expect(story.kinds(true)).toEqual(["ran-unsent"]);
  });
});

test.for([
  [["arrivals", "departures"], []],
  [["arrivals", "arrivals", "departures"], ["callback"]],
  [["arrivals"], ["callback"]],
  [["departures", "arrivals"], ["callback"]],
  [[], ["callback"]],
])("a room that a player has been in heard %j", ([events, kinds]) => {
  const story = new Story();
  note.noteVisit(story.books, "room/1", "arrivals");
  note.noteVisit(story.books, "room/1", "departures");
  const room = story.other("room/1");
  for (const event of events) note.noteVisit(room, "actor/a", event);
  expect(story.kinds()).toEqual(kinds);
});

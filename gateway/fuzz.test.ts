import fc from "fast-check";
import { afterEach, expect, test } from "vitest";
import { fromBase64 } from "../common/base64.ts";
import { fillFromText, pack } from "../proto/handover/client/v1/bytes.ts";
import { framesOf, messageFor } from "../sdk/client/messages.ts";
import { frameText } from "../sdk/features/sessions/events.ts";
import { readBinary, writeBinary } from "./fixtures/page-bytes.ts";
import { values } from "./fixtures/values.ts";
import { readMessage } from "./frames.ts";
import { joined, Outbox } from "./outbox.ts";

const runs = { seed: Number(process.env.FUZZ_SEED ?? 1), numRuns: Number(process.env.FUZZ_RUNS ?? 3_000) };
const fewer = { ...runs, numRuns: runs.numRuns / 10 };
const prototypes = () => [Object, Array, Uint8Array, String].map(({ prototype }) => Reflect.ownKeys(prototype));
const untouched = prototypes();
afterEach(() => expect(prototypes()).toEqual(untouched));

function atHost(text) {
  const frame = JSON.parse(text);
  fillFromText(frame, fromBase64);
  return frame;
}

function pushed(rest, isBinary) {
  const outbox = new Outbox(isBinary);
  outbox.add("[1,1,", rest);
  return joined(outbox.take()[0]);
}

const call = (value, isBinary) => messageFor(pack('[1,1,"send","h"', value, "input"), isBinary);
const hostText = (value) => Buffer.from(frameText('"push","e"', value, "value"));
const withBytes = fc.tuple(fc.uint8Array({ maxLength: 9 }), values);

const insertion = fc.oneof(
  fc.uint8Array({ maxLength: 2 }),
  fc.constantFrom("\0", "\t", '"', "[", "]", ",", "-", "0", "9", "null", "1e9", '"__proto__",'),
);
const edits = fc.array(fc.tuple(fc.nat(), fc.nat(3), insertion), { minLength: 1, maxLength: 3 });

function edited(message, changes) {
  const bytes = [...Buffer.from(message)];
  for (const [at, count, insert] of changes) bytes.splice(at % (bytes.length + 1), count, ...Buffer.from(insert));
  return typeof message === "string" ? Buffer.from(bytes).toString() : Uint8Array.from(bytes);
}

/** Good messages with a few edits, good frames with a wild list of places, and noise. */
function nearly(write, start) {
  const step = fc.oneof(
    fc.constantFrom("__proto__", "constructor", "prototype", "length", "0", 0, 1, -1),
    fc.jsonValue({ maxDepth: 1 }),
  );
  const list = fc.array(fc.tuple(fc.array(step, { maxLength: 3 }), fc.constantFrom(0, 1, 2 ** 32)), { maxLength: 2 });
  const wild = (places) => Buffer.from(`\0${start},[null,{"0":null,"length":"x"}]]\0${JSON.stringify(places)}\0x`);
  return fc.oneof(
    {
      weight: 6,
      arbitrary: fc
        .tuple(withBytes, fc.boolean(), edits)
        .map(([value, form, changes]) => edited(write(value, form), changes)),
    },
    { weight: 3, arbitrary: list.map(wild) },
    fc.uint8Array(),
  );
}

test("any value reaches a host and a client as it was, in both forms", () => {
  const property = fc.property(values, fc.boolean(), (value, isBinary) => {
    expect(atHost(readMessage(call(value, isBinary)).text)).toEqual([1, 1, "send", "h", value]);
    expect(framesOf(pushed(hostText(value), isBinary))).toEqual([[1, 1, "push", "e", value]]);
  });
  fc.assert(property, fewer);
});

test("a codec that follows the page agrees on any value", () => {
  const property = fc.property(withBytes, (value) => {
    expect(call(value, true)).toEqual(writeBinary([1, 1, "send", "h", value]));
    expect(readBinary(pushed(hostText(value), true))).toEqual([1, 1, "push", "e", value]);
  });
  fc.assert(property, fewer);
});

test("the gateway names a cause in its own words, or passes on what a host reads alike", () => {
  const causes = new Set();
  const property = fc.property(nearly(call, '[1,1,"send","h"'), (message) => {
    const received = readMessage(message);
    causes.add(typeof received === "string" ? received : "none");
    if (typeof received === "string") return;
    expect(atHost(received.text)).toEqual(received.frame);
    // The window that a binary client gets rests on this.
    expect(received.text.length).toBeLessThanOrEqual(1.5 * message.length);
  });
  fc.assert(property, runs);
  expect(causes).toContain("none");
  expect(causes.size).toBeGreaterThanOrEqual(10);
  expect([...causes].filter((cause) => !/^(none$|a |the (path|lengths) |bytes are |stream 0 )/.test(cause))).toEqual(
    [],
  );
});

test("the client makes frames of any message, or one `close` that says why not", () => {
  const kinds = new Set();
  const write = (value, isBinary) => pushed(hostText(value), isBinary);
  const property = fc.property(nearly(write, '[1,1,"push","e"'), (message) => {
    for (const frame of framesOf(message)) {
      expect(frame).toBeInstanceOf(Array);
      kinds.add(frame[2]);
      if (frame[2] === "close") expect(frame.slice(3)).toEqual(["Malformed", expect.stringMatching(/gateway: ./)]);
    }
  });
  fc.assert(property, runs);
  expect([...kinds]).toEqual(expect.arrayContaining(["push", "view", "close"]));
});

test("no text of a host's makes the gateway throw", () => {
  const property = fc.property(withBytes, edits, (value, changes) => {
    expect(pushed(edited(hostText(value), changes), true).length).toBeGreaterThan(5);
  });
  fc.assert(property, fewer);
});

import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { pack } from "../proto/handover/client/v1/bytes.ts";
import { framesOf, messageFor } from "../sdk/client/messages.ts";
import { frameText } from "../sdk/features/sessions/events.ts";
import { readBinary, writeBinary } from "./fixtures/page-bytes.ts";
import { readMessage } from "./frames.ts";
import { joined, Outbox } from "./outbox.ts";

// The vectors are published, so no script writes them from the code. A second codec, from the page alone, checks them.
const vectors = JSON.parse(readFileSync(new URL("../docs/client-protocol-vectors.json", import.meta.url), "utf8"));
const bytesOf = (hex) => new Uint8Array(Buffer.from(hex, "hex"));

function withBytes({ frame, bytes }) {
  const whole = structuredClone(frame);
  for (const { path, hex } of bytes) {
    const keys = [frame.length - 1, ...path];
    keys.slice(0, -1).reduce((holder, key) => holder[key], whole)[keys.at(-1)] = bytesOf(hex);
  }
  return whole;
}

function sent(isBinary, write) {
  const outbox = new Outbox(isBinary);
  write(outbox);
  const messages = outbox.take();
  expect(messages.map(({ bytes }) => bytes)).toEqual(messages.map((each) => Buffer.byteLength(joined(each))));
  return messages.map(joined);
}

describe.each(vectors.frames)("$name", (vector) => {
  const frame = withBytes(vector);
  const { text } = vector;
  const binary = bytesOf(vector.binary);

  test("follows the page", () => {
    expect(readBinary(binary)).toEqual(frame);
    expect(writeBinary(frame)).toEqual(binary);
    const list = vector.bytes.map(({ path, hex }) => [path, Buffer.from(hex, "hex").toString("base64")]);
    expect(JSON.parse(vector.sender === "client" ? `[${text}]` : text)).toEqual([[...vector.frame, list]]);
  });

  if (vector.sender === "client")
    test("is what the client writes and the gateway reads", () => {
      const packed = pack(JSON.stringify(frame.slice(0, -1)).slice(0, -1), frame.at(-1), "input");
      expect([messageFor(packed, false), messageFor(packed, true), packed.length]).toEqual([text, binary, text.length]);
      for (const message of [text, binary]) expect(readMessage(message)).toEqual({ frame, text });
    });

  if (vector.sender === "gateway")
    test("is what a host and the gateway write and the client reads", () => {
      const rest = Buffer.from(frameText(JSON.stringify(frame.slice(2, -1)).slice(1, -1), frame.at(-1), "value"));
      const write = (outbox) => outbox.add(`[${frame[0]},${frame[1]},`, rest);
      expect([sent(false, write), sent(true, write)]).toEqual([[text], [binary]]);
      for (const message of [text, binary]) expect(framesOf(message)).toEqual([frame]);
    });
});

test.each(vectors.views)("the view $binary is of stream $stream", ({ stream, body, binary }) => {
  const frame = [stream, 0, "view", bytesOf(body)];
  expect(readBinary(bytesOf(binary))).toEqual(frame);
  expect(sent(true, (outbox) => outbox.addView(stream, bytesOf(body)))).toEqual([bytesOf(binary)]);
  expect(framesOf(bytesOf(binary))).toEqual([frame]);
});

test.each(vectors.refused)("the gateway refuses $name", ({ text, binary, cause }) => {
  expect(readMessage(text ?? bytesOf(binary))).toBe(cause);
});

test("views keep their place among other frames, in both subprotocols", () => {
  const write = (outbox) => {
    outbox.add("[1,1,", Buffer.from('"void"]'));
    outbox.addView(1, Buffer.from("{}"));
    for (const number of [2, 3]) outbox.add(`[1,${number},`, Buffer.from('"void"]'));
  };
  expect(sent(false, write)).toEqual(['[[1,1,"void"],[1,0,"view",{}],[1,2,"void"],[1,3,"void"]]']);
  expect(sent(true, write)).toEqual(['[[1,1,"void"]]', bytesOf("017b7d"), '[[1,2,"void"],[1,3,"void"]]']);
});

test("the clients of a broadcast share one binary form of it", () => {
  const rest = Buffer.from(frameText('"push","map"', new Uint8Array(9), "value"));
  const [first, second] = [1, 2].map((stream) => {
    const outbox = new Outbox(true);
    outbox.add(`[${stream},1,`, rest);
    return outbox.take()[0].pieces[1];
  });
  expect(second).toBe(first);
  expect(first).not.toBe(rest);
});

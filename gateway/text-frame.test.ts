import { once } from "node:events";
import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { Receiver } from "ws";
import { writeTextFrame } from "./text-frame.ts";

test.each([4, 125, 126, 3_071, 3_072, 65_535, 65_536])("`ws` reads a message of %i bytes", async (bytes) => {
  const text = `é${"x".repeat(bytes - 4)}`;
  const socket = new PassThrough();
  const read = once(socket.pipe(new Receiver()), "message");
  writeTextFrame(socket, ["[", Buffer.from(text), "]"], bytes);
  const [message, isBinary] = await read;
  expect([message.toString(), isBinary]).toEqual([`[${text}]`, false]);
});

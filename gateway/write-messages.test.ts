import { PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { Receiver } from "ws";
import { writeMessages } from "./write-messages.ts";

test.each([4, 125, 126, 2_048, 3_072, 65_535, 65_536])("`ws` reads messages of %i bytes", async (bytes) => {
  const text = `é${"x".repeat(bytes - 4)}`;
  const body = Buffer.alloc(bytes - 2, 200);
  const socket = new PassThrough();
  const read = [];
  socket.pipe(new Receiver()).on("message", (message, isBinary) => read.push([message.toString("hex"), isBinary]));
  writeMessages(socket, [
    { isBinary: false, pieces: ["[", Buffer.from(text), "]"], bytes },
    { isBinary: true, pieces: ["\x81\x01", body], bytes },
  ]);
  await expect
    .poll(() => read)
    .toEqual([
      [Buffer.from(`[${text}]`).toString("hex"), false],
      [`8101${body.toString("hex")}`, true],
    ]);
});

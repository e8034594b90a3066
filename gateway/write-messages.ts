import type { Writable } from "node:stream";
import type { Outgoing } from "./outbox.ts";

/** Pieces that are this large on average cost less to write one by one than to copy. */
const uncopiedBytes = 1_024;

/**
 * Writes each message as one WebSocket frame (RFC 6455, section 5.2), and all in one system call. `ws` takes only whole
 * messages, so it would copy a broadcast once more for each client, and it writes the header apart.
 */
export function writeMessages(socket: Writable, messages: readonly Outgoing[]): void {
  let total = 0;
  let count = 0;
  for (const { pieces, bytes } of messages) {
    total += headerBytes(bytes) + bytes;
    count += pieces.length;
  }
  // Pieces that wait for a slow client would keep whole notices in memory.
  if (total < uncopiedBytes * count || socket.writableLength > 0) return void socket.write(copied(messages, total));
  socket.cork();
  for (const message of messages) {
    const header = Buffer.allocUnsafe(headerBytes(message.bytes));
    writeHeader(header, 0, message);
    socket.write(header);
    for (const piece of message.pieces) socket.write(piece, "latin1");
  }
  socket.uncork();
}

function copied(messages: readonly Outgoing[], total: number): Buffer {
  const whole = Buffer.allocUnsafe(total);
  let at = 0;
  for (const message of messages) {
    at += writeHeader(whole, at, message);
    for (const piece of message.pieces) {
      if (typeof piece !== "string") whole.set(piece, at);
      else for (let index = 0; index < piece.length; index++) whole[at + index] = piece.charCodeAt(index);
      at += piece.length;
    }
  }
  return whole;
}

function headerBytes(bytes: number): number {
  return bytes < 126 ? 2 : bytes < 2 ** 16 ? 4 : 10;
}

/** Returns the header's size. */
function writeHeader(target: Buffer, at: number, { isBinary, bytes }: Outgoing): number {
  const size = headerBytes(bytes);
  target[at] = isBinary ? 0x82 : 0x81;
  target[at + 1] = size === 2 ? bytes : size === 4 ? 126 : 127;
  if (size === 4) target.writeUInt16BE(bytes, at + 2);
  if (size === 10) target.writeBigUInt64BE(BigInt(bytes), at + 2);
  return size;
}

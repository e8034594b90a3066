import type { Writable } from "node:stream";
import type { Piece } from "./connection.ts";

/** Pieces that are this large on average cost less to write one by one than to copy. */
const uncopiedBytes = 1_024;

/**
 * Writes a text message as one WebSocket frame (RFC 6455, section 5.2), in one system call. `ws` takes only whole
 * messages, so it would copy a broadcast once more for each client, and it writes the header apart.
 */
export function writeTextFrame(socket: Writable, pieces: readonly Piece[], bytes: number): void {
  // Pieces that wait for a slow client would keep whole notices in memory.
  const isCopied = bytes < uncopiedBytes * pieces.length || socket.writableLength > 0;
  let at = bytes < 126 ? 2 : bytes < 2 ** 16 ? 4 : 10;
  const frame = Buffer.allocUnsafe(isCopied ? at + bytes : at);
  frame[0] = 0x81;
  frame[1] = at === 2 ? bytes : at === 4 ? 126 : 127;
  if (at === 4) frame.writeUInt16BE(bytes, 2);
  if (at === 10) frame.writeBigUInt64BE(BigInt(bytes), 2);
  if (!isCopied) {
    socket.cork();
    for (const piece of [frame, ...pieces]) socket.write(piece);
    return socket.uncork();
  }
  for (const piece of pieces) {
    if (typeof piece !== "string") frame.set(piece, at);
    else for (let index = 0; index < piece.length; index++) frame[at + index] = piece.charCodeAt(index);
    at += piece.length;
  }
  socket.write(frame);
}

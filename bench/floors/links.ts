// The leanest way to join two processes: a raw socket, with no mailbox, deadline, route, acknowledgement or TLS.
import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";

/** A unix socket's path, or a port on loopback. */
export type Place = string | number;

const headBytes = 8;

const optionsOf = (place: Place): { path: string } | { host: string; port: number } =>
  typeof place === "string" ? { path: place } : { host: "127.0.0.1", port: place };

export function dial(place: Place): Socket {
  return connect({ ...optionsOf(place), noDelay: true });
}

export async function listen(place: Place, take: (socket: Socket) => void): Promise<void> {
  await once(createServer({ noDelay: true }, take).listen(optionsOf(place)), "listening");
}

/** A message is its length, a number and its bytes. All that one callback sends goes out in one write. */
export function sendMessage(socket: Socket, id: number, bytes: Uint8Array): void {
  if (socket.writableCorked === 0) {
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
  const head = Buffer.allocUnsafe(headBytes);
  head.writeUInt32LE(bytes.length, 0);
  head.writeUInt32LE(id, 4);
  socket.write(head);
  socket.write(bytes);
}

export function onMessage(socket: Socket, take: (id: number, bytes: Buffer) => void): void {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = headBytes;
  socket.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    if ((held += chunk.length) < needed) return;
    const bytes = chunks.length === 1 ? chunk : Buffer.concat(chunks);
    let at = 0;
    for (; ; at += needed) {
      needed = headBytes + (held - at < headBytes ? 0 : bytes.readUInt32LE(at));
      if (held - at < needed) break;
      take(bytes.readUInt32LE(at + 4), bytes.subarray(at + headBytes, at + needed));
    }
    held -= at;
    chunks = held === 0 ? [] : [bytes.subarray(at)];
  });
}

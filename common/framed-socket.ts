import { fromBinary, toBinary, type DescMessage, type MessageShape } from "@bufbuild/protobuf";
import { once } from "node:events";
import { lstat, stat, unlink } from "node:fs/promises";
import { connect, createServer, Socket } from "node:net";
import { dirname } from "node:path";
import { HandoverError, messageOf } from "./error.ts";
import { limits } from "./limits.ts";
import type { Connect, Wire } from "./wire.ts";

const headerBytes = 4;
const copiedBytes = 64 * 2 ** 10;
/** How long a closed connection waits for a peer that has stopped reading. */
const lingerMs = 5_000;
/** The size of `sun_path`, less its terminator. Node 20 cuts a longer path short without a word. */
const socketPathBytes = process.platform === "linux" ? 107 : 103;

/** Connects to a unix socket. Each batch follows its length, as 4 bytes big-endian. Failure arrives as `close`. */
export function dialFramed<Out extends DescMessage, In extends DescMessage>(
  path: string,
  outSchema: Out,
  inSchema: In,
  incoming: Wire<MessageShape<In>>,
): Wire<MessageShape<Out>> {
  const fault = faultInPath(path);
  const socket = fault === undefined ? connect({ path }) : new Socket().destroy(new Error(fault));
  return frame(socket, outSchema, inSchema, () => incoming).outgoing;
}

export interface FramedListener {
  /** Removes the socket file, and resolves once every connection has been flushed and closed. */
  close(): Promise<void>;
}

/**
 * Listens on a unix socket, in place of a file that a dead process left there. With `anyUser`, processes of other users
 * can connect, so only the directory guards it. Throws InvalidArgument when the path is unusable or in use.
 */
export async function listenFramed<Out extends DescMessage, In extends DescMessage>(
  path: string,
  outSchema: Out,
  inSchema: In,
  accept: Connect<MessageShape<In>, MessageShape<Out>>,
  { anyUser = false }: { anyUser?: boolean } = {},
): Promise<FramedListener> {
  const hangUps = new Set<(reason: string) => void>();
  const server = createServer((socket) => {
    const { hangUp } = frame(socket, outSchema, inSchema, accept);
    hangUps.add(hangUp);
    socket.on("close", () => hangUps.delete(hangUp));
  });
  try {
    await vacate(path);
    await once(server.listen({ path, writableAll: anyUser }), "listening");
  } catch (cause) {
    throw new HandoverError("InvalidArgument", `cannot listen on the socket ${path}: ${messageOf(cause)}`, { cause });
  }
  // A failed accept, for want of file descriptors say, concerns only the process that was connecting.
  server.on("error", () => {});
  return {
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        for (const hangUp of hangUps) hangUp("the listener closed");
      }),
  };
}

function faultInPath(path: string): string | undefined {
  if (path === "") return "the path is empty";
  const bytes = Buffer.byteLength(path);
  return bytes > socketPathBytes ? `the path has ${bytes} bytes, and the limit is ${socketPathBytes}` : undefined;
}

async function vacate(path: string): Promise<void> {
  const fault = faultInPath(path);
  if (fault !== undefined) throw new Error(fault);
  // Binding would report a missing directory as "permission denied".
  await stat(dirname(path));
  const existing = await lstat(path).catch(() => undefined);
  if (existing === undefined) return;
  if (!existing.isSocket()) throw new Error("a file that is not a socket is in the way");
  const probe = connect({ path });
  const refusal = await once(probe, "connect").then(
    () => new Error("another sidecar is listening there"),
    (error: NodeJS.ErrnoException) => (error.code === "ECONNREFUSED" ? undefined : error),
  );
  probe.destroy();
  if (refusal !== undefined) throw refusal;
  await unlink(path);
}

function frame<Out extends DescMessage, In extends DescMessage>(
  socket: Socket,
  outSchema: Out,
  inSchema: In,
  accept: Connect<MessageShape<In>, MessageShape<Out>>,
): { outgoing: Wire<MessageShape<Out>>; hangUp: (reason: string) => void } {
  let open = true;
  const close = (): void => {
    if (!open) return;
    open = false;
    // Reading goes on until the peer hangs up, or its next write would fail before it had read our last batch.
    socket.setTimeout(lingerMs, () => socket.destroy());
    socket.end();
  };
  const hangUp = (reason: string): void => {
    if (!open) return;
    close();
    incoming.close(reason);
  };
  const outgoing: Wire<MessageShape<Out>> = {
    send(batch) {
      if (!open || !socket.writable) return;
      const body = toBinary(outSchema, batch);
      if (body.length > limits.appBatchBytes) return void socket.destroy(oversized(body.length));
      // A second write costs less than a copy only for a large body.
      const isCopied = body.length < copiedBytes;
      const framed = Buffer.allocUnsafe(headerBytes + (isCopied ? body.length : 0));
      framed.writeUInt32BE(body.length);
      if (isCopied) framed.set(body, headerBytes);
      socket.write(framed);
      if (!isCopied) socket.write(body);
    },
    close,
  };
  const incoming = accept(outgoing);
  const split = splitter((body) => {
    if (open) incoming.send(fromBinary(inSchema, body));
  });
  socket.on("data", (chunk: Buffer) => {
    try {
      if (open) split(chunk);
    } catch (caught) {
      socket.destroy();
      hangUp(`a batch could not be handled: ${messageOf(caught)}`);
    }
  });
  socket.on("error", (error) => hangUp(error.message));
  socket.on("close", () => hangUp("the other end closed the connection"));
  return { outgoing, hangUp };
}

/** Cuts a byte stream into bodies. It joins a body's chunks once, and sets no memory aside on a header's word. */
function splitter(onBody: (body: Uint8Array) => void): (chunk: Buffer) => void {
  let held: Buffer[] = [];
  let heldBytes = 0;
  let neededBytes = headerBytes;
  return (chunk) => {
    held.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < neededBytes) return;
    const bytes = held.length === 1 ? chunk : Buffer.concat(held, heldBytes);
    let at = 0;
    for (neededBytes = headerBytes; bytes.length - at >= headerBytes; neededBytes = headerBytes) {
      const length = bytes.readUInt32BE(at);
      if (length > limits.appBatchBytes) throw oversized(length);
      neededBytes += length;
      if (bytes.length - at < neededBytes) break;
      onBody(new Uint8Array(bytes.buffer, bytes.byteOffset + at + headerBytes, length));
      at += neededBytes;
    }
    heldBytes = bytes.length - at;
    held = heldBytes === 0 ? [] : [bytes.subarray(at)];
  };
}

function oversized(bytes: number): Error {
  return new Error(`a batch has ${bytes} bytes, and the limit is ${limits.appBatchBytes}`);
}

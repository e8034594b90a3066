import type { OnReadOpts, Socket } from "node:net";
import { encodeFramed, type Format } from "../proto/format/index.ts";
import { messageOf } from "./error.ts";
import { headerBytes, oversized, Splitter } from "./splitter.ts";
import type { Connect, Wire } from "./wire.ts";

/** What one end of a connection writes and reads, and the most bytes in a batch either way. */
export interface Conversation<Out, In> {
  readonly out: Format<Out>;
  readonly in: Format<In>;
  readonly batchBytes: number;
}

export interface Framed<Out> {
  readonly outgoing: Wire<Out>;
  /** Closes, and tells the receiving end too. */
  readonly hangUp: (reason: string) => void;
}

/** How long a closed connection waits for a peer that has stopped reading. */
const lingerMs = 5_000;

/**
 * Carries batches over a socket. Each follows its length, as 4 bytes big-endian. Failure arrives as `close`. A socket
 * that is yet to be opened is given `onread`, and then reads into place.
 */
export function frame<Out, In>(
  given: Socket | ((onread: OnReadOpts) => Socket),
  conversation: Conversation<Out, In>,
  accept: Connect<In, Out>,
): Framed<Out> {
  const { batchBytes } = conversation;
  let open = true;
  const splitter = new Splitter(batchBytes, (body) => {
    if (open) incoming.send(conversation.in.decode(body));
  });
  const read = (length: number, chunk: Uint8Array): boolean => {
    try {
      if (open) splitter.add(chunk as Buffer, length);
    } catch (caught) {
      socket.destroy();
      hangUp(`a batch could not be handled: ${messageOf(caught)}`);
    }
    return true;
  };
  const socket = typeof given === "function" ? given({ buffer: () => splitter.room(), callback: read }) : given;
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
  const outgoing: Wire<Out> = {
    get isBackedUp() {
      return socket.writableLength > 0;
    },
    send(batch) {
      if (!open || !socket.writable) return;
      const pieces = encodeFramed(conversation.out, batch);
      const bytes = pieces.reduce((sum, { length }) => sum + length, -headerBytes);
      if (bytes > batchBytes) return void socket.destroy(oversized(bytes, batchBytes));
      if (pieces.length === 1) return void socket.write(pieces[0] as Uint8Array);
      socket.cork();
      for (const piece of pieces) socket.write(piece);
      socket.uncork();
    },
    close,
  };
  const incoming = accept(outgoing);
  socket.on("data", (chunk: Buffer) => read(chunk.length, chunk));
  socket.on("error", (error) => hangUp(error.message));
  socket.on("close", () => hangUp("the other end closed the connection"));
  return { outgoing, hangUp };
}

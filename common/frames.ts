import type { Socket } from "node:net";
import { encodePieces, type Format } from "../proto/format/index.ts";
import { Assembly } from "./assembly.ts";
import { messageOf } from "./error.ts";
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

const headerBytes = 4;
/** How long a closed connection waits for a peer that has stopped reading. */
const lingerMs = 5_000;

/** Carries batches over a socket. Each follows its length, as 4 bytes big-endian. Failure arrives as `close`. */
export function frame<Out, In>(
  socket: Socket,
  conversation: Conversation<Out, In>,
  accept: Connect<In, Out>,
): Framed<Out> {
  const { batchBytes } = conversation;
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
  const outgoing: Wire<Out> = {
    send(batch) {
      if (!open || !socket.writable) return;
      const pieces = encodePieces(conversation.out, batch, "prefixed");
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
  const split = splitter(batchBytes, (body) => {
    if (open) incoming.send(conversation.in.decode(body));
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

/** Cuts a byte stream into bodies. */
function splitter(batchBytes: number, onBody: (body: Uint8Array) => void): (chunk: Buffer) => void {
  let unfinished: Assembly | undefined;
  let isHeader = true;
  let neededBytes = headerBytes;
  return (chunk) => {
    for (let at = 0; at < chunk.length || neededBytes === 0;) {
      let bytes = chunk;
      let start = at;
      if (unfinished === undefined && chunk.length - at >= neededBytes) at += neededBytes;
      else {
        at += (unfinished ??= new Assembly(neededBytes)).add(chunk.subarray(at));
        if (!unfinished.isComplete) return;
        [bytes, start, unfinished] = [unfinished.bytes, 0, undefined];
      }
      if (!isHeader) onBody(new Uint8Array(bytes.buffer, bytes.byteOffset + start, neededBytes));
      neededBytes = isHeader ? bytes.readUInt32BE(start) : headerBytes;
      if (neededBytes > batchBytes) throw oversized(neededBytes, batchBytes);
      isHeader = !isHeader;
    }
  };
}

function oversized(bytes: number, batchBytes: number): Error {
  return new Error(`a batch has ${bytes} bytes, and the limit is ${batchBytes}`);
}

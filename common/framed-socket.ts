import { once } from "node:events";
import { lstat, stat, unlink } from "node:fs/promises";
import { connect, createServer, type OnReadOpts, Socket } from "node:net";
import { dirname } from "node:path";
import { HandoverError, messageOf } from "./error.ts";
import { type Conversation, frame } from "./frames.ts";
import type { Connect, Wire } from "./wire.ts";

/** The size of `sun_path`, less its terminator. Node 20 cuts a longer path short without an error. */
const socketPathBytes = process.platform === "linux" ? 107 : 103;

/** Connects to a unix socket. Failure arrives as `close`. */
export function dialFramed<Out, In>(path: string, conversation: Conversation<Out, In>, incoming: Wire<In>): Wire<Out> {
  const fault = faultInPath(path);
  const socket =
    fault === undefined ? (onread: OnReadOpts) => connect({ path, onread }) : new Socket().destroy(new Error(fault));
  return frame(socket, conversation, () => incoming).outgoing;
}

export interface FramedListener {
  /** Removes the socket file, and resolves once every connection has been flushed and closed. */
  close(): Promise<void>;
}

/**
 * Listens on a unix socket, in place of a file that a dead process left there. With `anyUser`, processes of other users
 * can connect, so only the directory guards it. Throws InvalidArgument when the path is unusable or in use.
 */
export async function listenFramed<Out, In>(
  path: string,
  conversation: Conversation<Out, In>,
  accept: Connect<In, Out>,
  { anyUser = false }: { anyUser?: boolean } = {},
): Promise<FramedListener> {
  const hangUps = new Set<(reason: string) => void>();
  const server = createServer({ pauseOnConnect: true }, (socket) => {
    const { hangUp } = frame((onread) => reopened(socket, onread), conversation, accept);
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

/**
 * The same connection, reading into place. Node gives `onread` only to a socket that it is constructing, so the accepted one
 * hands over its handle, and closes when the new one does. Without this, plain reads that alternate with the mesh's TLS
 * reads cost Node 24 a buffer of 64 KiB each, and a full collection every 500 messages.
 */
function reopened(accepted: Socket, onread: OnReadOpts): Socket {
  const options = { handle: Reflect.get(accepted, "_handle") as never, onread };
  Reflect.set(accepted, "_handle", null);
  return new Socket(options).on("close", () => accepted.destroy());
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

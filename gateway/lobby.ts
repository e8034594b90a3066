import { limits } from "../common/limits.ts";
import { Crowd } from "./crowd.ts";

/** What the lobby uses of a TCP socket. */
export interface WaitingSocket {
  readonly bytesRead: number;
  readonly destroyed: boolean;
  destroy(): void;
}

/**
 * Every socket that has no seat: one that has not finished its request, has not begun a session, or is being closed.
 * A newcomer is never turned away for them. The site that has the most loses its oldest instead.
 */
export class Lobby {
  /** How many sockets have been dropped, by what ran short. */
  readonly dropped: Record<"room" | "bytes", number> = { room: 0, bytes: 0 };

  readonly #sockets = new Crowd<WaitingSocket>();
  /** What each socket had read when it entered. A session's earlier traffic is no longer in memory. */
  readonly #bytesBefore = new Map<WaitingSocket, number>();
  readonly #maxConnections: number;
  readonly #seats: { readonly taken: number };

  constructor(maxConnections: number, seats: { readonly taken: number }) {
    this.#maxConnections = maxConnections;
    this.#seats = seats;
  }

  get size(): number {
    return this.#sockets.size;
  }

  /** A socket enters again when its site becomes known, and when it loses its seat. */
  enter(socket: WaitingSocket, site: string): void {
    if (socket.destroyed) return;
    if (!this.#bytesBefore.has(socket)) this.#bytesBefore.set(socket, socket.bytesRead);
    this.#sockets.add(socket, site);
    // Free seats count as room, so the clients of a gateway that has died can all resume at once.
    const spare = Math.min(limits.spareSockets, 16 + this.#maxConnections);
    const room = spare + this.#maxConnections - this.#seats.taken;
    while (this.size > room) this.#drop(this.#sockets.firstToGo!, "room");
  }

  leave(socket: WaitingSocket): void {
    this.#sockets.delete(socket);
    this.#bytesBefore.delete(socket);
  }

  /** Half-sent headers and messages stay in memory. Past their limit, the sockets over an even share of it go. */
  trim(): void {
    let total = 0;
    for (const [socket, before] of this.#bytesBefore) total += socket.bytesRead - before;
    if (total <= limits.lobbyBytes) return;
    const share = limits.lobbyBytes / this.size;
    for (const [socket, before] of this.#bytesBefore)
      if (socket.bytesRead - before > share) this.#drop(socket, "bytes");
  }

  #drop(socket: WaitingSocket, shortage: keyof Lobby["dropped"]): void {
    this.leave(socket);
    this.dropped[shortage]++;
    socket.destroy();
  }
}

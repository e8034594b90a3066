import { messageOf } from "../../common/error.ts";
import { readHead } from "../sync/copy.ts";
import { Update } from "../sync/format.ts";
import { type CallerHost, callerOf } from "./caller.ts";
import { LiveRoom } from "./room.ts";
import type { ClientStream } from "./stream.ts";
import { tell } from "./tell.ts";
import { SessionError } from "./types.ts";

interface Wait {
  readonly type: string;
  readonly id?: string;
  readonly onRoom: (room: LiveRoom) => void;
  readonly onError?: (error: SessionError) => void;
}

/** The rooms that a session's Actors are in, as their view frames tell. */
export class Rooms {
  readonly #host: CallerHost;
  /** The latest comes last. */
  readonly #rooms = new Map<ClientStream, LiveRoom>();
  readonly #waits = new Set<Wait>();
  #ending: SessionError | undefined;

  constructor(host: CallerHost) {
    this.#host = host;
  }

  /** Calls `onRoom` for each such room that the session is in, now and later. Returns how to stop. */
  follow(wait: Wait): () => void {
    this.#waits.add(wait);
    for (const room of [...this.#rooms.values()].reverse())
      if (this.#waits.has(wait) && isFor(wait, room)) tell(wait.onRoom, room);
    return () => void this.#waits.delete(wait);
  }

  first(type: string, id?: string): Promise<LiveRoom> {
    return new Promise((resolve, reject) => {
      if (this.#ending) throw this.#ending;
      const wait: Wait = {
        type,
        id,
        onRoom: (room) => this.#waits.delete(wait) && resolve(room),
        onError: (error) => this.#waits.delete(wait) && reject(error),
      };
      this.follow(wait);
    });
  }

  /** Returns what is wrong with the update, if anything. */
  receive(stream: ClientStream, body: Uint8Array): SessionError | void {
    let room = this.#rooms.get(stream);
    try {
      const { kind, room: named, reader } = readHead(body);
      if (kind !== Update.change && room && !(named && isFor(named, room))) room = void this.leave(stream);
      if (kind === Update.noRoom) return;
      if (kind === Update.failed) {
        const error = new SessionError("HandlerFailed", "the server could not make this player's view of the room");
        for (const wait of this.#waits) if (isFor(wait, named!)) wait.onError?.(error);
        return this.#host.report(error);
      }
      if (room) {
        room.apply(kind, reader);
        return room.announce();
      }
      const entered = new LiveRoom(named!);
      entered.apply(kind, reader);
      Object.assign(
        entered,
        callerOf(this.#host, stream, `${entered.type}/${entered.id}/`, () => entered.ending),
      );
      this.#rooms.set(stream, entered);
      for (const wait of Array.from(this.#waits)) if (isFor(wait, entered)) tell(wait.onRoom, entered);
    } catch (caught) {
      return new SessionError("Malformed", messageOf(caught));
    }
  }

  leave(
    stream: ClientStream,
    error: SessionError = new SessionError("Left", "the Actor has left the room"),
  ): SessionError {
    this.#rooms.get(stream)?.end(error);
    this.#rooms.delete(stream);
    return error;
  }

  end(error: SessionError): void {
    this.#ending = error;
    for (const stream of this.#rooms.keys()) this.leave(stream, error);
    for (const wait of this.#waits) wait.onError?.(error);
  }
}

function isFor({ type, id }: Pick<Wait, "type" | "id">, room: Pick<LiveRoom, "type" | "id">): boolean {
  return type === room.type && (id ?? room.id) === room.id;
}

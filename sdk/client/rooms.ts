import { messageOf } from "../../common/error.ts";
import type { Address } from "../api/calls.ts";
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
  /** Two Actors of a session can be in one room, each with its own view. */
  readonly actor?: Address;
  readonly onRoom: (room: LiveRoom) => void;
  readonly onError?: (error: SessionError) => void;
}

/** The rooms that a session's Actors are in, as their view frames tell. */
export class Rooms {
  readonly #host: CallerHost;
  /** The latest comes last. */
  readonly #rooms = new Map<ClientStream, LiveRoom>();
  /** The rooms whose last update was a failure. The server says so only once. */
  readonly #failing = new Map<ClientStream, Address>();
  readonly #waits = new Set<Wait>();
  #ending: SessionError | undefined;

  constructor(host: CallerHost) {
    this.#host = host;
  }

  /** Calls `onRoom` for each such room that the session is in, now and later. Returns how to stop. */
  follow(wait: Wait): () => void {
    this.#waits.add(wait);
    for (const [stream, room] of [...this.#rooms].reverse())
      if (this.#waits.has(wait) && isFor(wait, room, stream)) tell(wait.onRoom, room);
    for (const [stream, room] of this.#failing) if (isFor(wait, room, stream)) wait.onError?.(viewFailure());
    return () => void this.#waits.delete(wait);
  }

  first(type: string, id?: string, actor?: Address): Promise<LiveRoom> {
    return new Promise((resolve, reject) => {
      if (this.#ending) throw this.#ending;
      const wait: Wait = {
        type,
        id,
        actor,
        onRoom: (room) => this.#waits.delete(wait) && resolve(room),
        onError: (error) => this.#waits.delete(wait) && reject(error),
      };
      this.follow(wait);
    });
  }

  /** Returns what is wrong with the update, if anything. */
  receive(stream: ClientStream, body: Uint8Array): SessionError | void {
    let room = this.#rooms.get(stream);
    this.#failing.delete(stream);
    try {
      const { kind, room: named, reader } = readHead(body);
      if (kind !== Update.change && room && !(named && isFor(named, room, stream))) room = void this.leave(stream);
      if (kind === Update.noRoom) return;
      if (kind === Update.failed) {
        const error = viewFailure();
        this.#failing.set(stream, named!);
        for (const wait of this.#waits) if (isFor(wait, named!, stream)) wait.onError?.(error);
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
      for (const wait of Array.from(this.#waits)) if (isFor(wait, entered, stream)) tell(wait.onRoom, entered);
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
    this.#failing.delete(stream);
    return error;
  }

  end(error: SessionError): void {
    this.#ending = error;
    for (const stream of this.#rooms.keys()) this.leave(stream, error);
    for (const wait of this.#waits) wait.onError?.(error);
  }
}

function viewFailure(): SessionError {
  return new SessionError("HandlerFailed", "the server could not make the view");
}

function isFor({ type, id, actor }: Pick<Wait, "type" | "id" | "actor">, room: Address, stream: ClientStream): boolean {
  return type === room.type && (id ?? room.id) === room.id && (actor ?? stream.actor) === stream.actor;
}

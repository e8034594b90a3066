import type { Clock } from "../../common/clock.ts";
import type { Address } from "../api/calls.ts";
import type { Caller } from "./caller.ts";
import { tell } from "./tell.ts";

/** A join that waits this long for its room's view asks whether the Actor is still in that room. */
const askAfterMs = 1_000;

/** What matchmaking uses of its session. */
interface Host {
  readonly actors: readonly Address[];
  readonly closed: Promise<Error>;
  actor(type: string, id?: string): Caller;
  on(event: string, listener: (rooms: never) => void): () => void;
  room(type: string, id: string, actor?: Address): Promise<object>;
}

export interface JoinOptions {
  readonly actor?: string;
  readonly id?: string;
}

/** A session's joins and lists of rooms. */
export class Matchmaker {
  /** How many wait for a view or a first list. */
  waiting: number = 0;
  readonly #host: Host;
  readonly #clock: Pick<Clock, "after">;
  /** Of the open lists. Those with one name are one list to the server. */
  readonly #names: string[] = [];

  constructor(host: Host, clock: Pick<Clock, "after">) {
    this.#host = host;
    this.#clock = clock;
  }

  async request(name: string, input: unknown, actor?: string): Promise<unknown> {
    const { type, id } = actor ? { type: actor, id: undefined } : this.#host.actors[0]!;
    return this.#host.actor(type, id).request(name, input);
  }

  async join(how: "match" | "join" | "create", type: string, { actor, ...options }: JoinOptions = {}): Promise<object> {
    const { id } = (await this.request("$join", [how, type, options], actor)) as Address;
    let isOver = false;
    return this.#wait((resolve, reject) => {
      const askLater = (): unknown =>
        this.#clock.after(askAfterMs, () => {
          if (!isOver) this.request("$within", `${type}/${id}`, actor).then(askLater, reject);
        });
      const joiner = this.#host.actors.find((each) => each.type === (actor ?? each.type));
      this.#host.room(type, id, joiner).then(resolve, reject);
      askLater();
    }).finally(() => (isOver = true));
  }

  async watch(type: string, query: object = {}): Promise<object> {
    const name = JSON.stringify([type, query]);
    const names = this.#names;
    const listeners = new Set<(rooms: never) => void>();
    let stop: (() => void) | undefined;
    const list = {
      rooms: [],
      onUpdate(listener: (rooms: never) => void): () => void {
        listeners.add(listener);
        return () => void listeners.delete(listener);
      },
      close: (): void => {
        if (!stop) return;
        stop();
        stop = undefined;
        names.splice(names.indexOf(name), 1);
        this.request("$watch", [names]).catch(() => {});
      },
    };
    return this.#wait((resolve, reject) => {
      stop = this.#host.on(`$rooms ${name}`, (rooms) => {
        resolve(list);
        // The list comes again after each move of the Actor.
        if (JSON.stringify(rooms) === JSON.stringify(list.rooms)) return;
        list.rooms = rooms;
        for (const listener of listeners) tell(listener, rooms);
      });
      names.push(name);
      this.request("$watch", [names, name]).catch((error: unknown) => (list.close(), reject(error)));
      void this.#host.closed.then(reject);
    });
  }

  #wait(start: (resolve: (value: object) => void, reject: (error: unknown) => void) => void): Promise<object> {
    this.waiting++;
    return new Promise(start).finally(() => this.waiting--);
  }
}

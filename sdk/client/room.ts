import type { Address } from "../api/calls.ts";
import { ViewCopy } from "../sync/copy.ts";
import type { Watcher } from "./room-types.ts";
import { tell } from "./tell.ts";
import type { SessionError } from "./types.ts";

/** One stay in a room. Its session gives it its calls. room-types.ts describes it. */
export class LiveRoom extends ViewCopy {
  readonly type: string;
  readonly id: string;
  readonly left: Promise<SessionError>;
  ending: SessionError | undefined;
  readonly #listeners = new Set<() => void>();
  #resolveLeft!: (error: SessionError) => void;

  constructor({ type, id }: Address) {
    super();
    this.type = type;
    this.id = id;
    this.left = new Promise((resolve) => (this.#resolveLeft = resolve));
  }

  onUpdate(listener: (view: object) => void): () => void {
    return this.#listen(() => tell(listener, this.view));
  }

  watch(select: (view: object) => unknown, watcher: Watcher<unknown, unknown>): () => void {
    let known = new Map<unknown, unknown>();
    const compare = (changed?: ReadonlySet<unknown>): void => {
      const old = known;
      known = this.ending ? new Map() : entriesOf(select(this.view));
      for (const [key, value] of old) if (!known.has(key)) tell(watcher.removed, value, key);
      for (const [key, value] of known) {
        if (!old.has(key)) tell(watcher.added, value, key);
        else if (!Object.is(old.get(key), value) || changed?.has(value)) tell(watcher.changed, value, key);
      }
    };
    compare();
    const listener = (): void => tell(compare, this.changed);
    void this.left.then(() => this.#listeners.has(listener) && listener());
    return this.#listen(listener);
  }

  /** Tells the listeners of the update that has just been applied. One that is added meanwhile has seen it already. */
  announce(): void {
    for (const listener of Array.from(this.#listeners)) if (this.#listeners.has(listener)) listener();
  }

  end(error: SessionError): void {
    this.#resolveLeft((this.ending ??= error));
  }

  #listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }
}

function entriesOf(collection: unknown): Map<unknown, unknown> {
  const isIterable = collection instanceof Map || collection instanceof Set || Array.isArray(collection);
  return new Map(isIterable ? (collection as Map<unknown, unknown>).entries() : Object.entries(collection ?? {}));
}

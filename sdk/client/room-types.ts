/** Each gets the entry and its key: a Map's key, an array's index or an object's field. */
export interface Watcher<Key, Value> {
  /** Also runs at once, for the entries that are there. */
  readonly added?: (value: Value, key: Key) => unknown;
  /** The entry has another value, or something within it has. */
  readonly changed?: (value: Value, key: Key) => unknown;
  /** Also runs for every entry when the room is left. */
  readonly removed?: (value: Value, key: Key) => unknown;
}

type WatcherOf<Collection> = [Collection] extends [ReadonlyMap<infer Key, infer Value>]
  ? Watcher<Key, Value>
  : [Collection] extends [ReadonlySet<infer Value>]
    ? Watcher<Value, Value>
    : [Collection] extends [readonly (infer Value)[]]
      ? Watcher<number, Value>
      : Watcher<keyof Collection, Collection[keyof Collection]>;

/** What a client sees of a room. The `on` and `watch` methods return how to stop listening. */
export interface LiveView<View> {
  /** It is changed in place, and its objects keep their identity, also through a move, a resume or a crash. */
  readonly view: View;
  /** Of the last update: the index of the room's tick, or 0 in a room with no quick timer. */
  readonly tick: number;
  /** Of the last update: the server's `self.now()`. */
  readonly time: number;
  /** The number of this client's last call whose effect is in the view. `send` and `sendLatest` return such numbers. */
  readonly input: number;
  onUpdate(listener: (view: View) => unknown): () => void;
  /** Follows the entries of one Map, Set, array or object of the view. */
  watch<Collection extends object | undefined>(
    select: (view: View) => Collection,
    watcher: NoInfer<WatcherOf<NonNullable<Collection>>>,
  ): () => void;
}

export interface InterpolateOptions {
  /** The names of the numbers to blend, wherever they are in the view, as in `["x", "y"]`. */
  readonly fields: readonly string[];
  /** Likewise, for angles in radians, which turn the short way round. */
  readonly angles?: readonly string[];
  /** How far behind the newest update to draw. 100 unless given. */
  readonly delayMs?: number;
  /** A field that changes by this much in one update jumps, as in a respawn. */
  readonly teleport?: number;
}

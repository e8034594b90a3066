import type { Address } from "../api/calls.ts";
import { tell } from "./tell.ts";

type Listener = (value: never, to: Address) => void;

// The session's own topics are numbers, so no event of a game has their names.
export const statusTopic = 0;
export const errorTopic = 1;
export const rewindTopic = 2;
export const backlogTopic = 3;

/** A session's `on` methods. */
export class Listeners {
  /** The lists are replaced and never changed, so a listener may add or remove one. */
  readonly #lists = new Map<string | number, readonly Listener[]>();

  on(topic: string | number, listener: Listener): () => void {
    const lists = this.#lists;
    lists.set(topic, [...(lists.get(topic) ?? []), listener]);
    return () =>
      void lists.set(
        topic,
        lists.get(topic)!.filter((each) => each !== listener),
      );
  }

  onStatus(listener: Listener): () => void {
    return this.on(statusTopic, listener);
  }

  onError(listener: Listener): () => void {
    return this.on(errorTopic, listener);
  }

  onRewind(listener: Listener): () => void {
    return this.on(rewindTopic, listener);
  }

  onBacklog(listener: Listener): () => void {
    return this.on(backlogTopic, listener);
  }

  /** Returns whether anybody was listening. */
  protected tell(topic: string | number, value: unknown, to?: Address): boolean {
    const listeners = this.#lists.get(topic) ?? [];
    for (const listener of listeners) tell(listener, value as never, to!);
    return listeners.length > 0;
  }
}

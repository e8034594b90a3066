import type { Cancel } from "../../common/clock.ts";
import type { Page } from "../client/reload.ts";

/** A browser's tab, whose storage outlasts its pages. */
export class TestTab implements Page {
  readonly game: string = "test";
  readonly items: Map<string, string>;
  #watchers = new Set<{ hide(): void; show(): void }>();

  /** Given another tab's `items`, it is a duplicate of that tab. */
  constructor(items: ReadonlyMap<string, string> = new Map()) {
    this.items = new Map(items);
  }

  storage(): ReturnType<Page["storage"]> {
    const { items } = this;
    return {
      getItem: (key) => items.get(key) ?? null,
      setItem: (key, text) => void items.set(key, text),
      removeItem: (key) => void items.delete(key),
    };
  }

  watch(hide: () => void, show: () => void): Cancel {
    const watchers = this.#watchers;
    const watcher = { hide, show };
    watchers.add(watcher);
    return () => void watchers.delete(watcher);
  }

  /** The page goes away. Returns how to bring it back as it was, as the Back button may. */
  leave(): () => void {
    const watchers = this.#watchers;
    this.#watchers = new Set();
    for (const watcher of watchers) watcher.hide();
    return () => {
      this.#watchers = watchers;
      for (const watcher of watchers) watcher.show();
    };
  }
}

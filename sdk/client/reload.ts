import type { Cancel } from "../../common/clock.ts";
import { callWindow } from "../../proto/handover/client/v1/client.ts";
import type { Address } from "../api/calls.ts";
import type { ClientStream } from "./stream.ts";

// A session is in storage only while no page has it: a page puts it there as it goes, and the next takes it out. So a
// duplicated tab copies nothing, and a page that dies leaves no stale numbers. Both log in afresh.

/** What a session uses of the page that it lives in. */
export interface Page {
  /** Tells this game's sessions from those of others on the same origin. */
  readonly game: string;
  /** It may throw, and so may each of its methods. */
  storage(): Pick<Storage, "getItem" | "setItem" | "removeItem">;
  /** `hide` runs as the page goes away, and `show` if the browser brings it back as it was. */
  watch(hide: () => void, show: () => void): Cancel;
}

export type SavedStream = [
  token: string,
  actor: number,
  isRoom: boolean,
  received: number,
  accepted: number,
  /** No call after this one has been sent. */
  lastSent: number,
];

export type SavedSession = [attempt: number, actors: Address[], streams: SavedStream[]];

const format = 1;

export function savedStream(stream: ClientStream, actors: readonly Address[]): SavedStream {
  const { token, actor, isRoom, received, accepted, fixed } = stream;
  return [token, actors.indexOf(actor), isRoom, received, accepted, Math.min(fixed, accepted + callWindow.calls)];
}

export function browserPage(url: string | readonly string[]): Page {
  return {
    game: String([url].flat().sort()),
    storage: () => sessionStorage,
    watch(hide, show) {
      const watching = new AbortController();
      globalThis.addEventListener?.("pagehide", hide, watching);
      globalThis.addEventListener?.("pageshow", show, watching);
      return () => watching.abort();
    },
  };
}

/** The place in a page's storage for the session of one login. Storage that fails is as good as empty. */
export class Shelf {
  readonly #page: Page;
  readonly #key: string;
  /** The JSON that this page last stored. */
  #stored: string | undefined;

  /** `login` holds the credentials, which are not stored. */
  constructor(page: Page, login: string) {
    this.#page = page;
    this.#key = `handover.${format}.${checksum(page.game + login)}`;
  }

  /** `show` hears whether another page has had the session while this one was hidden. */
  watch(hide: () => void, show: (isTaken: boolean) => void): Cancel {
    let isHidden = false;
    return this.#page.watch(
      () => {
        isHidden = true;
        this.#stored = undefined;
        hide();
      },
      () => {
        // A page is also shown when it has loaded.
        if (isHidden) show(this.#stored !== JSON.stringify(this.take()));
        isHidden = false;
      },
    );
  }

  put(session: SavedSession): void {
    const text = JSON.stringify(session);
    try {
      this.#page.storage().setItem(this.#key, checksum(text) + text);
      this.#stored = text;
    } catch {
      // The next page logs in.
    }
  }

  take(): SavedSession | undefined {
    try {
      const storage = this.#page.storage();
      const item = storage.getItem(this.#key) ?? "";
      storage.removeItem(this.#key);
      const text = item.slice(item.indexOf("["));
      return item === checksum(text) + text ? (JSON.parse(text) as SavedSession) : undefined;
    } catch {
      return undefined;
    }
  }
}

/** FNV-1a. The browser's own hashes are asynchronous, and `pagehide` does not wait. */
function checksum(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash >>> 0;
}

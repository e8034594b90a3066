import { limits } from "../../common/limits.ts";
import { callWindow } from "../../proto/handover/client/v1/client.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { logThrown, type Turn, type Work } from "../runtime/turn.ts";
import { runClientCall } from "./client-calls.ts";
import type { Outlet } from "./outlet.ts";

/** What all the Actors of a session have run and not yet reported is at most half of its client's window. */
const shares = 2 * limits.actorsPerSession;
const reportAfter = { calls: callWindow.calls / shares, bytes: callWindow.bytes / shares };

/**
 * The calls of one client that wait for their turns. It takes one place in its unit's queue however many they are, so
 * a busy client holds up only itself. The gateway keeps each call until it has run, so these may be dropped at any time.
 */
export class Inbox implements Work {
  readonly object: LiveObject;
  readonly name: string = "$client";
  readonly #outlet: Outlet;
  #frames: string[] = [];
  /** The number of the last call that has come. */
  #last = 0;
  #hasAsked = false;
  #unreportedCalls = 0;
  #unreportedBytes = 0;

  constructor(outlet: Outlet) {
    this.#outlet = outlet;
    this.object = outlet.object;
  }

  add(number: number, frame: string): void {
    const next = Math.max(this.#last, this.#outlet.kept.handled) + 1;
    if (number < next) return;
    if (number > next) return this.#askAgain();
    this.#last = number;
    this.#hasAsked = false;
    if (this.#frames.push(frame) === 1) this.object.unit.accept(this);
  }

  clear(): void {
    this.#frames = [];
    this.#last = 0;
    this.#hasAsked = false;
  }

  /** If the unit runs here again, the calls come anew, and so after its mailbox, which may hold the news of a join. */
  onDropped(): void {
    this.#outlet.later(this.name, () => {
      this.clear();
      this.#askAgain();
    });
  }

  perform(self: TurnSelf): unknown {
    const frame = this.#frames.shift();
    if (frame === undefined) return undefined;
    if (this.#frames.length > 0) this.object.unit.accept(this);
    this.#unreportedCalls++;
    this.#unreportedBytes += frame.length;
    return runClientCall(self, this.#outlet, frame);
  }

  finish({ failed, error }: Turn): void {
    if (failed) logThrown(this.object, this.name, error);
    if (this.#unreportedCalls < reportAfter.calls && this.#unreportedBytes < reportAfter.bytes) return;
    this.#unreportedCalls = this.#unreportedBytes = 0;
    this.#outlet.reportPosition(false);
  }

  #askAgain(): void {
    if (!this.#hasAsked) this.#outlet.reportPosition(true);
    this.#hasAsked = true;
  }
}

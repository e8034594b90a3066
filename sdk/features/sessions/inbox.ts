import { limits } from "../../../common/limits.ts";
import { HostState } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import { callWindow } from "../../../proto/handover/client/v1/client.ts";
import { logThrown } from "../../core/hooks.ts";
import type { LiveObject, ObjectTurn, ObjectWork, TurnSelf } from "../../core/object.ts";
import { awaitsNews } from "../membership/wishes.ts";
import { type CallStream, runClientCall } from "./client-calls.ts";

/** What an inbox uses of its stream. */
export interface InboxStream extends CallStream {
  readonly object: LiveObject;
  later(name: string, perform: () => unknown): void;
  reportPosition(resend: boolean): void;
}

/** What all the Actors of a session have run and not yet reported is at most half of its client's window. */
const shares = 2 * limits.actorsPerSession;
const reportAfter = { calls: callWindow.calls / shares, bytes: callWindow.bytes / shares };

/**
 * The calls of one client that wait for their turns. It takes one place in its unit's queue however many they are, so
 * a busy client holds up only itself. The gateway keeps each call until it has run, so these may be dropped at any time.
 */
export class Inbox implements ObjectWork {
  readonly object: LiveObject;
  readonly name: string = "$client";
  readonly #outlet: InboxStream;
  #frames: string[] = [];
  /** The number of the last call that has come. */
  #last = 0;
  #hasAsked = false;
  #hasPlace = false;
  #unreportedCalls = 0;
  #unreportedBytes = 0;

  constructor(outlet: InboxStream) {
    this.#outlet = outlet;
    this.object = outlet.object;
  }

  add(number: number, frame: string): void {
    const next = Math.max(this.#last, this.#outlet.kept.handled) + 1;
    if (number < next) return;
    if (number > next) return this.#askAgain();
    this.#last = number;
    this.#hasAsked = false;
    this.#frames.push(frame);
    this.#takePlace();
  }

  clear(): void {
    this.#frames = [];
    this.#last = 0;
    this.#hasAsked = false;
  }

  /**
   * If the unit runs here again, the calls go on at once: a room that a crowd is leaving would pause again before they
   * could come anew. Those of an Actor that has changed Spots do come anew, and so after the news in its mailbox.
   */
  onDropped(): void {
    this.#outlet.later(this.name, () => {
      this.#hasPlace = false;
      if (!awaitsNews(this.object)) return this.#takePlace();
      this.clear();
      this.#askAgain();
    });
  }

  perform(self: TurnSelf): unknown {
    const frame = this.#frames.shift();
    this.#hasPlace = false;
    if (frame === undefined) return undefined;
    this.#takePlace();
    this.#unreportedCalls++;
    this.#unreportedBytes += frame.length;
    return runClientCall(self, this.#outlet, frame);
  }

  finish({ failed, error }: ObjectTurn): void {
    if (failed) logThrown(this.object, this.name, error);
    if (this.#unreportedCalls < reportAfter.calls && this.#unreportedBytes < reportAfter.bytes) return;
    this.#unreportedCalls = this.#unreportedBytes = 0;
    this.#outlet.reportPosition(false);
  }

  /** A closing host leaves the calls to the next one. Their requests would keep waking the units that it is parking. */
  #takePlace(): void {
    const { queue, uplink } = this.object;
    if (this.#hasPlace || this.#frames.length === 0 || uplink.hostState === HostState.DRAINING) return;
    this.#hasPlace = true;
    queue.accept(this);
  }

  #askAgain(): void {
    if (!this.#hasAsked) this.#outlet.reportPosition(true);
    this.#hasAsked = true;
  }
}

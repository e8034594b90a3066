import { defaultTimeoutMs } from "../../../common/limits.ts";
import type { Self } from "../../api/self.ts";
import { Attachment, type ImagePart, imagePart } from "../../core/feature.ts";
import { addChore } from "../../core/hooks.ts";
import type { LiveObject } from "../../core/object.ts";
import { timeAhead } from "../../core/schema.ts";
import { Alarm } from "../../link/agenda.ts";
import { rosters } from "../membership/roster.ts";
import { keepsSeat, nextSeatExpiry } from "../membership/seats.ts";
import { roomOptions } from "./options.ts";

// `closeWhenEmpty`. A room decides to close in a turn, as it approves joins, so a join either has its seat by then and
// keeps the room open, or is told that the room is closing.

class Countdown extends Alarm {
  readonly closesAt: number;
  readonly #spot: LiveObject;

  constructor(spot: LiveObject, closesAt: number) {
    super();
    this.#spot = spot;
    this.closesAt = closesAt;
  }

  ring(): void {
    const spot = this.#spot;
    addChore(spot, "closeWhenEmpty", (self) => {
      if (countdowns.get(spot) === this && awaitsClosing(spot) && !keepsSeat(spot)) (self as unknown as Self).destroy();
    });
    spot.queue.pump();
  }
}

const countdowns = new Attachment<Countdown>();

export const countdownPart: ImagePart = imagePart(
  timeAhead,
  (spot) => countdowns.get(spot)?.closesAt,
  (spot, closesAt) => countdowns.set(spot, new Countdown(spot, closesAt)),
  { isDispensable: () => true },
);

export function closesWhenEmpty({ blueprint }: LiveObject): boolean {
  return roomOptions.of(blueprint).closesAfterMs !== undefined;
}

export function awaitsClosing(spot: LiveObject): boolean {
  const roster = rosters.get(spot);
  return closesWhenEmpty(spot) && !spot.blank && !roster?.members.size && roster?.closing !== true;
}

/** A new room waits for as long as a join may take. */
export function awaitFirstMember(spot: LiveObject): void {
  const { closesAfterMs } = roomOptions.of(spot.blueprint);
  if (closesAfterMs === undefined) return;
  countdowns.set(spot, new Countdown(spot, spot.uplink.clock.now() + Math.max(closesAfterMs, defaultTimeoutMs)));
}

/** Call it between the turns of the room's queue. */
export function reviewEmptiness(spot: LiveObject, now: number): void {
  if (!awaitsClosing(spot)) return stopCountdown(spot);
  const closesAt = now + roomOptions.of(spot.blueprint).closesAfterMs!;
  const countdown = countdowns.get(spot) ?? countdowns.set(spot, new Countdown(spot, closesAt));
  const seatEndsAt = keepsSeat(spot) ? nextSeatExpiry(spot) : -Infinity;
  spot.uplink.agenda.set(countdown, Math.max(countdown.closesAt, seatEndsAt));
}

export function stopCountdown(spot: LiveObject): void {
  spot.uplink.agenda.clear(countdowns.get(spot));
  countdowns.clear(spot);
}

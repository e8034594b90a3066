import { saveSoon } from "../../core/checkpoints.ts";
import { durabilityOf } from "../../core/durability.ts";
import { Attachment } from "../../core/feature.ts";
import { addChore, logThrown } from "../../core/hooks.ts";
import type { LiveObject } from "../../core/object.ts";
import { Alarm } from "../../link/agenda.ts";
import type { Report } from "../../link/rooms/messages.ts";
import type { Row } from "../../link/rooms/query.ts";
import { isLocked, seatLimitOf } from "../membership/options.ts";
import { countPresent, rosters } from "../membership/roster.ts";
import { nextSeatExpiry, takenSeats } from "../membership/seats.ts";
import { publisherOf } from "./exchange.ts";
import { fieldsOf, readListing, roomOptions } from "./options.ts";

// When a room looks at its listing, and what it reports.

/** A room that is not saved after each turn looks this often, and at once when its seats change. */
const lookEveryMs = 250;
const choreName = "listing";

/** As an alarm, it has the room look again although it takes no turn. */
class Notes extends Alarm {
  readonly #spot: LiveObject;
  /** The last report, as JSON. */
  reported: string = "";
  isShown: boolean = true;
  hasFailed: boolean = false;
  lookedAt: number = -Infinity;
  members: number = 0;
  seats: number = 0;
  answered: string[] | undefined = undefined;

  constructor(spot: LiveObject) {
    super();
    this.#spot = spot;
  }

  ring(): void {
    lookSoon(this.#spot);
    this.#spot.queue.pump();
  }
}

const notes = new Attachment<Notes>();

function notesOf(spot: LiveObject): Notes {
  return notes.get(spot) ?? notes.set(spot, new Notes(spot));
}

export function isOfListedType({ blueprint }: LiveObject): boolean {
  return roomOptions.of(blueprint).listing !== undefined;
}

/** Only a room that runs is reported, so one that is shown is never left in the store. */
export function isShown(spot: LiveObject): boolean {
  return isOfListedType(spot) && notes.get(spot)?.isShown !== false;
}

export function isHidden({ blueprint, state }: LiveObject): boolean {
  return !!roomOptions.of(blueprint).hidden?.(state);
}

/** Throws what the app's functions throw. */
export function rowOf(spot: LiveObject): Row {
  const { blueprint, state, id } = spot;
  const limit = seatLimitOf(spot);
  const maxMembers = limit === Infinity ? null : limit;
  const listing = readListing(blueprint, state, fieldsOf(blueprint));
  return { id, members: countPresent(spot), maxMembers, locked: isLocked(spot), ...listing };
}

/** The index stops counting its promise to this Actor with the report that counts the Actor's seat. */
export function noteAnswer(spot: LiveObject, member: string): void {
  if (isOfListedType(spot)) (notesOf(spot).answered ??= []).push(member);
}

export function lookSoon(spot: LiveObject): void {
  addChore(spot, choreName, () => {});
}

/** Call it between the turns of a listed room's queue. */
export function reviewListing(spot: LiveObject, now: number): void {
  const own = notesOf(spot);
  const { queue, uplink } = spot;
  const roster = rosters.get(spot);
  const [members, seats] = [roster?.members.size ?? 0, roster?.seats.size ?? 0];
  const isDue =
    now >= own.lookedAt + lookEveryMs ||
    durabilityOf(queue) === "confirmed" ||
    queue.lastWorkName === choreName ||
    own.answered !== undefined ||
    members !== own.members ||
    seats !== own.seats;
  // A room that ticks gets there first, and so needs no turn for this.
  if (!isDue) return uplink.agenda.setAtLatest(own, own.lookedAt + 2 * lookEveryMs);
  Object.assign(own, { lookedAt: now, members, seats });
  report(spot, own);
  const expiresAt = nextSeatExpiry(spot);
  if (expiresAt < Infinity) uplink.agenda.set(own, expiresAt);
  else uplink.agenda.clear(own);
}

function report(spot: LiveObject, own: Notes): void {
  const { id, generation, epoch, queue, services } = spot;
  const { answered } = own;
  const { row, taken } = look(spot, own);
  const reported = row === undefined ? "hidden" : JSON.stringify([row, taken]);
  if (reported === own.reported && answered === undefined) return;
  Object.assign(own, { reported, answered: undefined });
  if (own.isShown !== (row !== undefined)) {
    own.isShown = !own.isShown;
    saveSoon(spot);
  }
  let news: Report | undefined = { id, generation, epoch, row, taken, answered };
  const release = (): void => {
    if (news !== undefined && !spot.gone) publisherOf(spot)?.publish(news);
  };
  const undo = (): void => {
    news = undefined;
    own.reported = "";
    own.answered = answered && [...answered, ...(own.answered ?? [])];
    spot.uplink.agenda.set(own, spot.uplink.clock.now());
  };
  // A real-time room's listing is as provisional as its pushes.
  if (durabilityOf(queue) === "confirmed") services.gate.hold(queue, { release, undo }, false);
  else services.gate.follow(queue, { release });
}

/** A room whose functions throw is not listed until they work again. */
function look(spot: LiveObject, own: Notes): Pick<Report, "row" | "taken"> {
  const { blueprint, queue, services } = spot;
  if (spot.blank || rosters.get(spot)?.closing === true) return { taken: 0 };
  const tally = services.vitals.countRun(blueprint, choreName);
  try {
    const row = isHidden(spot) ? undefined : rowOf(spot);
    own.hasFailed = false;
    return { row, taken: takenSeats(spot) };
  } catch (caught) {
    services.vitals.countError(queue, tally, caught);
    if (!own.hasFailed) logThrown(spot, choreName, caught);
    own.hasFailed = true;
    return { taken: 0 };
  }
}

export function unlist(spot: LiveObject, isDestroyed: boolean): void {
  const own = notes.get(spot);
  if (own === undefined) return;
  const { id, generation, epoch, uplink } = spot;
  uplink.agenda.clear(own);
  if (isDestroyed) publisherOf(spot)?.publish({ id, generation, epoch, taken: 0, answered: own.answered });
  else publisherOf(spot)?.withdraw(id);
}

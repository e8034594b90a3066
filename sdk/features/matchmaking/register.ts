import type { Report } from "../../link/rooms/messages.ts";
import { fullestFirst, oldestFirst, RoomTable } from "./table.ts";

/** How long a room that has left its host stays listed, for its next host to report it. */
export const awayMs = 5_000;
/** So many rooms are taken out in one go, which keeps a host's other work going. */
const expiriesAtOnce = 2_000;

interface Entry {
  readonly report: Report;
  readonly feed: string;
}

/** The latest report of each room of one type, and the seats that have been promised on top of it. */
export class Register {
  readonly listed: RoomTable = new RoomTable(oldestFirst);
  /** The rooms that have a seat to promise. Here `members` includes the Actors that are on their way. */
  readonly joinable: RoomTable = new RoomTable(fullestFirst);
  readonly #entries = new Map<string, Entry>();
  readonly #promised = new Map<string, number>();
  /** When each room that no host vouches for is forgotten, the earliest first. */
  readonly #expiries = new Map<string, number>();

  take(report: Report, feed: string, now: number): void {
    const { id, row, generation, isAway } = report;
    if (report.epoch < (this.#entries.get(id)?.report.epoch ?? 0)) return;
    this.#entries.set(id, { report, feed });
    this.#expiries.delete(id);
    // A room that is gone keeps its entry for a while, so that a late report of its last host does not bring it back.
    if (row === undefined || isAway === true) this.#expiries.set(id, now + awayMs);
    this.listed.set(id, row && { row, generation });
    this.#review(id);
  }

  /** Nothing more will come from these feeds, so their rooms expire unless another reports them. */
  orphan(feeds: ReadonlySet<string>, now: number): void {
    for (const [id, { feed }] of this.#entries)
      if (feeds.has(feed) && !this.#expiries.has(id)) this.#expiries.set(id, now + awayMs);
  }

  /** Returns whether more are due. */
  expire(now: number): boolean {
    let count = 0;
    for (const [id, at] of this.#expiries) {
      if (at > now) break;
      if (count++ === expiriesAtOnce) return true;
      this.#expiries.delete(id);
      this.#entries.delete(id);
      this.listed.set(id, undefined);
      this.#review(id);
    }
    return false;
  }

  /** The room need not exist yet. */
  countPromises(id: string, change: 1 | -1): void {
    const count = (this.#promised.get(id) ?? 0) + change;
    if (count === 0) this.#promised.delete(id);
    else this.#promised.set(id, count);
    this.#review(id);
  }

  #review(id: string): void {
    const report = this.#entries.get(id)?.report;
    if (report?.row === undefined) return this.joinable.set(id, undefined);
    const { row, generation, taken } = report;
    const members = taken + (this.#promised.get(id) ?? 0);
    const hasSeat = !row.locked && members < (row.maxMembers ?? Infinity);
    this.joinable.set(
      id,
      hasSeat ? { row: members === row.members ? row : { ...row, members }, generation } : undefined,
    );
  }
}

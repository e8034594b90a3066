import { failure, type Failure } from "../../../common/error.ts";
import type { Answers, MatchQuestion, Report } from "../../link/rooms/messages.ts";
import { type Clause, isAlike, mayOverlap, unmetClause } from "../../link/rooms/query.ts";
import type { Register } from "./register.ts";
import type { Allowance, Item } from "./table.ts";

/** How long a promised seat is kept for an Actor that does not come. */
const promiseMs = 10_000;
/** How long others wait for a new room. Its founder may have crashed. */
const foundingMs = 3_000;
/** Those who waited for one room go on to make at most this many, in case theirs turn out to be larger. */
const fanOut = 8;

/** An Actor that looks for a room. */
export interface Seeker {
  /** Names the question, which may be repeated. */
  readonly ticket: string;
  readonly question: MatchQuestion;
  /** How many may wait for a room that it makes, itself included. All may, unless it has seen such a room. */
  expectedSeats?: number;
  answer(answer: Answers["match"]): void;
  fail(why: Failure): void;
}

interface Pledge {
  readonly ticket: string;
  readonly answer: Answers["match"];
  readonly expiresAt: number;
}

/** A room that one seeker is making, and the seekers that wait to see whether it suits them. */
interface Founding {
  readonly where: readonly Clause[];
  readonly seats: number;
  readonly expiresAt: number;
  readonly followers: Seeker[];
}

/**
 * Hands out the seats of one type's rooms. A crowd that finds no room waits for one new room. That tells how many seats
 * such a room has, and the rest of the crowd then makes several at once, and so on until all have seats.
 */
export class Matcher {
  readonly #register: Register;
  readonly #newId: () => string;
  readonly #retry: (seeker: Seeker) => void;
  /** By member, the oldest first. */
  readonly #pledges = new Map<string, Pledge>();
  readonly #foundings = new Map<string, Founding>();

  /** `retry` has a seeker that has waited matched again. */
  constructor(register: Register, newId: () => string, retry: (seeker: Seeker) => void) {
    this.#register = register;
    this.#newId = newId;
    this.#retry = retry;
  }

  /** The answer that this question has had already, if any. */
  answerTo(member: string, ticket: string): Answers["match"] | undefined {
    const pledge = this.#pledges.get(member);
    return pledge?.ticket === ticket ? pledge.answer : undefined;
  }

  /** Serves seekers that have the same query with one search. Returns false, having done nothing, if that takes too long. */
  match(seekers: readonly Seeker[], allowance: Allowance, now: number): boolean {
    const { joinable } = this.#register;
    const { query } = seekers[0]!.question;
    const avoided = Math.max(...seekers.map(({ question }) => question.avoid.length));
    const ids = joinable.find(query, seekers.length + avoided, allowance)?.map(({ row }) => row.id);
    if (ids === undefined) return false;
    const order = joinable.orderOf(query);
    for (const seeker of seekers) {
      let best: Item | undefined;
      // Each promise changes its room's place in the order.
      for (const id of ids) {
        const item = joinable.get(id);
        if (item === undefined || (best !== undefined && order(item, best) > 0)) continue;
        if (!seeker.question.avoid.includes(id) && unmetClause(item.row, query.where) === undefined) best = item;
      }
      if (best === undefined) this.#awaitNewRoom(seeker, now);
      else this.#promise(seeker, { id: best.row.id, isNew: false }, now);
    }
    return true;
  }

  /** Call it with each report that the register has taken. */
  reported({ id, row, answered = [] }: Report): void {
    this.#endFounding(id, row?.maxMembers ?? undefined);
    for (const member of answered) if (this.#pledges.get(member)?.answer.id === id) this.release(member);
  }

  release(member: string): void {
    const pledge = this.#pledges.get(member);
    if (pledge === undefined) return;
    this.#pledges.delete(member);
    this.#register.countPromises(pledge.answer.id, -1);
    this.#endFounding(pledge.answer.id, undefined);
  }

  expire(now: number): void {
    for (const [id, { expiresAt }] of this.#foundings) if (expiresAt <= now) this.#endFounding(id, undefined);
    for (const [member, { expiresAt }] of this.#pledges) {
      if (expiresAt > now) return;
      this.release(member);
    }
  }

  #awaitNewRoom(seeker: Seeker, now: number): void {
    const { query, mayCreate } = seeker.question;
    if (!mayCreate) return seeker.fail(failure("NotFound", "no room that meets the filter has a free seat"));
    for (const { where, seats, followers } of this.#foundings.values())
      if (followers.length + 1 < seats && mayOverlap(where, query.where)) return void followers.push(seeker);
    const id = this.#newId();
    this.#foundings.set(id, {
      where: query.where,
      seats: seeker.expectedSeats ?? Infinity,
      expiresAt: now + foundingMs,
      followers: [],
    });
    this.#promise(seeker, { id, isNew: true }, now);
  }

  #promise(seeker: Seeker, answer: Answers["match"], now: number): void {
    const { ticket, question } = seeker;
    this.release(question.member);
    this.#pledges.set(question.member, { ticket, answer, expiresAt: now + promiseMs });
    this.#register.countPromises(answer.id, 1);
    seeker.answer(answer);
  }

  #endFounding(id: string, seats: number | undefined): void {
    const founding = this.#foundings.get(id);
    this.#foundings.delete(id);
    if (founding === undefined) return;
    const expectedSeats =
      seats === undefined ? undefined : Math.max(seats, Math.ceil(founding.followers.length / fanOut));
    for (const follower of founding.followers) {
      // Another filter may lead to another size, and a guess that is too low would leave rooms half empty.
      follower.expectedSeats = isAlike(founding.where, follower.question.query.where) ? expectedSeats : undefined;
      this.#retry(follower);
    }
  }
}

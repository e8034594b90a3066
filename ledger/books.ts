// What objects and callers write down while the load runs. Nothing here judges: that is the checker's job.
import { toFailure } from "../common/error.ts";

/** Numbers in the order in which they came, as pairs of first and last. An unbroken count takes one pair. */
export type Runs = number[];

/**
 * What an object says in every reply. A receipt reaches the caller even if the copy of the object that gave it is later
 * thrown away.
 */
export type Receipt = readonly [number: number, text: string, host: string, epoch: number, turn: number];

/** The receipts of one stream that name one host and epoch. */
export interface Span {
  readonly host: string;
  readonly epoch: number;
  first: number;
  last: number;
  firstTurn: number;
  lastTurn: number;
}

export interface FailedCall {
  readonly number: number;
  readonly code: string;
  readonly message: string;
  readonly mayHaveRun: boolean;
}

/** One sender's messages to one object, numbered from 1. A message that is neither failed nor unsettled was accepted. */
export interface MessageSeries {
  readonly sender: string;
  readonly target: string;
  count: number;
  readonly unsettled: number[];
  readonly failed: FailedCall[];
  readonly spans: Span[];
  /** Messages whose turn had `save()` confirmed. */
  readonly saved: number[];
  /** Requests whose reply belonged to another request. */
  readonly misanswered: number[];
}

/** An object's time from its start, or from a recovery that it was told of, until the next. */
export interface Life {
  /** The epoch of the recovery, or 0. */
  readonly since: number;
  readonly heard: Map<string, Runs>;
  readonly sent: MessageSeries[];
}

/** The membership callbacks that a player heard about one room, or a room about one player. */
export interface Visits {
  arrivals: number;
  departures: number;
  /** Joins of a player who was already in the room, and leaves of one who was not. */
  outOfTurn: number;
}

/** The part of an object's state that the checker reads. */
export interface Books {
  turns: number;
  readonly lives: Life[];
  readonly owners: { readonly host: string; readonly epoch: number }[];
  /** The indexes of the ticks that ran or were reported as skipped. */
  readonly ticks: Runs;
  skippedTicks: number;
  lastTickEpoch: number;
  /** By the other party's key. */
  readonly visits: Map<string, Visits>;
  /**
   * Joins that a player asked for and has heard nothing of. Below zero, the player has heard more outcomes than it
   * asked for.
   */
  joinsOwed: number;
  readonly joinFailures: string[];
}

export function newBooks(): Books {
  return {
    turns: 0,
    lives: [newLife(0)],
    owners: [],
    ticks: [],
    skippedTicks: 0,
    lastTickEpoch: 0,
    visits: new Map(),
    joinsOwed: 0,
    joinFailures: [],
  };
}

export function newStream(sender: string, target: string): MessageSeries {
  return { sender, target, count: 0, unsettled: [], failed: [], spans: [], saved: [], misanswered: [] };
}

export function noteTurn(books: Books, host: string, epoch: number): number {
  const owner = books.owners.at(-1);
  if (owner?.epoch !== epoch || owner.host !== host) books.owners.push({ host, epoch });
  return ++books.turns;
}

export function noteMessage(books: Books, sender: string, number: number): void {
  const { heard } = books.lives.at(-1)!;
  const runs = heard.get(sender);
  if (runs === undefined) heard.set(sender, [number, number]);
  else extend(runs, number, number);
}

export function noteTick(books: Books, index: number, skipped: number, epoch: number): void {
  extend(books.ticks, index - skipped, index);
  books.skippedTicks += skipped;
  books.lastTickEpoch = epoch;
}

export function noteRecovery(books: Books, epoch: number): void {
  books.lives.push(newLife(epoch));
  books.joinsOwed = 0;
}

export function noteVisit(books: Books, other: string, event: "arrivals" | "departures"): void {
  const visits = books.visits.get(other) ?? { arrivals: 0, departures: 0, outOfTurn: 0 };
  books.visits.set(other, visits);
  const inside = visits.arrivals > visits.departures;
  if (inside === (event === "arrivals")) visits.outOfTurn++;
  visits[event]++;
}

/** Takes the stream's next number. */
export function noteCall(stream: MessageSeries): number {
  stream.unsettled.push(++stream.count);
  return stream.count;
}

export function noteSettled({ unsettled }: MessageSeries, number: number): void {
  const last = unsettled.pop()!;
  if (last !== number) unsettled[unsettled.indexOf(number)] = last;
}

export function noteFailure(stream: MessageSeries, number: number, caught: unknown): void {
  const { code, message, mayHaveRun = false } = toFailure(caught);
  stream.failed.push({ number, code, message, mayHaveRun });
}

export function noteReceipt(stream: MessageSeries, number: number, text: string, receipt: Receipt): void {
  const [answeredNumber, answeredText, host, epoch, turn] = receipt;
  if (answeredNumber !== number || answeredText !== text) stream.misanswered.push(number);
  const span = stream.spans.findLast((known) => known.epoch === epoch && known.host === host);
  if (span === undefined) {
    stream.spans.push({ host, epoch, first: number, last: number, firstTurn: turn, lastTurn: turn });
    return;
  }
  span.first = Math.min(span.first, number);
  span.last = Math.max(span.last, number);
  span.firstTurn = Math.min(span.firstTurn, turn);
  span.lastTurn = Math.max(span.lastTurn, turn);
}

function newLife(since: number): Life {
  return { since, heard: new Map(), sent: [] };
}

function extend(runs: Runs, first: number, last: number): void {
  if (runs.at(-1) === first - 1) runs[runs.length - 1] = last;
  else runs.push(first, last);
}
